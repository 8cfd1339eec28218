//! Converts what the client crate gives to the messages of the API, and an action the other way.

use serde_json::{Value, json};
use tonic::Status;
use trueup_client::actions::Action;
use trueup_client::history::{Changes, Entry};
use trueup_client::inspect::{Inspected, Occurrence};
use trueup_client::preview::Previewed;
use trueup_core::bundle::{ObjectRef, ObjectStatus};
use trueup_core::health::tree::{Container, Node};
use trueup_core::kubernetes::object::text;
use trueup_core::model::side_by_side::Row;

use super::messages::{count, time};
use crate::v1;

/// What an enum is called in the page's JSON.
pub fn word(value: impl serde::Serialize) -> String {
    text(&json!(value)).into()
}

pub fn object_ref(object: Option<v1::ObjectName>) -> Result<ObjectRef, Status> {
    let v1::ObjectName { group, kind, namespace, name } =
        object.ok_or_else(|| Status::invalid_argument("name the object"))?;
    Ok(ObjectRef { group, kind, namespace, name })
}

pub fn action(action: Option<v1::Action>) -> Result<Action, Status> {
    let v1::Action { r#type, revision, object, minutes } = action.unwrap_or_default();
    Ok(match v1::ActionType::try_from(r#type).unwrap_or_default() {
        v1::ActionType::Unspecified => return Err(Status::invalid_argument("give the action's type")),
        v1::ActionType::Sync => Action::Sync,
        v1::ActionType::Approve => Action::Approve,
        v1::ActionType::Rollback => Action::Rollback { revision },
        v1::ActionType::Suspend => Action::Suspend,
        v1::ActionType::Resume => Action::Resume,
        v1::ActionType::Hold => Action::Hold { object: object_ref(object)?, minutes },
        v1::ActionType::EndHold => Action::EndHold { object: object_ref(object)? },
    })
}

impl From<Node> for v1::Node {
    fn from(node: Node) -> Self {
        Self {
            object: Some(node.object.into()),
            state: word(node.state),
            worst_state: word(node.worst),
            reason: node.reason,
            message: node.message,
            children: node.children.into_iter().map(Into::into).collect(),
            omitted_children: count(node.omitted),
        }
    }
}

pub fn object(inspected: Inspected, status: Option<ObjectStatus>) -> v1::GetObjectResponse {
    let field = |Row { path, declared, live, mark, manager, .. }| v1::Field {
        path,
        declared,
        live,
        mark: word(mark),
        manager: manager.unwrap_or_default(),
    };
    let event = |Occurrence { time: at, is_warning, reason, message, count }| v1::ObjectEvent {
        time: at.parse().ok().and_then(time),
        warning: is_warning,
        reason,
        message,
        count,
    };
    let container = |Container { name, image, is_init, state, reason, message, restarts, .. }| v1::Container {
        name,
        image,
        init: is_init,
        state: word(state),
        reason,
        message,
        restarts,
    };
    v1::GetObjectResponse {
        state: status.map(Into::into),
        declared: inspected.is_declared,
        exists: inspected.exists,
        fields: inspected.fields.into_iter().map(field).collect(),
        events: inspected.events.into_iter().map(event).collect(),
        containers: inspected.containers.into_iter().map(container).collect(),
        unseen: inspected.unseen,
    }
}

impl From<Entry> for v1::Revision {
    fn from(entry: Entry) -> Self {
        let origin = entry.origin.unwrap_or_default();
        Self {
            number: entry.revision,
            create_time: time(entry.created_at),
            objects: count(entry.objects),
            restores: entry.restores,
            current: entry.current,
            outcome: entry.outcome.unwrap_or_default(),
            origin: origin.from,
            author: origin.by,
            commit: entry.source.map(Into::into),
        }
    }
}

impl From<Changes> for v1::Changes {
    fn from(Changes { objects, deleted, notes }: Changes) -> Self {
        let as_json = |value: Option<Value>| value.map(|value| value.to_string());
        let change = |object: Previewed| v1::ObjectChange {
            effect: word(object.effect),
            object: Some(object.object.into()),
            hook: object.hook.unwrap_or_default().into(),
            restarts_pods: object.restarts_pods,
            note: object.note.unwrap_or_default(),
            fields: (object.changes.into_iter())
                .map(|it| v1::FieldChange {
                    path: it.path.to_string(),
                    before: as_json(it.actual),
                    after: as_json(it.desired),
                })
                .collect(),
        };
        Self { objects: objects.into_iter().map(change).collect(), deleted: count(deleted), notes }
    }
}
