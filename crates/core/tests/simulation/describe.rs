//! Messages as one line each, for the steps that a failure prints.

use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::live::{Live, Snapshot};
use trueup_core::protocol::message::{Action, Command, KindState, Outcome, Presence, Update, Write};
use trueup_core::protocol::stream::Body;

use crate::watcher::Message;

fn bundle(id: &BundleId) -> String {
    format!("{}:{}", id.name, id.uid)
}

fn snapshot(snapshot: &Snapshot) -> String {
    let object = Live::parse(&snapshot.object).map(|live| {
        let tracker = live.tracking.as_ref().map_or("nobody", |tracking| &tracking.uid);
        format!(" uid {} of {tracker} {}", live.uid(), live.object["data"])
    });
    format!("version {}{}", snapshot.resource_version, object.unwrap_or_default())
}

fn update(update: &Update) -> String {
    match update {
        Update::Desired(desired) => format!("generation {}", desired.generation),
        Update::BundleMeta(meta) => format!("version {} with {:?}", meta.resource_version, meta.finalizers),
        Update::Kind(gvk, KindState::Listed(_)) => format!("{} listed", gvk.kind),
        Update::Kind(gvk, state) => format!("{} {state:?}", gvk.kind),
        Update::Observed(observed) => {
            let presence = match &observed.presence {
                Presence::Present(present) => snapshot(present),
                Presence::Deleted(last) => format!("deleted at {}", last.resource_version),
                other => format!("{other:?}"),
            };
            let owner = observed.owner.iter().map(|owner| format!(", owned by {}", bundle(owner)));
            let claimants = observed.claimants.iter().map(|claimant| format!(", claimed by {}", bundle(claimant)));
            format!("{} {presence}{}", observed.key.name, owner.chain(claimants).collect::<String>())
        }
        other => format!("{other:?}"),
    }
}

pub fn message(Message { position, body, .. }: &Message) -> String {
    let body = match body {
        Body::Heartbeat => "a heartbeat".into(),
        Body::Blind(why) => format!("a heartbeat, blind since {why}"),
        Body::ReplayBegins => "a replay begin".into(),
        Body::ReplayEnds => "a replay end".into(),
        Body::Updates(id, updates) => {
            format!("of {}: {}", bundle(id), updates.iter().map(update).collect::<Vec<_>>().join("; "))
        }
    };
    format!("{}.{} {body}", position.epoch, position.sequence)
}

pub fn command(command: &Command) -> String {
    let action = match &command.action {
        Action::Object { name, write, dry_run, .. } => {
            let write = match write {
                Write::Apply(body) | Write::Create(body) => {
                    let body = body.parse().unwrap_or_default();
                    format!("apply {} at {}", body["data"], body["metadata"]["resourceVersion"])
                }
                Write::Patch(patch) => format!("patch {}", String::from_utf8_lossy(&patch.0)),
                delete => format!("{delete:?}"),
            };
            format!("{name} {}{write}", if *dry_run { "dry-run " } else { "" })
        }
        Action::Status { resource_version, status } => {
            let kinds: Vec<_> = status.kinds.iter().map(|kind| &kind.kind).collect();
            format!(
                "status at {resource_version}, {kinds:?}, {}; {}",
                status.conditions[0].message, status.conditions[3].message
            )
        }
        other => format!("{other:?}"),
    };
    format!("for {} at generation {}, {action}", bundle(&command.bundle), command.generation)
}

pub fn outcome(outcome: &Outcome) -> String {
    outcome.as_ref().map_or_else(|error| error.message.clone(), snapshot)
}
