//! Finds the cause behind an unhealthy workload, in its pods and in Events.

use std::cmp::Reverse;

use serde_json::Value;

use super::pods::{self, Gravity, because};
use super::status::{is_blank, is_stale};
use crate::kubernetes::object::{items, text};
use crate::text::line;

const LONGEST: usize = 500;

/// An object that runs pods.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Workload {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// The label selector of its pods, as a list takes it.
    pub selector: String,
}

impl Workload {
    /// There is none for an object with no pods to look at: one that has no template, or whose controller has not
    /// acted on it yet.
    pub fn of(object: &Value) -> Option<Self> {
        let spec = &object["spec"];
        let metadata = &object["metadata"];
        let status = &object["status"];
        if !spec["template"]["spec"]["containers"].is_array() || is_blank(status) || is_stale(status, object) {
            return None;
        }
        let [namespace, name, uid] = ["namespace", "name", "uid"].map(|field| text(&metadata[field]).to_owned());
        let workload = Self { namespace, name, uid, selector: selector(&spec["selector"]) };
        (!workload.selector.is_empty() && !workload.namespace.is_empty()).then_some(workload)
    }

    /// Selectors may overlap. A pod's controller is the workload itself, or has its name and a hash.
    fn may_own(&self, pod: &Value) -> bool {
        let mut controllers =
            items(&pod["metadata"]["ownerReferences"]).iter().filter(|owner| owner["controller"] == true);
        controllers.all(|owner| {
            let name = text(&owner["name"]);
            let is_revision =
                owner["kind"] == "ReplicaSet" && name.rsplit_once('-').is_some_and(|(stem, _)| stem == self.name);
            name == self.name || is_revision
        })
    }
}

/// A ReplicationController has the labels themselves in the place of a selector.
fn selector(selector: &Value) -> String {
    let labels = selector.get("matchLabels").unwrap_or(selector).as_object().into_iter().flatten();
    let labels = labels.filter_map(|(name, value)| Some(format!("{name}={}", value.as_str()?)));
    let expressions = items(&selector["matchExpressions"]).iter().map(|expression| {
        let key = text(&expression["key"]);
        let values = items(&expression["values"]).iter().map(text).collect::<Vec<_>>().join(",");
        match text(&expression["operator"]) {
            "Exists" => key.into(),
            "DoesNotExist" => format!("!{key}"),
            operator => format!("{key} {} ({values})", operator.to_lowercase()),
        }
    });
    labels.chain(expressions).collect::<Vec<_>>().join(",")
}

/// Takes a workload's pods one by one, then Events if [`Search::events_of`] asks for them, and keeps the best cause.
pub struct Search<'a> {
    workload: &'a Workload,
    suspect: Option<Suspect>,
    /// The time and the words of the latest Event.
    event: Option<(String, String)>,
}

/// The first in this order explains the most. Among equals that is the newest pod.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Suspect {
    gravity: Gravity,
    created: Reverse<String>,
    name: String,
    uid: String,
    what: String,
}

impl<'a> Search<'a> {
    pub fn new(workload: &'a Workload) -> Self {
        Self { workload, suspect: None, event: None }
    }

    pub fn take_pod(&mut self, pod: &Value) {
        let metadata = &pod["metadata"];
        if !self.workload.may_own(pod) || metadata["deletionTimestamp"].is_string() {
            return;
        }
        let Some(pods::Trouble { gravity, what, .. }) = pods::trouble(pod) else { return };
        let [created, name, uid] = ["creationTimestamp", "name", "uid"].map(|field| text(&metadata[field]).to_owned());
        let suspect = Suspect { gravity, created: Reverse(created), name, uid, what };
        self.suspect = self.suspect.take().into_iter().chain([suspect]).min();
    }

    /// The name of the object whose Events may say more than the pods do.
    pub fn events_of(&self) -> Option<&str> {
        self.subject().map(|(name, _)| name)
    }

    fn subject(&self) -> Option<(&str, &str)> {
        match &self.suspect {
            Some(Suspect { gravity: Gravity::Failing | Gravity::Stuck, .. }) => None,
            Some(Suspect { gravity: Gravity::Slow, name, uid, .. }) => Some((name, uid)),
            Some(Suspect { gravity: Gravity::Over, .. }) | None => Some((&self.workload.name, &self.workload.uid)),
        }
    }

    pub fn take_event(&mut self, event: &Value) {
        let Some((_, uid)) = self.subject() else { return };
        let is_about_it = event["involvedObject"]["uid"].as_str().is_none_or(|involved| involved == uid);
        let is_relevant = uid != self.workload.uid || event["reason"] == "FailedCreate";
        if is_about_it && is_relevant && event["type"] == "Warning" {
            let times = [&event["series"]["lastObservedTime"], &event["lastTimestamp"], &event["eventTime"]];
            let time = times.into_iter().find_map(Value::as_str).unwrap_or_default();
            self.event = self.event.take().max(Some((time.into(), because(event))));
        }
    }

    /// There is none if no pod is in trouble, and nothing keeps one from being made.
    pub fn cause(self) -> Option<String> {
        let cause = match (self.suspect, self.event) {
            (Some(Suspect { name, what, .. }), None) => format!("the pod {name} {what}"),
            (Some(Suspect { gravity: Gravity::Slow, name, what, .. }), Some((_, event))) => {
                format!("the pod {name} {what}, with a warning{event}")
            }
            (_, Some((_, event))) => format!("a pod could not be created{event}"),
            (None, None) => return None,
        };
        Some(line(&cause, LONGEST))
    }
}
