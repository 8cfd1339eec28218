//! The admission policy that makes `kubectl delete --cascade=orphan` outlast the services.
//!
//! Kubernetes notes that option only in a finalizer, which the garbage collector removes at once. The policy has it
//! wait until the Bundle's status holds the option, or trueup is done with the Bundle.

use serde_json::{Value, json};

use super::{FINALIZER, GROUP, ORPHAN_FINALIZER, PLURAL};

pub const API_VERSION: &str = "admissionregistration.k8s.io/v1";
/// Of both the policy and its binding.
pub const NAME: &str = "orphaning.trueup.dev";

pub struct Part {
    pub plural: &'static str,
    pub object: Value,
}

/// The policy, and then its binding.
pub fn parts() -> [Part; 2] {
    let object = |kind: &str, spec: Value| json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": NAME}, "spec": spec});
    let binding = json!({"policyName": NAME, "validationActions": ["Deny"]});
    [
        Part { plural: "validatingadmissionpolicies", object: object("ValidatingAdmissionPolicy", policy_spec()) },
        Part {
            plural: "validatingadmissionpolicybindings",
            object: object("ValidatingAdmissionPolicyBinding", binding),
        },
    ]
}

fn policy_spec() -> Value {
    let has_finalizer = |object: &str, finalizer: &str| {
        format!("(has({object}.metadata.finalizers) && '{finalizer}' in {object}.metadata.finalizers)")
    };
    let is_orphaning =
        format!("has(oldObject.metadata.deletionTimestamp) && {}", has_finalizer("oldObject", ORPHAN_FINALIZER));
    let keeps_the_option = format!(
        "{} || !{} || (has(object.status) && has(object.status.orphaning) && object.status.orphaning)",
        has_finalizer("object", ORPHAN_FINALIZER),
        has_finalizer("object", FINALIZER),
    );
    let message = format!(
        "trueup has not yet noted that this Bundle was deleted with --cascade=orphan, and would delete its objects; \
         start trueup's services, or remove the finalizer {FINALIZER} as well"
    );
    json!({
        "failurePolicy": "Ignore",
        "matchConstraints": {"resourceRules": [
            {"apiGroups": [GROUP], "apiVersions": ["*"], "resources": [PLURAL], "operations": ["UPDATE"]},
        ]},
        "matchConditions": [{"name": "is-orphaning", "expression": is_orphaning}],
        "validations": [{"expression": keeps_the_option, "message": message}],
    })
}
