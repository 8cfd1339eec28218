//! Finds the objects whose replicas a declared scaler controls: a HorizontalPodAutoscaler, or any kind like it.

use std::collections::HashMap;

use crate::kubernetes::object::{Gvk, ObjectKey, text};
use crate::model::declaration::Declaration;

/// The targets by namespace and name.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Scalers(HashMap<(String, String), Vec<TargetKind>>);

#[derive(Debug, Clone, PartialEq)]
struct TargetKind {
    kind: String,
    /// Absent if the reference has no `apiVersion`.
    group: Option<String>,
}

impl Scalers {
    pub fn of(declarations: &[Declaration]) -> Self {
        let mut scalers = Self::default();
        for declaration in declarations {
            if declaration.key.namespace.is_empty() || !declaration.mentions("\"scaleTargetRef\"") {
                continue;
            }
            let Ok(scaler) = declaration.body.parse() else { continue };
            let target = &scaler["spec"]["scaleTargetRef"];
            // KEDA lets a reference to a Deployment leave out its kind.
            let kind = target["kind"].as_str().unwrap_or("Deployment").into();
            let group = target["apiVersion"].as_str().map(|api_version| Gvk::new(api_version, "").group);
            let name = (declaration.key.namespace.clone(), text(&target["name"]).into());
            scalers.0.entry(name).or_default().push(TargetKind { kind, group });
        }
        scalers
    }

    pub fn name(&self, key: &ObjectKey) -> bool {
        if self.0.is_empty() {
            return false;
        }
        let Some(targets) = self.0.get(&(key.namespace.clone(), key.name.clone())) else { return false };
        targets.iter().any(|TargetKind { kind, group }| {
            *kind == key.kind && group.as_ref().is_none_or(|group| *group == key.group)
        })
    }
}
