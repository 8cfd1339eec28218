//! The watcher's updates, as they go on the bus.

use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use prost::Message;
use trueup_core::kubernetes::object::Document;
use trueup_core::model::declaration::{Content, Declaration};
use trueup_core::model::kind::Kind;
use trueup_core::protocol::message::{BundleMeta, Desired, KindState, Observed, Occupant, Presence, Revisions, Update};
pub use trueup_core::protocol::stream::Body;

use crate::common::{each, kept, required, same_fields};
use crate::v1;
use crate::v1::{kind, observed, state, update};
use crate::wire::{Malformed, Wire};

same_fields!(Revisions { current, restores, earlier });

/// One message of a partition's stream.
#[derive(Debug, Clone, PartialEq)]
pub struct State {
    pub epoch: u64,
    pub sequence: u64,
    pub body: Body,
    /// When the watch event behind the news arrived.
    pub seen_at: Option<Timestamp>,
}

impl Wire for State {
    fn encode(self) -> Bytes {
        let blind = if let Body::Blind(why) = &self.body { Some(why.clone()) } else { None };
        let body = match self.body {
            Body::Heartbeat | Body::Blind(_) => None,
            Body::ReplayBegins => Some(state::Body::Replay(v1::Replay::Begin.into())),
            Body::ReplayEnds => Some(state::Body::Replay(v1::Replay::End.into())),
            Body::Updates(bundle, updates) => {
                Some(state::Body::News(v1::News { bundle: Some(bundle.into()), updates: each(updates) }))
            }
        };
        let seen_at = self.seen_at.map(Timestamp::as_microsecond);
        v1::State { epoch: self.epoch, sequence: self.sequence, body, seen_at, blind }.encode_to_vec().into()
    }

    fn decode(bytes: Bytes) -> Result<Self, Malformed> {
        let v1::State { epoch, sequence, body, seen_at, blind } = Message::decode(bytes)?;
        let body = match body {
            None => blind.map_or(Body::Heartbeat, Body::Blind),
            Some(state::Body::Replay(bound)) => match v1::Replay::try_from(bound) {
                Ok(v1::Replay::Begin) => Body::ReplayBegins,
                Ok(v1::Replay::End) => Body::ReplayEnds,
                _ => return Err(Malformed::Missing("replay bound")),
            },
            Some(state::Body::News(news)) => {
                let updates = news.updates.into_iter().map(read_update).collect::<Result<_, _>>()?;
                Body::Updates(required(news.bundle, "Bundle")?.into(), updates)
            }
        };
        Ok(Self { epoch, sequence, body, seen_at: seen_at.and_then(|time| Timestamp::from_microsecond(time).ok()) })
    }
}

impl From<Update> for v1::Update {
    fn from(update: Update) -> Self {
        let update = match update {
            Update::Gone => update::Update::Gone(v1::Gone {}),
            Update::Desired(Desired { generation, deleting, options, content, revisions, earlier }) => {
                let Content { declarations, flaws, is_outage, digest } = content;
                let earlier_content =
                    |it: Content| v1::EarlierContent { digest: it.digest, declarations: each(it.declarations) };
                update::Update::Desired(v1::Desired {
                    generation,
                    deleting,
                    options: Document::new(&options).0,
                    declarations: each(declarations),
                    flaws,
                    outage: is_outage,
                    digest,
                    revisions: revisions.map(Into::into),
                    earlier: earlier.into_iter().map(earlier_content).collect(),
                })
            }
            Update::BundleMeta(BundleMeta {
                resource_version,
                finalizers,
                status,
                unready,
                namespace_terminating,
                uninstalling,
                orphaning,
                refresh,
                approved,
                cycle,
                source,
            }) => {
                let status = Document::new(&status).0;
                update::Update::Standing(v1::Standing {
                    resource_version,
                    finalizers,
                    status,
                    unready,
                    namespace_terminating,
                    uninstalling,
                    orphaning,
                    refresh,
                    approved,
                    cycle,
                    source: source.map(|source| Document::new(&source).0),
                })
            }
            Update::Kind(gvk, state) => {
                let state = match state {
                    KindState::Pending => None,
                    KindState::Unknown => Some(kind::State::Unknown(v1::Unknown { unwatchable: false })),
                    KindState::Unwatchable => Some(kind::State::Unknown(v1::Unknown { unwatchable: true })),
                    KindState::Failing(why) => Some(kind::State::Failing(why)),
                    KindState::Listed(Kind { resource, crd }) => Some(kind::State::Listed(v1::Listed {
                        resource: Some(resource.into()),
                        crd: crd.map(|crd| Document::new(&crd).0),
                    })),
                };
                update::Update::Kind(v1::Kind { gvk: Some(gvk.into()), state })
            }
            Update::Observed(Observed { key, presence, owner, claimants, unreadable, occupant }) => {
                let presence = Some(match presence {
                    Presence::Absent { as_of } => observed::Presence::Absent(v1::Absent { as_of }),
                    Presence::Present(snapshot) => observed::Presence::Present(snapshot.into()),
                    Presence::Deleted(snapshot) => observed::Presence::Deleted(snapshot.into()),
                    Presence::Unreadable(why) => observed::Presence::Unreadable(why),
                });
                update::Update::Observed(v1::Observed {
                    key: Some(key.into()),
                    presence,
                    owner: owner.map(Into::into),
                    claimants: each(claimants),
                    unreadable_bundles: each(unreadable),
                    occupant: occupant.map(|occupant| {
                        Box::new(v1::Occupant {
                            bundle: Some(occupant.bundle.into()),
                            object: Some(occupant.object.into()),
                        })
                    }),
                })
            }
        };
        Self { update: Some(update) }
    }
}

impl From<Declaration> for v1::Declaration {
    fn from(Declaration { key, version, body, digest, wave, deletable, recreate, is_hook, flaw }: Declaration) -> Self {
        Self { key: Some(key.into()), version, body: body.0, digest, wave, deletable, recreate, is_hook, flaw }
    }
}

fn read_declaration(declaration: v1::Declaration) -> Result<Declaration, Malformed> {
    let v1::Declaration { key, version, body, digest, wave, deletable, recreate, is_hook, flaw } = declaration;
    Ok(Declaration {
        key: required(key, "key")?.into(),
        version,
        body: kept(&body),
        digest,
        wave,
        deletable,
        recreate,
        is_hook,
        flaw,
    })
}

fn read_declarations(declarations: Vec<v1::Declaration>) -> Result<Vec<Declaration>, Malformed> {
    declarations.into_iter().map(read_declaration).collect()
}

fn read_desired(desired: v1::Desired) -> Result<Desired, Malformed> {
    let v1::Desired { generation, deleting, options, declarations, flaws, outage, digest, revisions, earlier } =
        desired;
    let read_earlier = |v1::EarlierContent { digest, declarations }| {
        Ok(Content { declarations: read_declarations(declarations)?, digest, ..Content::default() })
    };
    Ok(Desired {
        generation,
        deleting,
        options: serde_json::from_slice(&options)?,
        content: Content { declarations: read_declarations(declarations)?, flaws, is_outage: outage, digest },
        revisions: revisions.map(Into::into),
        earlier: earlier.into_iter().map(read_earlier).collect::<Result<_, Malformed>>()?,
    })
}

fn read_occupant(v1::Occupant { bundle, object }: v1::Occupant) -> Result<Box<Occupant>, Malformed> {
    Ok(Box::new(Occupant { bundle: required(bundle, "Bundle")?.into(), object: required(object, "key")?.into() }))
}

fn read_update(update: v1::Update) -> Result<Update, Malformed> {
    Ok(match required(update.update, "update")? {
        update::Update::Gone(_) => Update::Gone,
        update::Update::Desired(desired) => Update::Desired(read_desired(desired)?),
        update::Update::Standing(v1::Standing {
            resource_version,
            finalizers,
            status,
            unready,
            namespace_terminating,
            uninstalling,
            orphaning,
            refresh,
            approved,
            cycle,
            source,
        }) => {
            let status = serde_json::from_slice(&status)?;
            Update::BundleMeta(BundleMeta {
                resource_version,
                finalizers,
                status,
                unready,
                namespace_terminating,
                uninstalling,
                orphaning,
                refresh,
                approved,
                cycle,
                source: source.map(|source| serde_json::from_slice(&source)).transpose()?,
            })
        }
        update::Update::Kind(v1::Kind { gvk, state }) => {
            let state = match state {
                None => KindState::Pending,
                Some(kind::State::Unknown(v1::Unknown { unwatchable: true })) => KindState::Unwatchable,
                Some(kind::State::Unknown(_)) => KindState::Unknown,
                Some(kind::State::Failing(why)) => KindState::Failing(why),
                Some(kind::State::Listed(v1::Listed { resource, crd })) => KindState::Listed(Kind {
                    resource: required(resource, "resource")?.try_into()?,
                    crd: crd.map(|crd| serde_json::from_slice(&crd).map(Arc::new)).transpose()?,
                }),
            };
            Update::Kind(required(gvk, "kind")?.into(), state)
        }
        update::Update::Observed(v1::Observed { key, presence, owner, claimants, unreadable_bundles, occupant }) => {
            let presence = match required(presence, "presence")? {
                observed::Presence::Absent(v1::Absent { as_of }) => Presence::Absent { as_of },
                observed::Presence::Present(snapshot) => Presence::Present(snapshot.into()),
                observed::Presence::Deleted(snapshot) => Presence::Deleted(snapshot.into()),
                observed::Presence::Unreadable(why) => Presence::Unreadable(why),
            };
            Update::Observed(Observed {
                key: required(key, "key")?.into(),
                presence,
                owner: owner.map(Into::into),
                claimants: each(claimants),
                unreadable: each(unreadable_bundles),
                occupant: occupant.map(|occupant| read_occupant(*occupant)).transpose()?,
            })
        }
    })
}
