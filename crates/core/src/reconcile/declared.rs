//! What the declarations of a Bundle say about one another.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use crate::kubernetes::kinds::{CRD_GROUP, CRD_KIND};
use crate::kubernetes::object::{GroupKind, Gvk, ObjectKey};
use crate::model::declaration::{Declaration, served_kinds};
use crate::plan::order;
use crate::plan::scalers::Scalers;

#[derive(Default)]
pub(super) struct Declared {
    pub kinds: BTreeSet<GroupKind>,
    pub scalers: Scalers,
    /// The declared CRDs, by each kind that they serve.
    pub crds: HashMap<Gvk, Arc<ObjectKey>>,
    /// Empty while a part of the declaration cannot be read, since what an option names may be there.
    pub warnings: Vec<String>,
}

/// What a Bundle that is being deleted declared at the end.
#[derive(Default)]
pub(super) struct LastDeclared {
    pub declarations: HashMap<ObjectKey, Declaration>,
    /// The roles from which the Bundle's own ServiceAccount has its permissions.
    pub own_roles: HashSet<ObjectKey>,
}

impl Declared {
    pub fn of(declarations: &[Declaration]) -> Self {
        let mut declared = Self { scalers: Scalers::of(declarations), ..Self::default() };
        for declaration in declarations {
            let key = &declaration.key;
            declared.kinds.insert(key.group_kind());
            if key.group == CRD_GROUP && key.kind == CRD_KIND {
                let crd = Arc::new(key.clone());
                declared.crds.extend(served_kinds(declaration).into_iter().map(|gvk| (gvk, crd.clone())));
            }
        }
        declared
    }
}

impl LastDeclared {
    pub fn of(declarations: &[Declaration], namespace: &str, service_account: &str) -> Self {
        Self {
            declarations: declarations
                .iter()
                .map(|declaration| (declaration.key.clone(), declaration.clone()))
                .collect(),
            own_roles: order::bound_roles(declarations, namespace, service_account),
        }
    }
}
