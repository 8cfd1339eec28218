mod common;

use common::{any_json, seeded};
use proptest::prelude::*;
use serde_json::{Value, json};
use trueup_core::health::HealthReason::{self, *};
use trueup_core::health::{Rule, builtin, custom};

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
            prop_assert_eq!(health.reason == Healthy, health.message.is_empty());
        }
    }
}
