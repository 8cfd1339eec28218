//! Why a pod does not run.

use serde_json::Value;

use super::condition::Condition;
use crate::kubernetes::object::{items, text};

/// How much a pod's trouble explains, the most first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gravity {
    /// A container keeps crashing.
    Failing,
    /// The pod names a reason.
    Stuck,
    /// It names none, though an Event may.
    Slow,
    /// It has ended, and may have been replaced long ago.
    Over,
}

pub(super) struct Trouble {
    pub gravity: Gravity,
    pub field: String,
    /// It goes on from "the pod".
    pub what: String,
}

/// The reasons for waiting that every container goes through.
const STARTING: [&str; 3] = ["", "ContainerCreating", "PodInitializing"];

/// There is none for a pod that is ready, or has succeeded.
pub(super) fn trouble(pod: &Value) -> Option<Trouble> {
    let status = &pod["status"];
    let phase = text(&status["phase"]);
    if phase == "Succeeded" || (phase == "Running" && Condition::find_true(pod, "Ready").is_some()) {
        return None;
    }
    let containers = ["initContainerStatuses", "containerStatuses"]
        .into_iter()
        .flat_map(|list| items(&status[list]).iter().filter_map(move |container| of_container(list, container)));
    let of_container = containers.min_by_key(|trouble| trouble.gravity);
    let trouble = |gravity, field: &str, what: String| Some(Trouble { gravity, field: field.into(), what });
    if phase == "Failed" {
        let what = match of_container {
            Some(container) if text(&status["reason"]).is_empty() => format!("has failed, and {}", container.what),
            _ => format!("has failed{}", because(status)),
        };
        return trouble(Gravity::Over, "/status/phase", what);
    }
    if let Some(unscheduled) = Condition::find_false(pod, "PodScheduled") {
        return trouble(Gravity::Stuck, &unscheduled.path(), format!("has no node{}", because(unscheduled.value)));
    }
    of_container.or_else(|| trouble(Gravity::Slow, "/status/conditions/type=Ready", "is not ready".into()))
}

/// The message of a container that has ended may be the end of its log, and is not repeated.
pub(super) fn of_container(list: &str, container: &Value) -> Option<Trouble> {
    let exit = |state: &Value| {
        let code = state["terminated"]["exitCode"].as_i64().filter(|code| *code != 0)?;
        let reason = state["terminated"]["reason"].as_str().map(|reason| format!(" ({reason})"));
        Some(format!("exited with {code}{}", reason.unwrap_or_default()))
    };
    let last_exit = exit(&container["lastState"]).map(|exit| format!("; it last {exit}")).unwrap_or_default();
    let state = &container["state"];
    let waiting = text(&state["waiting"]["reason"]);
    let (gravity, what) = if waiting == "CrashLoopBackOff" {
        (Gravity::Failing, format!("keeps crashing ({waiting}){last_exit}"))
    } else if !STARTING.contains(&waiting) {
        (Gravity::Stuck, format!("cannot start{}", because(&state["waiting"])))
    } else if let Some(exit) = exit(state) {
        (Gravity::Stuck, format!("has {exit}"))
    } else if state["running"].is_object() && container["ready"] != true {
        (Gravity::Slow, format!("runs, but is not ready{last_exit}"))
    } else if waiting == "ContainerCreating" {
        (Gravity::Slow, format!("has not started ({waiting})"))
    } else {
        return None;
    };
    let name = text(&container["name"]);
    let sort = if list == "initContainerStatuses" { "an init container" } else { "a container" };
    Some(Trouble {
        gravity,
        field: format!("/status/{list}/name={name}/state"),
        what: format!("has {sort} {name} that {what}"),
    })
}

/// The `reason` and `message` of a state, a condition or an Event.
pub(super) fn because(holder: &Value) -> String {
    let reason = holder["reason"].as_str().filter(|reason| !reason.is_empty()).map(|reason| format!(" ({reason})"));
    let message = holder["message"].as_str().filter(|text| !text.is_empty()).map(|message| format!(": {message}"));
    reason.into_iter().chain(message).collect()
}
