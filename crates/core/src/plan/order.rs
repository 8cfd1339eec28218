//! The order in which the objects of a Bundle are applied and deleted.

use std::cmp::Reverse;
use std::collections::HashSet;

use serde_json::Value;

use crate::kubernetes::kinds::{self, RBAC_GROUP};
use crate::kubernetes::object::{GroupKind, ObjectKey, items, text};
use crate::model::declaration::Declaration;

/// An object's place in the order of applying.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stage {
    pub wave: i64,
    pub step: Step,
}

/// The order of applying within a wave.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    /// Namespaces and CRDs.
    Containers,
    Others,
    /// Webhooks and policy bindings, which could otherwise refuse what their own backend needs.
    Admission,
}

impl Stage {
    pub fn new(key: &ObjectKey, wave: i64) -> Self {
        let traits = kinds::traits(key);
        let step = if traits.container {
            Step::Containers
        } else if traits.admission {
            Step::Admission
        } else {
            Step::Others
        };
        Self { wave, step }
    }
}

/// An object's place in the order of deleting: the highest wave first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct DeleteStage {
    wave: Reverse<i64>,
    pub step: DeleteStep,
}

/// The order of deleting within a wave. Each step needs those after it in order to finish.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeleteStep {
    /// Custom objects and Bundles, whose finalizers need their operator.
    Custom,
    /// Webhooks and policy bindings, which fail once their backend is gone.
    Admission,
    Others,
    /// Namespaces and CRDs.
    Containers,
    /// ServiceAccounts and RBAC.
    Access,
    // What gives the Bundle's own ServiceAccount its permissions goes after all waves, and the widest of that last.
    OwnRoleBinding,
    OwnClusterRoleBinding,
    OwnRole,
}

impl DeleteStage {
    pub fn new(key: &ObjectKey, wave: i64, is_custom: bool, is_own_permission: bool) -> Self {
        if is_own_permission {
            let step = match key.kind.as_str() {
                "RoleBinding" => DeleteStep::OwnRoleBinding,
                "ClusterRoleBinding" => DeleteStep::OwnClusterRoleBinding,
                _ => DeleteStep::OwnRole,
            };
            return Self { wave: Reverse(i64::MIN), step };
        }
        let traits = kinds::traits(key);
        // The objects of an aggregated API server need their server just as custom objects need their operator.
        let is_aggregated = key.group.contains('.') && !key.group.ends_with(".k8s.io");
        let step = if is_custom || is_aggregated {
            DeleteStep::Custom
        } else if traits.admission {
            DeleteStep::Admission
        } else if traits.container {
            DeleteStep::Containers
        } else if traits.access {
            DeleteStep::Access
        } else {
            DeleteStep::Others
        };
        Self { wave: Reverse(wave), step }
    }

    pub fn is_own_permission(self) -> bool {
        self.step >= DeleteStep::OwnRoleBinding
    }
}

/// Whether an object is a binding that gives permissions to this ServiceAccount.
pub fn binds(key: &ObjectKey, object: &Value, namespace: &str, service_account: &str) -> bool {
    let is_subject = |subject: &Value| match text(&subject["kind"]) {
        "ServiceAccount" => {
            subject["name"] == service_account && subject["namespace"].as_str().unwrap_or(&key.namespace) == namespace
        }
        "User" => subject["name"] == format!("system:serviceaccount:{namespace}:{service_account}"),
        "Group" => subject["name"] == format!("system:serviceaccounts:{namespace}"),
        _ => false,
    };
    key.group == RBAC_GROUP && items(&object["subjects"]).iter().any(is_subject)
}

/// The roles that the declared bindings give to this ServiceAccount.
pub fn bound_roles(declarations: &[Declaration], namespace: &str, service_account: &str) -> HashSet<ObjectKey> {
    let mut roles = HashSet::new();
    for declaration in declarations.iter().filter(|declaration| declaration.key.group == RBAC_GROUP) {
        if let Ok(binding) = declaration.body.parse()
            && binds(&declaration.key, &binding, namespace, service_account)
        {
            let kind = GroupKind { group: RBAC_GROUP.into(), kind: text(&binding["roleRef"]["kind"]).into() };
            let role_namespace = if kind.kind == "Role" { &declaration.key.namespace } else { "" };
            roles.insert(kind.in_any_version().key(role_namespace, text(&binding["roleRef"]["name"])));
        }
    }
    roles
}
