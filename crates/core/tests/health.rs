mod common;

use common::{any_json, seeded};
use proptest::prelude::*;
use serde_json::{Value, json};
use trueup_core::crd::Crd;
use trueup_core::health::HealthReason::{self, *};
use trueup_core::health::{Rule, builtin, custom, custom_with_crd};

fn object(api_version: &str, kind: &str, spec: Value, status: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"generation": 2}, "spec": spec, "status": status})
}

fn conditions(states: &[(&str, &str)]) -> Value {
    json!({"conditions": states.iter().map(|(name, state)| json!({"type": name, "status": state})).collect::<Value>()})
}

#[test]
fn the_signals_of_a_custom_kind_decide_in_order() {
    let table = [
        (json!(null), NoStatusYet),
        (json!({}), NoStatusYet),
        (json!({"anything": 1}), Healthy),
        (json!({"observedGeneration": 1, "phase": "Failed"}), Progressing),
        (json!({"observedGeneration": "b7e41c", "phase": "Running"}), Healthy),
        (json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]}), Progressing),
        (conditions(&[("Ready", "True"), ("Stalled", "True")]), Degraded),
        (conditions(&[("Ready", "True"), ("Reconciling", "True")]), Progressing),
        (conditions(&[("Ready", "Unknown"), ("Available", "True")]), Progressing),
        (conditions(&[("Available", "True"), ("Error", "False")]), Healthy),
        (json!({"phase": "error"}), Degraded),
        (json!({"phase": "Pausing"}), Progressing),
    ];
    for (status, reason) in table {
        assert_eq!(custom(&object("example.com/v1", "Kiln", json!({}), status.clone())).reason, reason, "{status}");
    }
    assert_eq!(custom(&object("monitoring.coreos.com/v1", "ServiceMonitor", json!({}), json!({}))).reason, Healthy);
}

fn with(mut status: Value, more: Value) -> Value {
    json_patch::merge(&mut status, &more);
    status
}

fn because(name: &str, state: &str, reason: &str) -> Value {
    json!({"conditions": [{"type": name, "status": state, "reason": reason}]})
}

#[test]
fn without_ready_the_worst_convention_decides_and_is_named() {
    let parent =
        |state| json!({"parents": [conditions(&[("Accepted", "True")]), conditions(&[("ResolvedRefs", state)])]});
    let history = json!({"conditions": [
        {"type": "Failed", "status": "False", "lastTransitionTime": "2030-01-02T00:00:00Z"},
        {"type": "Failed", "status": "True", "lastTransitionTime": "2030-01-01T00:00:00Z"},
    ]});
    let table = [
        (json!({"members": {}, "replicas": 0, "list": [{}], "ready": false}), NoStatusYet, ""),
        (conditions(&[("PodsReady", "False"), ("Error", "False")]), Progressing, "/conditions/type=PodsReady"),
        (conditions(&[("Error", "False"), ("PodsReady", "True")]), Healthy, "/conditions/type=PodsReady"),
        (conditions(&[("PodsReady", "True"), ("Upgrading", "True")]), Progressing, "/conditions/type=Upgrading"),
        (conditions(&[("Synced", "True"), ("BackupFailed", "True")]), Degraded, "/conditions/type=BackupFailed"),
        (conditions(&[("Ready", "True"), ("BackupReady", "False")]), Healthy, "/conditions/type=Ready"),
        (conditions(&[("Ready", "True"), ("Synced", "False")]), Progressing, "/conditions/type=Synced"),
        (conditions(&[("Running", "False"), ("Succeeded", "True")]), Healthy, "/conditions/type=Succeeded"),
        (because("Succeeded", "False", "TimedOut"), Degraded, "/conditions/type=Succeeded"),
        (because("Progressing", "True", "NewReplicaSetAvailable"), Healthy, "/conditions/type=Progressing"),
        (because("Progressing", "False", "ProgressDeadlineExceeded"), Degraded, "/conditions/type=Progressing"),
        (with(because("TLSReady", "False", "TLSDisabled"), json!({"state": "ok"})), Healthy, "/state"),
        (history, Healthy, "/conditions/type=Failed"),
        (parent("False"), Progressing, "/parents/1/conditions/type=ResolvedRefs"),
        (parent("True"), Healthy, "/parents/0/conditions/type=Accepted"),
        (json!({"phase": "Ready", "health": "red"}), Degraded, "/health"),
        (json!({"health": {"status": "Healthy"}, "sync": {"status": "OutOfSync"}}), Progressing, "/sync/status"),
        (json!({"kilnState": "Cracked"}), Progressing, "/kilnState"),
        (json!({"phase": "Running", "backupStatus": "Failed"}), Healthy, "/phase"),
        (json!({"backupStatus": "Failed"}), Degraded, "/backupStatus"),
        (json!({"domains": [{"state": "Active"}, {"state": "Pending"}]}), Progressing, "/domains/1/state"),
        (json!({"byGateway": {"edge": {"state": "Rejected"}}}), Degraded, "/byGateway/edge/state"),
        (json!({"phase": "Ready", "members": [{"health": "Unhealthy"}]}), Degraded, "/members/0/health"),
        (because("Complete", "True", "JobFailed"), Degraded, "/conditions/type=Complete"),
        (json!({"message": "cannot connect: access denied"}), Progressing, "/message"),
        (because("LastOperation", "False", "UpdateFailure"), Progressing, "/conditions/type=LastOperation"),
        (json!({"replicas": 3, "readyReplicas": 3, "updatedReplicas": 1}), Progressing, "/updatedReplicas"),
        (json!({"replicas": 3, "updatedReplicas": 3}), Progressing, "/readyReplicas"),
        (json!({"ready": false, "size": 1}), Progressing, "/ready"),
        (json!({"ready": true, "failureMessage": "no quota"}), Degraded, "/failureMessage"),
        (json!({"error": {"message": "no volume"}}), Progressing, "/error"),
        (json!({"phase": "Running", "replicas": 3, "readyReplicas": 2}), Progressing, "/readyReplicas"),
        (json!({"replicas": 3, "readyReplicas": 3}), Healthy, "/readyReplicas"),
    ];
    for (status, reason, field) in table {
        let health = custom(&object("example.com/v1", "Kiln", json!({}), status.clone()));
        assert_eq!((health.reason, health.field), (reason, Some(format!("/status{field}"))), "{status}");
    }
    let unknown = custom(&object("example.com/v1", "Kiln", json!({}), json!({"degrees": 900})));
    assert!(unknown.reason == Healthy && unknown.field.is_none() && unknown.message.contains("nothing in its status"));
}

#[test]
fn a_pause_is_healthy_once_it_is_both_declared_and_reached() {
    let table = [
        (json!({"lifecycle": {"desiredPhase": "Paused"}}), json!({"phase": "Paused"}), Healthy),
        (json!({"lifecycle": {"desiredPhase": "Paused"}}), json!({"phase": "Pausing"}), Progressing),
        (json!({"lifecycle": {"desiredPhase": "Running"}}), json!({"phase": "Paused"}), Progressing),
        (json!({"suspend": true}), conditions(&[("Ready", "False"), ("Suspended", "True")]), Healthy),
        (json!({"suspend": true}), conditions(&[("Failed", "True"), ("Suspended", "True")]), Degraded),
        (json!({"suspend": false}), conditions(&[("Suspended", "True")]), Progressing),
        (
            json!({"strategy": {"partition": 2}}),
            json!({"replicas": 3, "readyReplicas": 3, "updatedReplicas": 1}),
            Healthy,
        ),
        (json!({"desiredState": "Cold"}), json!({"state": "COLD"}), Healthy),
    ];
    for (spec, status, reason) in table {
        assert_eq!(
            custom(&object("example.com/v1", "Kiln", spec.clone(), status.clone())).reason,
            reason,
            "{spec} {status}"
        );
    }
}

#[test]
fn the_crd_tells_what_is_missing_from_a_status() {
    let counts = json!({"status": {"type": "object", "properties": {"replicas": {}, "readyReplicas": {}}}});
    let free = json!({"status": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let no_status = json!({"spec": {"type": "object"}});
    let written = json!([{"manager": "operator", "fieldsV1": {"f:status": {".": {}, "f:phase": {}}}}]);
    let table = [
        (&counts, json!({"replicas": 2}), json!(null), Progressing),
        (&counts, json!({"degrees": 2}), json!(null), Healthy),
        (&free, conditions(&[("Synced", "True")]), json!(null), Progressing),
        (&free, json!({"phase": "Running"}), json!(null), Healthy),
        (&no_status, json!({}), json!(null), Healthy),
        (&no_status, json!({}), written, StatusPruned),
    ];
    for (properties, status, managed_fields, reason) in table {
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": properties}});
        let mut version = json!({"name": "v1", "served": true, "subresources": {"status": {}}, "schema": schema});
        if *properties == free {
            version["additionalPrinterColumns"] =
                json!([{"jsonPath": ".status.conditions[?(@.type=='Ready')].status"}]);
        }
        let spec = json!({"group": "example.com", "names": {"kind": "Kiln", "plural": "kilns"}, "versions": [version]});
        let crd = Crd::from_json(&json!({"metadata": {"name": "kilns.example.com"}, "spec": spec})).unwrap();
        let mut kiln = object("example.com/v1", "Kiln", json!({"replicas": 2}), status);
        kiln["metadata"]["managedFields"] = managed_fields;
        assert_eq!(custom_with_crd(&kiln, &crd.versions[0]).reason, reason, "{kiln}");
    }
}

#[test]
fn built_in_kinds_that_can_fail_say_why() {
    let paused = |available| json!({"observedGeneration": 2, "replicas": 1, "availableReplicas": available, "readyReplicas": available});
    let surge = with(paused(1), json!({"replicas": 2, "updatedReplicas": 1, "unavailableReplicas": 1}));
    let pulling = json!({"phase": "Pending", "initContainerStatuses": [{"name": "setup", "state": {"waiting": {"reason": "ErrImagePull"}}}]});
    let none = || json!({});
    let table = [
        (
            "apiregistration.k8s.io/v1",
            "APIService",
            none(),
            because("Available", "False", "NoEndpoints"),
            Progressing,
            "NoEndpoints",
        ),
        ("apiregistration.k8s.io/v1", "APIService", none(), because("Available", "True", "Passed"), Healthy, ""),
        ("v1", "Node", none(), because("Ready", "Unknown", "NodeStatusUnknown"), Progressing, "NodeStatusUnknown"),
        ("v1", "Pod", none(), because("PodScheduled", "False", "Unschedulable"), Progressing, "Unschedulable"),
        ("v1", "Pod", none(), pulling, Progressing, "init container setup that cannot start (ErrImagePull)"),
        ("v1", "Pod", none(), json!({"phase": "Failed", "reason": "Evicted"}), Degraded, "Evicted"),
        ("v1", "PersistentVolume", none(), json!({"phase": "Failed"}), Degraded, "Failed"),
        ("v1", "PersistentVolumeClaim", none(), json!({"phase": "Lost"}), Degraded, "Lost"),
        (
            "certificates.k8s.io/v1",
            "CertificateSigningRequest",
            none(),
            because("Denied", "True", "No"),
            Degraded,
            "Denied",
        ),
        (
            "policy/v1",
            "PodDisruptionBudget",
            none(),
            because("DisruptionAllowed", "False", "SyncFailed"),
            Progressing,
            "SyncFailed",
        ),
        (
            "policy/v1",
            "PodDisruptionBudget",
            none(),
            because("DisruptionAllowed", "False", "InsufficientPods"),
            Healthy,
            "",
        ),
        ("apps/v1", "Deployment", json!({"paused": true}), paused(1), Healthy, ""),
        ("apps/v1", "Deployment", json!({"paused": true}), paused(0), Progressing, "0 of 1 pods are available"),
        ("apps/v1", "Deployment", none(), surge, Progressing, "new pods are not available"),
        ("batch/v1", "Job", none(), because("Suspended", "True", "JobSuspended"), Progressing, "not finished"),
        ("aggregated.example.com/v1", "Tenant", none(), json!({"phase": "Failed"}), Degraded, "Failed"),
    ];
    for (api_version, kind, spec, status, reason, words) in table {
        let health = builtin(&object(api_version, kind, spec, status.clone()));
        assert!(
            health.reason == reason && health.message.contains(words) && health.field.is_some(),
            "{kind} {status}: {health:?}"
        );
    }
}

#[test]
fn built_in_kinds_are_healthy_once_they_have_got_there() {
    let set = json!({"observedGeneration": 2, "replicas": 2, "readyReplicas": 2, "updatedReplicas": 1});
    let partitioned =
        |partition: i64| json!({"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": partition}}});
    let daemons = |ready: i64| json!({"observedGeneration": 2, "desiredNumberScheduled": 1, "currentNumberScheduled": 1, "updatedNumberScheduled": 1, "numberAvailable": ready, "numberReady": ready});
    let crashing =
        json!({"phase": "Running", "containerStatuses": [{"state": {"waiting": {"reason": "CrashLoopBackOff"}}}]});
    let table: [(&str, &str, Value, Value, HealthReason); 11] = [
        ("apps/v1", "Deployment", json!({}), json!({}), Progressing),
        ("apps/v1", "StatefulSet", partitioned(1), set.clone(), Healthy),
        ("apps/v1", "StatefulSet", partitioned(0), set, Progressing),
        ("apps/v1", "DaemonSet", json!({}), daemons(0), Progressing),
        ("apps/v1", "DaemonSet", json!({}), daemons(1), Healthy),
        ("batch/v1", "Job", json!({}), json!({"active": 1}), Progressing),
        ("v1", "Pod", json!({}), crashing, Degraded),
        ("v1", "Pod", json!({}), json!({"phase": "Succeeded"}), Healthy),
        ("v1", "Service", json!({"type": "LoadBalancer"}), json!({"loadBalancer": {"ingress": [{}]}}), Progressing),
        ("policy/v1", "PodDisruptionBudget", json!({}), json!({"observedGeneration": 1}), Progressing),
        ("networking.k8s.io/v1", "Ingress", json!({}), json!({}), Healthy),
    ];
    for (api_version, kind, spec, status, reason) in table {
        assert_eq!(builtin(&object(api_version, kind, spec, status.clone())).reason, reason, "{kind} {status}");
    }
}

#[test]
fn a_rule_reads_the_object_and_is_stopped_when_it_runs_away() {
    let mut status = conditions(&[("Lit", "True"), ("Cracked", "False")]);
    (status["numbers"], status["text"]) = ((0..500).collect(), "x".repeat(1000).into());
    let kiln = object("example.com/v1", "Kiln", json!({"degrees": 1.5}), status);
    let table = [
        ("true", Healthy),
        ("self.status.conditions.exists(c, c.type == 'Lit' && c.status == 'True')", Healthy),
        ("self.status.conditions.filter(c, c.type == 'Cracked').all(c, c.status == 'True')", Progressing),
        ("has(self.status.numbers) && !has(self.status.phase) && size(self.status.numbers) == 500", Healthy),
        ("self.spec.degrees > 1 && type(self.status.text) == string && self.status.text.matches('^x+$')", Healthy),
        ("self.status.?phase.orValue('Cold') == 'Cold' && self.status.numbers[3] in [3, 4]", Healthy),
        ("self.status.phase == 'Hot' || self.status.numbers.map(n, n * 2).exists_one(n, n == 8)", Healthy),
        ("self.status.phase == 'Hot'", Progressing),
        ("self.status.text", Progressing),
        ("self.status.numbers.all(a, self.status.numbers.all(b, self.status.numbers.all(c, c >= 0)))", Degraded),
        (&format!("size([self.status.text]{}[0]) > 0", ".map(t, t + t + t + t)".repeat(15)), Degraded),
        (&format!("{}true{}", "[1,2,3,4,5,6,7,8,9].all(n, ".repeat(12), ")".repeat(12)), Degraded),
    ];
    for (expression, reason) in table {
        let health = Rule::compile(expression, None).unwrap().assess(&kiln);
        assert_eq!(health.reason, reason, "{expression}: {}", health.message);
    }
    for broken in [
        "self.status.",
        "a ==",
        "",
        &"(".repeat(2000),
        &format!("{}1", "1+".repeat(1000)),
        &format!("self{}", ".a".repeat(1000)),
    ] {
        assert!(Rule::compile("true", Some(broken)).unwrap_err().starts_with("`degraded`"), "{broken}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_status_of_any_shape_has_a_health(status in any_json(), spec in any_json()) {
        static RULE: std::sync::LazyLock<Rule> =
            std::sync::LazyLock::new(|| Rule::compile("self.status.replicas + 1 > 0", Some("self.status.conditions.exists(c, c.type)")).unwrap());
        let kinds = [("apps/v1", "Deployment"), ("apps/v1", "StatefulSet"), ("apps/v1", "DaemonSet"), ("apps/v1", "ReplicaSet"), ("batch/v1", "Job"), ("v1", "Pod"), ("v1", "Service")];
        let objects = kinds.map(|(api_version, kind)| object(api_version, kind, spec.clone(), status.clone()));
        for health in objects.iter().map(builtin).chain([custom(&objects[0]), RULE.assess(&objects[0])]) {
            prop_assert_eq!(health.reason == Healthy, health.message.is_empty() || health.message.contains("recognised"));
        }
    }
}
