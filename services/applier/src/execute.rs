//! Checks a command and makes its request.

use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::watch;
use trueup_core::bundle::{self, BundleStatus, CRD_NAME, MANAGER};
use trueup_core::events::Record;
use trueup_core::kubernetes::api_error::{ApiError, Category};
use trueup_core::kubernetes::kinds;
use trueup_core::kubernetes::object::{Document, Gvk, ObjectKey, Resource};
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::live::{self, Live, Snapshot};
use trueup_core::model::seal::SealingKey;
use trueup_core::model::spec_patch;
use trueup_core::protocol::message::{Action, Command, Outcome, Reply, Write};
use trueup_core::protocol::{guard, rebase};
use trueup_runtime::Readiness;
use trueup_runtime::bus::CLOCK;
use trueup_runtime::cluster::{self, Cluster, Error, Item, Need, Request, SharedReads, Url};

use crate::bundles::{Bundle, Bundles};
use crate::limiter::{Limiter, Permit, Subject};
use crate::{inquiry, owners};

const LONGEST_THROTTLING: Duration = Duration::from_secs(30);
/// A larger reply is parsed on another thread, since it would hold up the other commands of its lane.
const LARGE_REPLY_BYTES: usize = 64 << 10;

pub struct Applier {
    pub cluster: Cluster,
    pub bundles: Bundles,
    /// Reads from the server itself, for the writes that must not trust a watch.
    pub bundle_reads: SharedReads<BundleId, Result<Option<Item>, Error>>,
    pub crd_reads: SharedReads<(), Result<Option<Item>, Error>>,
    pub readiness: Readiness,
    pub sealing_key: watch::Receiver<Option<SealingKey>>,
}

struct ObjectWrite<'a> {
    resource: Resource,
    key: ObjectKey,
    write: Write,
    dry_run: bool,
    fingerprint: Option<String>,
    /// The namespace and name of the ServiceAccount to impersonate.
    service_account: (&'a str, &'a str),
}

impl Applier {
    pub async fn execute(&self, command: Command, limiter: &Limiter) -> Result<Reply, ApiError> {
        // A command whose Bundle the watch has not reached yet waits for it here, where it holds no permit.
        self.watched_bundle(&command).await?;
        let subject = match command.action {
            Action::Object { .. } | Action::Read { .. } | Action::Inquiry(_) => Subject::Object,
            Action::Status { .. } | Action::Finalizers { .. } | Action::Restore { .. } | Action::Event { .. } => {
                Subject::Bundle
            }
        };
        let permit = limiter.acquire(&command.bundle.namespace, subject).await?;
        // A request's state is large, and hundreds of commands may be waiting that have no need of it yet.
        Box::pin(self.execute_with(permit, command)).await
    }

    /// The checks come after the wait for a permit, since that may be long.
    async fn execute_with(&self, permit: Permit<'_>, command: Command) -> Result<Reply, ApiError> {
        let bundle = self.watched_bundle(&command).await?;
        guard::check_watched_bundle(&command, bundle.generation, bundle.writes)?;
        if command.writes_object() {
            self.check_sight()?;
        }
        if guard::needs_fresh_read(&command) {
            self.check_stored_bundle(&command).await?;
        }
        owners::check(&self.cluster, &command, &bundle.service_account).await?;
        guard::check_deadline(&command, Timestamp::now())?;

        let id = &command.bundle;
        let bundle_url = || Url::bundles(&id.namespace).join(&id.name);
        let service_account = (id.namespace.as_str(), bundle.service_account.as_str());
        let outcome = match command.action {
            Action::Object { resource, namespace, name, write, dry_run, fingerprint } => {
                let key = resource.gvk.key(&namespace, &name);
                let write = ObjectWrite { resource, key, write, dry_run, fingerprint, service_account };
                return self.write_object(write, &permit).await;
            }
            Action::Status { resource_version, status } => {
                let patch = json!([
                    {"op": "replace", "path": "/metadata/resourceVersion", "value": resource_version},
                    {"op": "add", "path": "/status", "value": status},
                ]);
                let request = Request::json_patch(bundle_url().join("status"), Document::new(&patch));
                self.write_bundle(request, &resource_version).await
            }
            Action::Finalizers { resource_version, finalizers } => {
                let patch = json!({"metadata": {"resourceVersion": resource_version, "finalizers": finalizers}});
                self.write_bundle(Request::merge_patch(bundle_url(), &patch), &resource_version).await
            }
            Action::Read { resource, namespace, name } => {
                let key = resource.gvk.key(&namespace, &name);
                self.read_object(resource, &key, service_account).await
            }
            Action::Restore { resource_version, revision } => self.restore(id, &resource_version, revision).await,
            Action::Event { record, left_out } => self.write_event(id, record, left_out).await,
            Action::Inquiry(workload) => inquiry::find_cause(&self.cluster, &workload, service_account).await,
        };
        Ok(outcome.into())
    }

    /// With no watch of Bundles, or no clock to judge a deadline by, nothing shows that a command is out of date.
    fn check_sight(&self) -> Result<(), ApiError> {
        match [Need::BUNDLES.name, CLOCK].into_iter().find_map(|need| self.readiness.failure(need, Duration::ZERO)) {
            Some(why) => {
                Err(ApiError::new(Category::Unavailable, format!("the applier writes nothing at present: {why}")))
            }
            None => Ok(()),
        }
    }

    async fn watched_bundle(&self, command: &Command) -> Result<Bundle, ApiError> {
        self.bundles.get(&command.bundle, command.generation).await.ok_or_else(|| stale("the Bundle is gone"))
    }

    /// A watch may be behind, so this asks the server itself.
    async fn check_stored_bundle(&self, command: &Command) -> Result<(), ApiError> {
        let unreadable = |error: Error| {
            ApiError::new(Category::Unavailable, format!("the Bundle cannot be read before this write: {error}"))
        };
        let id = &command.bundle;
        let read = self.cluster.find_metadata(Url::bundles(&id.namespace).join(&id.name));
        let bundle = self.bundle_reads.get(id.clone(), read).await.map_err(unreadable)?;
        let stored = bundle.as_ref().map(|Item { metadata, .. }| guard::FreshRead {
            uid: &metadata.uid,
            generation: metadata.generation,
            resource_version: &metadata.resource_version,
        });
        guard::check_fresh_read(command, stored)?;
        let goes_with_bundle = guard::may_destroy(command) && bundle.is_some_and(|bundle| bundle.is_deleting());
        // The CRD is marked before any Bundle is, so this cannot miss that they go only because it does.
        if goes_with_bundle && !self.is_installed().await.map_err(unreadable)? {
            return Err(stale("trueup is being uninstalled, which deletes no object and runs no hook"));
        }
        Ok(())
    }

    pub async fn is_installed(&self) -> Result<bool, Error> {
        let crd = self.crd_reads.get((), self.cluster.find_metadata(Url::crds().join(CRD_NAME))).await?;
        Ok(crd.is_some_and(|crd| !crd.is_deleting()))
    }

    fn sealing_key_for(&self, resource: &Resource, key: &ObjectKey) -> Result<SealingKey, ApiError> {
        // Sealing goes by the kind and the request by the plural, so a command must not be able to part the two.
        let holds_secrets =
            matches!((key.group.as_str(), resource.plural.as_str()), ("", "secrets") | (bundle::GROUP, bundle::PLURAL));
        if (holds_secrets && !kinds::is_confidential(key)) || key.name.is_empty() {
            return Err(ApiError::new(Category::Denied, "the command names no one object"));
        }
        self.sealing_key
            .borrow()
            .clone()
            .ok_or_else(|| ApiError::new(Category::Unavailable, "the applier has no sealing key"))
    }

    async fn read_object(&self, resource: Resource, key: &ObjectKey, (namespace, name): (&str, &str)) -> Outcome {
        let sealing_key = self.sealing_key_for(&resource, key)?;
        let read = Request::get(Url::of(&resource, &key.namespace).join(&key.name)).as_account(namespace, name);
        let reply = self.cluster.send(read).await.map_err(|error| error.to_api_error(kinds::is_confidential(key)))?;
        Ok(parse_reply(reply, resource.gvk, sealing_key).await)
    }

    /// The Bundle's own status must ask for it, so that the bus cannot roll a Bundle back.
    async fn restore(&self, id: &BundleId, resource_version: &str, revision: u64) -> Outcome {
        let url = Url::bundles(&id.namespace).join(&id.name);
        let stored = self.cluster.json(Request::get(url.clone())).await.map_err(|error| error.to_api_error(true))?;
        let status: BundleStatus = serde_json::from_value(stored["status"].clone()).unwrap_or_default();
        guard::check_restore(&status, stored["metadata"]["generation"].as_i64(), revision)?;
        let spec = spec_patch::restoring(&stored["spec"], &status, revision, Timestamp::now());
        let spec = spec.ok_or_else(|| stale("the revision to restore is no longer kept"))?;
        let patch = json!({"metadata": {"resourceVersion": resource_version}, "spec": spec});
        self.write_bundle(Request::merge_patch(url, &patch), resource_version).await
    }

    async fn write_object(&self, object_write: ObjectWrite<'_>, permit: &Permit<'_>) -> Result<Reply, ApiError> {
        let ObjectWrite { resource, key, write, dry_run, fingerprint, service_account: (namespace, name) } =
            object_write;
        let sealing_key = self.sealing_key_for(&resource, &key)?;
        let is_confidential = kinds::is_confidential(&key);
        let is_delete = matches!(write, Write::Delete { .. });
        if is_delete && dry_run {
            return Err(ApiError::new(Category::Denied, "a delete has no dry run"));
        }

        let mut write = unsealed(write, &key, &sealing_key)?;
        let mut is_rebased = false;
        if let Some(fingerprint) = fingerprint {
            let read = Request::get(Url::of(&resource, &key.namespace).join(&key.name)).as_account(namespace, name);
            // Otherwise the write keeps its guard, and fails or succeeds by that.
            if let Ok(stored) = self.cluster.send(read).await
                && fingerprint_of(&stored, &resource.gvk, &sealing_key) == Some(fingerprint)
                && let Ok(stored) = serde_json::from_slice(&stored)
            {
                write = rebase::without_version(write, &stored);
                is_rebased = true;
            }
        }
        let mut request = request_for(&resource, &key, write);
        if dry_run {
            request = request.dry_run();
        }
        let reply = self.send(request.as_account(namespace, name)).await;
        let reply = reply.map_err(|error| match error.to_api_error(is_confidential) {
            // That is all the server says of a `test` that has failed.
            error if is_rebased && error.category == Category::Invalid && error.causes.is_empty() => {
                stale("the object has been edited meanwhile")
            }
            error => error,
        })?;
        permit.batch_reply().await;
        let snapshot =
            if is_delete { Snapshot::default() } else { parse_reply(reply.body, resource.gvk, sealing_key).await };
        // A webhook's warning may quote a value.
        Ok(Reply { outcome: Ok(snapshot), warnings: if is_confidential { Vec::new() } else { reply.warnings } })
    }

    async fn write_bundle(&self, request: Request, required_version: &str) -> Outcome {
        if required_version.is_empty() {
            return Err(stale("a write to a Bundle has no guard"));
        }
        // Under MANAGER, a Bundle that declares this one would take the finalizer and the revisions for its own fields.
        match self.send(request.manager(crate::NAME).metadata_only()).await {
            Ok(reply) => {
                let resource_version =
                    Item::new(reply.body).map(|item| item.metadata.resource_version).unwrap_or_default();
                Ok(Snapshot { resource_version, ..Snapshot::default() })
            }
            Err(error) => {
                let error = error.to_api_error(false);
                if !matches!(error.category, Category::Conflict | Category::NotFound) {
                    tracing::warn!("cannot write to a Bundle: {}", error.message);
                }
                Err(error)
            }
        }
    }

    async fn write_event(&self, id: &BundleId, mut record: Box<Record>, left_out: u64) -> Outcome {
        // The Event goes on the Bundle that was checked, whichever the record names.
        record.bundle = id.into();
        record.bundle_uid = id.uid.clone();
        let event = Document::new(&record.to_event(left_out));
        let request = Request::create(Url::new("v1", "events", &id.namespace), event).metadata_only();
        match self.send(request.manager(MANAGER)).await {
            Ok(_) => Ok(Snapshot::default()),
            Err(error) => Err(error.to_api_error(false)),
        }
    }

    /// A request that is throttled keeps its permit for as long as the server asks, so that fewer are made meanwhile.
    async fn send(&self, request: Request) -> Result<cluster::Reply, Error> {
        let reply = self.cluster.write(request).await;
        if let Some(delay) = reply.as_ref().err().and_then(Error::retry_after) {
            tokio::time::sleep(delay.min(LONGEST_THROTTLING)).await;
        }
        reply
    }
}

fn request_for(resource: &Resource, key: &ObjectKey, write: Write) -> Request {
    let collection = Url::of(resource, &key.namespace);
    let url = collection.clone().join(&key.name);
    match write {
        // An apply refuses unknown fields anyway. Validation would only parse the body again, for duplicate keys.
        Write::Apply(body) => Request::apply(url, body).manager(MANAGER).with("fieldValidation", "Ignore"),
        Write::Patch(patch) => Request::json_patch(url, patch).manager(MANAGER).with("fieldValidation", "Strict"),
        Write::Create(body) => Request::create(collection, body).manager(MANAGER),
        Write::Delete { uid, resource_version, orphan } => {
            let resource_version = Some(resource_version).filter(|version| !version.is_empty());
            let preconditions = json!({"uid": uid, "resourceVersion": resource_version});
            if orphan { Request::delete_alone(url, preconditions) } else { Request::delete(url, preconditions) }
        }
    }
}

fn fingerprint_of(stored: &[u8], gvk: &Gvk, sealing_key: &SealingKey) -> Option<String> {
    let snapshot = live::for_bus(stored, gvk, sealing_key).ok()?;
    Some(Live::parse(&snapshot.object).ok()?.fingerprint())
}

fn unsealed(write: Write, key: &ObjectKey, sealing_key: &SealingKey) -> Result<Write, ApiError> {
    Ok(match write {
        Write::Apply(body) => Write::Apply(unseal(body, key, sealing_key)?),
        Write::Patch(patch) => Write::Patch(unseal(patch, key, sealing_key)?),
        Write::Create(body) => Write::Create(unseal(body, key, sealing_key)?),
        Write::Delete { .. } => write,
    })
}

/// Opens the sealed values of an object or of a patch to it.
fn unseal(document: Document, key: &ObjectKey, sealing_key: &SealingKey) -> Result<Document, ApiError> {
    if !kinds::is_confidential(key) {
        return Ok(document);
    }
    let mut value = document.parse().unwrap_or_default();
    let is_patch = value.is_array();
    let opened = if is_patch { sealing_key.open_patch(key, &mut value) } else { sealing_key.open(key, &mut value) };
    opened.map_err(|_| stale("the sealing key has changed"))?;
    Ok(Document::new(&value))
}

/// A reply that cannot be parsed gives a snapshot with no object, which the differ reports as unreadable.
async fn parse_reply(reply: Bytes, gvk: Gvk, sealing_key: SealingKey) -> Snapshot {
    let is_large = reply.len() > LARGE_REPLY_BYTES;
    let parse = move || live::for_bus(&reply, &gvk, &sealing_key).unwrap_or_default();
    if is_large { tokio::task::spawn_blocking(parse).await.unwrap_or_default() } else { parse() }
}

fn stale(why: &str) -> ApiError {
    ApiError::new(Category::Conflict, why)
}
