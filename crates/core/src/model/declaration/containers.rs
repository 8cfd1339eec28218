//! What the declared Namespaces and CRDs hold.

use std::collections::HashMap;

use serde::Deserialize;

use super::object::Declaration;
use crate::bundle::WAVE;
use crate::kubernetes::kinds::{self, CRD_KIND};
use crate::kubernetes::object::{GroupKind, Gvk};

/// Moves each Namespace and CRD that has no `trueup.dev/wave` to the wave of the first object in it, as Argo CD does.
///
/// One that holds a hook goes before all waves.
pub(super) fn move_to_first_use(declarations: &mut [Declaration]) {
    if declarations.iter().all(|declaration| declaration.wave == 0) {
        return;
    }
    let lowest = declarations.iter().map(|declaration| declaration.wave).fold(0, i64::min);
    let mut by_namespace: HashMap<String, i64> = HashMap::new();
    let mut by_kind: HashMap<GroupKind, i64> = HashMap::new();
    for Declaration { key, wave, is_hook, .. } in declarations.iter() {
        let wave = if *is_hook { lowest } else { *wave };
        let namespace = by_namespace.entry(key.namespace.clone()).or_insert(wave);
        let kind = by_kind.entry(key.group_kind()).or_insert(wave);
        (*namespace, *kind) = (wave.min(*namespace), wave.min(*kind));
    }
    let is_movable = |it: &&mut Declaration| kinds::traits(&it.key).container && !it.mentions(WAVE);
    for container in declarations.iter_mut().filter(is_movable) {
        let first_use = if container.key.kind == CRD_KIND {
            served_kinds(container).first().and_then(|gvk| by_kind.get(&gvk.group_kind()))
        } else {
            by_namespace.get(&container.key.name)
        };
        container.wave = first_use.map_or(container.wave, |wave| container.wave.min(*wave));
    }
}

/// The kinds that a declared CRD serves. It builds no tree of the schemas, which are most of a CRD.
pub fn served_kinds(crd: &Declaration) -> Vec<Gvk> {
    #[derive(Deserialize)]
    struct Crd {
        spec: Spec,
    }
    #[derive(Deserialize)]
    struct Spec {
        group: String,
        names: Names,
        versions: Vec<Version>,
    }
    #[derive(Deserialize)]
    struct Names {
        kind: String,
    }
    #[derive(Deserialize)]
    struct Version {
        name: String,
        served: bool,
    }
    let Ok(Crd { spec }) = serde_json::from_slice(&crd.body.0) else { return Vec::new() };
    let served = spec.versions.into_iter().filter(|version| version.served);
    served
        .map(|version| Gvk { group: spec.group.clone(), kind: spec.names.kind.clone(), version: version.name })
        .collect()
}
