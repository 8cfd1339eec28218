//! The last action that somebody has taken on a Bundle through the gateway. It is the annotation `trueup.dev/action`.
//!
//! The applier makes the Event, so whoever acts needs no other permission than the action itself does.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{EventType, Record};
use crate::model::bundle_id::BundleId;
use crate::text::line;

pub const ANNOTATION: &str = "trueup.dev/action";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Taken {
    v: u32,
    pub time: Timestamp,
    /// One word, such as `Rollback`.
    action: String,
    /// The user, as the client has reported. The audit log has the proof.
    by: String,
    /// It goes on from the user's name.
    what: String,
}

impl Taken {
    const FORMAT: u32 = 1;

    pub fn new(action: &str, by: &str, what: &str, time: Timestamp) -> Self {
        Self { v: Self::FORMAT, time, action: action.into(), by: by.into(), what: what.into() }
    }

    pub fn read(annotation: Option<&str>) -> Option<Self> {
        serde_json::from_str(annotation?).ok().filter(|taken: &Self| taken.v == Self::FORMAT)
    }

    pub fn record(&self, bundle: &BundleId) -> Record {
        let by = line(&self.by, 200);
        let reason = self.action.chars().filter(char::is_ascii_alphabetic).take(40).collect();
        let record =
            Record::new(bundle, EventType::Action, None, &format!("{by} {}", line(&self.what, 500)), self.time);
        Record { reason, manager: by, ..record }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_keeps_opening() {
        let stored = r#"{"v":1,"time":"2030-01-01T00:00:00Z","action":"Suspend","by":"jo","what":"has suspended it"}"#;
        let event = Taken::read(Some(stored)).unwrap().record(&BundleId::default()).to_event(0);
        assert_eq!((&event["reason"], &event["message"]), (&"Suspend".into(), &"jo has suspended it".into()));
        assert_eq!(Taken::read(Some(&stored.replace(":1,", ":2,"))), None);
    }
}
