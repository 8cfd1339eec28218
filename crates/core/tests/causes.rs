//! The cause behind an unhealthy workload, and the values that a Bundle reports.

use serde_json::{Value, json};
use trueup_core::bundle::ReportRule;
use trueup_core::health::Reporter;
use trueup_core::health::cause::{Search, Workload};
use trueup_core::kubernetes::object::ObjectKey;

fn pod(name: &str, owner: &str, container: Value) -> Value {
    let owners = json!([{"kind": "ReplicaSet", "name": owner, "controller": true}]);
    let mut container = container;
    container["name"] = "app".into();
    json!({"metadata": {"name": name, "uid": name, "ownerReferences": owners}, "status": {"phase": "Pending", "containerStatuses": [container]}})
}

fn event(uid: &str, reason: &str, time: &str) -> Value {
    json!({"type": "Warning", "involvedObject": {"uid": uid}, "reason": reason, "message": time, "lastTimestamp": time})
}

#[test]
fn the_pod_that_explains_the_most_is_named_and_events_fill_the_gaps() {
    let waiting = |reason: &str| json!({"state": {"waiting": {"reason": reason}}});
    let mut crashing = waiting("CrashLoopBackOff");
    crashing["lastState"] =
        json!({"terminated": {"exitCode": 137, "reason": "OOMKilled", "message": "a line of its log"}});
    let starting = pod("a", "web-1", waiting("ContainerCreating"));
    let table = [
        (vec![], vec![], None),
        (vec![pod("a", "web-admin-1", crashing.clone())], vec![], None),
        (
            vec![starting.clone(), pod("b", "web-1", waiting("ErrImagePull"))],
            vec![event("a", "FailedMount", "1")],
            Some("the pod b has a container app that cannot start (ErrImagePull)"),
        ),
        (
            vec![pod("a", "web-1", waiting("ErrImagePull")), pod("b", "web-2", crashing)],
            vec![],
            Some(
                "the pod b has a container app that keeps crashing (CrashLoopBackOff); it last exited with 137 (OOMKilled)",
            ),
        ),
        (
            vec![starting],
            vec![event("a", "FailedMount", "2"), event("a", "Older", "1"), event("its namesake", "Other", "3")],
            Some(
                "the pod a has a container app that has not started (ContainerCreating), with a warning (FailedMount): 2",
            ),
        ),
        (
            vec![],
            vec![event("w", "FailedCreate", "1"), event("w", "Unrelated", "2")],
            Some("a pod could not be created (FailedCreate): 1"),
        ),
    ];
    let workload = Workload { name: "web".into(), uid: "w".into(), ..Workload::default() };
    for (pods, events, cause) in table {
        let mut search = Search::new(&workload);
        pods.iter().for_each(|pod| search.take_pod(pod));
        events.iter().for_each(|event| search.take_event(event));
        assert_eq!(search.cause().as_deref(), cause);
    }
}

fn reporter(kind: &str, expression: &str) -> Result<Reporter, String> {
    Reporter::compile(&[ReportRule::new(kind.into(), None, [("v".into(), expression.into())].into())])
}

#[test]
fn a_value_is_copied_or_left_out_and_only_a_missing_field_goes_unmentioned() {
    let numbers: Value = (0..500).collect();
    let status = json!({"numbers": numbers, "long": "x".repeat(5000), "members": {"ready": ["a"]}});
    let kiln = json!({"apiVersion": "example.com/v1", "kind": "Kiln", "metadata": {"name": "a"}, "status": status});
    let table = [
        ("self.status.members", Some(json!({"ready": ["a"]})), None),
        ("double(size(self.status.numbers))", Some(json!(500)), None),
        ("self.status.?members.ready[0]", Some(json!("a")), None),
        ("self.status.phase", None, None),
        ("self.status.?phase", None, None),
        ("self.status.members.ready[1]", None, None),
        ("self.status.long", None, Some("4096 bytes")),
        ("self.status.numbers.map(a, self.status.numbers.map(b, self.status.numbers))", None, Some("cost limit")),
        ("status.long", None, Some("unknown name")),
        ("b'a'", None, Some("JSON")),
    ];
    for (expression, value, problem) in table {
        let reported = reporter("kiln", expression).unwrap().read(&ObjectKey::of(&kiln), &kiln).unwrap();
        assert_eq!(reported.values.get("v"), value.as_ref(), "{expression}");
        assert_eq!(reported.problem.is_some(), problem.is_some(), "{expression}: {reported:?}");
        assert!(reported.problem.unwrap_or_default().contains(problem.unwrap_or_default()), "{expression}");
    }
    assert_eq!(reporter("Oven", "1").unwrap().read(&ObjectKey::of(&kiln), &kiln), None);
}

#[test]
fn a_report_of_secrets_is_refused_however_they_are_named() {
    for kind in ["Secret", "secret", "Secret.", "Secret.v1."] {
        assert!(reporter(kind, "self.data").is_err_and(|why| why.contains("Secret")), "{kind}");
    }
    assert!(reporter("Secret.vault.example.com", "self.status").is_ok());
}
