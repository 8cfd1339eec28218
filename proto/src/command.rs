//! Commands and their replies, as they go on the bus.

use bytes::Bytes;
use jiff::Timestamp;
use prost::Message;
use trueup_core::health::cause::Workload;
use trueup_core::kubernetes::api_error::{ApiError, Category, Cause};
use trueup_core::kubernetes::object::Document;
use trueup_core::protocol::message::{Action, Command, Reply, Write};

use crate::common::{each, required, same_fields};
use crate::v1;
use crate::v1::{command, object_write, outcome};
use crate::wire::{Malformed, Wire};

same_fields!(Cause { field, reason, detail });
same_fields!(Workload { namespace, name, uid, selector });

const CATEGORIES: [(Category, v1::Category); 8] = [
    (Category::Conflict, v1::Category::Conflict),
    (Category::Exists, v1::Category::Exists),
    (Category::NotFound, v1::Category::NotFound),
    (Category::NoNamespace, v1::Category::NoNamespace),
    (Category::Forbidden, v1::Category::Forbidden),
    (Category::Invalid, v1::Category::Invalid),
    (Category::Denied, v1::Category::Denied),
    (Category::UnknownField, v1::Category::UnknownField),
];

impl Wire for Command {
    fn encode(self) -> Bytes {
        let action = Some(match self.action {
            Action::Object { resource, namespace, name, write, dry_run, fingerprint } => {
                let write = Some(match write {
                    Write::Apply(body) => object_write::Write::Apply(body.0),
                    Write::Patch(patch) => object_write::Write::Patch(patch.0),
                    Write::Create(body) => object_write::Write::Create(body.0),
                    Write::Delete { uid, resource_version, orphan } => {
                        object_write::Write::Delete(v1::Delete { uid, resource_version, orphan })
                    }
                });
                command::Action::Object(v1::ObjectWrite {
                    resource: Some(resource.into()),
                    namespace,
                    name,
                    dry_run,
                    write,
                    fingerprint,
                })
            }
            Action::Status { resource_version, status } => {
                command::Action::Status(v1::StatusWrite { resource_version, status: Document::new(&status).0 })
            }
            Action::Finalizers { resource_version, finalizers } => {
                command::Action::Finalizers(v1::FinalizersWrite { resource_version, finalizers })
            }
            Action::Event { record, left_out } => {
                command::Action::Event(v1::EventWrite { record: Document::new(&record).0, left_out })
            }
            Action::Inquiry(workload) => command::Action::Inquiry(workload.into()),
            Action::Read { resource, namespace, name } => {
                command::Action::Read(v1::ObjectRead { resource: Some(resource.into()), namespace, name })
            }
            Action::Restore { resource_version, revision } => {
                command::Action::Restore(v1::Restore { resource_version, revision })
            }
        });
        let bundle = Some(self.bundle.into());
        let deadline = self.deadline.as_millisecond();
        v1::Command { bundle, generation: self.generation, deadline, action, bundle_version: self.bundle_version }
            .encode_to_vec()
            .into()
    }

    fn decode(bytes: Bytes) -> Result<Self, Malformed> {
        let v1::Command { bundle, generation, deadline, action, bundle_version } = Message::decode(bytes)?;
        let action = match required(action, "action")? {
            command::Action::Object(v1::ObjectWrite { resource, namespace, name, dry_run, write, fingerprint }) => {
                let write = match required(write, "write")? {
                    object_write::Write::Apply(body) => Write::Apply(Document(body)),
                    object_write::Write::Patch(patch) => Write::Patch(Document(patch)),
                    object_write::Write::Create(body) => Write::Create(Document(body)),
                    object_write::Write::Delete(v1::Delete { uid, resource_version, orphan }) => {
                        Write::Delete { uid, resource_version, orphan }
                    }
                };
                Action::Object {
                    resource: required(resource, "resource")?.try_into()?,
                    namespace,
                    name,
                    write,
                    dry_run,
                    fingerprint,
                }
            }
            command::Action::Status(v1::StatusWrite { resource_version, status }) => {
                Action::Status { resource_version, status: serde_json::from_slice(&status)? }
            }
            command::Action::Finalizers(v1::FinalizersWrite { resource_version, finalizers }) => {
                Action::Finalizers { resource_version, finalizers }
            }
            command::Action::Event(v1::EventWrite { record, left_out }) => {
                Action::Event { record: serde_json::from_slice(&record)?, left_out }
            }
            command::Action::Inquiry(workload) => Action::Inquiry(workload.into()),
            command::Action::Read(v1::ObjectRead { resource, namespace, name }) => {
                Action::Read { resource: required(resource, "resource")?.try_into()?, namespace, name }
            }
            command::Action::Restore(v1::Restore { resource_version, revision }) => {
                Action::Restore { resource_version, revision }
            }
        };
        let deadline = required(Timestamp::from_millisecond(deadline).ok(), "deadline")?;
        Ok(Self { bundle: required(bundle, "Bundle")?.into(), generation, deadline, bundle_version, action })
    }
}

impl Wire for Reply {
    fn encode(self) -> Bytes {
        let outcome = Some(match self.outcome {
            Ok(snapshot) => outcome::Outcome::Done(snapshot.into()),
            Err(ApiError { category, message, causes }) => {
                let category = CATEGORIES
                    .iter()
                    .find(|(ours, _)| *ours == category)
                    .map_or(v1::Category::Unspecified, |pair| pair.1);
                outcome::Outcome::Refused(v1::Refusal { category: category.into(), message, causes: each(causes) })
            }
        });
        v1::Outcome { outcome, warnings: self.warnings }.encode_to_vec().into()
    }

    fn decode(bytes: Bytes) -> Result<Self, Malformed> {
        let v1::Outcome { outcome, warnings } = Message::decode(bytes)?;
        let outcome = match required(outcome, "outcome")? {
            outcome::Outcome::Done(snapshot) => Ok(snapshot.into()),
            outcome::Outcome::Refused(error) => {
                let category = CATEGORIES
                    .iter()
                    .find(|(_, wire)| *wire == error.category())
                    .map_or(Category::Unavailable, |pair| pair.0);
                Err(ApiError { category, message: error.message, causes: each(error.causes) })
            }
        };
        Ok(Self { outcome, warnings })
    }
}
