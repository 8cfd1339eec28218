//! The end of a status's list of objects, which is most of the status and is seldom read.

use super::message::Action;
use crate::bundle::{BundleStatus, ObjectStatus};
use crate::kubernetes::object::Document;
use crate::model::compact::{compress, decompress};

/// The objects that a status lists after the last one that has a problem, compressed.
#[derive(Default, PartialEq)]
pub(crate) struct QuietObjects(Box<[u8]>);

impl QuietObjects {
    pub fn take_from(status: &mut BundleStatus) -> Self {
        let first = status.objects.iter().rposition(|listed| listed.problem().is_some()).map_or(0, |last| last + 1);
        let quiet = status.objects.split_off(first);
        status.objects.shrink_to_fit();
        if quiet.is_empty() {
            return Self::default();
        }
        Self(compress(&Document::new(&quiet).0))
    }

    /// None, unless the action writes a status.
    pub fn take_from_action(action: &mut Action) -> Self {
        match action {
            Action::Status { status, .. } => Self::take_from(status),
            _ => Self::default(),
        }
    }

    pub fn put_back(&self, status: &mut BundleStatus) {
        status.objects.extend(serde_json::from_slice::<Vec<ObjectStatus>>(&decompress(&self.0)).unwrap_or_default());
    }

    /// The whole of the status that they were taken from.
    pub fn restore(&self, status: &BundleStatus) -> BundleStatus {
        let mut whole = status.clone();
        self.put_back(&mut whole);
        whole
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_problem_stays_in_the_status_and_the_rest_comes_back() {
        let fine = json!({"kind": "Job", "name": "a", "sync": "InSync", "values": {"x": 0.1}, "ofLaterVersion": [1]});
        let invalid = json!({"kind": "Job", "name": "b", "sync": "Invalid"});
        let degraded = json!({"kind": "Job", "name": "c", "sync": "InSync", "health": "Degraded"});
        for (objects, kept) in [
            (json!([]), 0),
            (json!([fine, fine]), 0),
            (json!([invalid, degraded, fine]), 2),
            (json!([fine, degraded]), 2),
        ] {
            let whole: BundleStatus = serde_json::from_value(json!({"objects": objects})).unwrap();
            let mut status = whole.clone();
            let quiet = QuietObjects::take_from(&mut status);
            assert_eq!(status.objects, whole.objects[..kept]);
            assert_eq!(quiet.restore(&status), whole);
        }
    }
}
