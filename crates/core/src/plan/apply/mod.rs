//! What one declared object should become, given what it is.

mod concessions;
mod ignored_changes;
mod settle;
mod stamp;
mod yields;

use serde_json::Value;

pub use self::concessions::Concessions;
use crate::bundle::Options;
use crate::crd::Version;
use crate::diff::{self, FieldSet, Mask, Path, Rewriting, Settled};
use crate::kubernetes::kinds::{self, POD_SPECS, STRING_MAPS, TWINS};
use crate::kubernetes::object::{as_map, is_zero, map_at};
use crate::model::bundle_id::BundleId;
use crate::model::declaration::Declaration;
use crate::model::live::Live;
use crate::model::tracking::{self, Tracking};
use crate::protocol::message::NO_VERSION;

/// A declaration beside the live object, if there is one.
pub struct Plan<'a> {
    declaration: Declaration,
    live: Option<&'a Live>,
    crd: Option<&'a Version>,
    /// The object's tracking, if that is this Bundle's.
    tracking: Option<&'a Tracking>,
    history: History,
    /// Those of the yielded fields that are declared empty.
    filled_in: Vec<Path>,
    /// With namespace and tracking, and with no live value in it.
    pub declared: Value,
    /// The ignored and the yielded fields, undeclared replicas, and owner references that have been set.
    pub exempt: Vec<Path>,
    pub yielded: Vec<Path>,
    /// Whether the object carries this Bundle's tracking.
    pub is_tracked: bool,
    /// Whether that tracking names this very declaration.
    pub is_current: bool,
}

/// What bears on a plan besides the declaration, the options and the object.
#[derive(Debug, Clone, Default)]
pub struct History {
    /// The Bundle's generation.
    pub generation: i64,
    pub scaling: Scaling,
    /// The declaration that was in force before this one, where that is still known.
    pub previous: Option<Declaration>,
    pub concessions: Concessions,
    /// Fields that were exempt, and so may hold values that trueup has carried.
    pub once_exempt: Vec<Path>,
    /// Whether a workload is known to be healthy, and so to have no old pods.
    pub is_healthy: bool,
    /// What the pods of a workload that is being recreated use.
    pub used_by_orphaned_pods: Option<Vec<String>>,
    /// Whether the object is degraded, and its status will not show whether it has seen a change.
    pub is_failure_stale: bool,
    /// The run that the object is made for, if it is a hook.
    pub hook: Option<String>,
    /// Whether the values of Secrets are sealed, as they are in the differ.
    pub is_sealed: bool,
}

/// Whether the Bundle declares a scaler for the object.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Scaling {
    #[default]
    NoScaler,
    Scaler,
    /// It did, and the declared number of replicas has not been put back yet.
    ScalerGone,
}

/// A whole new state for a live object.
pub struct Rewrite {
    pub target: Value,
    /// The declaration by which to tell what in the target is undeclared.
    pub declared: Settled,
    pub retired: Vec<Path>,
    /// What has left the declaration too, and stays because a controller applies it.
    pub kept_by_others: Vec<Path>,
    /// Whether an apply would fall short of the target.
    pub needs_patch: bool,
}

impl<'a> Plan<'a> {
    pub fn new(
        declaration: &Declaration,
        bundle: &BundleId,
        options: &Options,
        crd: Option<&'a Version>,
        live: Option<&'a Live>,
        history: History,
    ) -> serde_json::Result<Self> {
        let mut declared = parse(declaration, crd)?;
        if !declaration.key.namespace.is_empty() {
            map_at(&mut declared, &["metadata"]).insert("namespace".into(), declaration.key.namespace.as_str().into());
        }
        let tracking = live.and_then(|live| live.tracked_by(&bundle.uid));
        let mut plan = Self {
            declaration: declaration.clone(),
            live,
            crd,
            tracking,
            history,
            filled_in: Vec::new(),
            declared,
            exempt: yields::ignored(options, &declaration.key),
            yielded: Vec::new(),
            is_tracked: tracking.is_some(),
            is_current: tracking.is_some_and(|tracking| tracking.digest == declaration.digest),
        };
        let mut new_tracking = plan.new_tracking(bundle);
        if let Some(live) = live {
            plan.find_yields(live, &new_tracking);
        }
        plan.stamp(&mut new_tracking);
        Ok(plan)
    }

    pub(crate) fn mask(&self) -> Mask<'_> {
        Mask::new(&self.exempt)
    }

    /// The fields whose exemption may end while the declaration stays the same, and no edit shows that.
    pub fn liftable(&self) -> Vec<Path> {
        self.exempt.iter().filter(|path| !self.filled_in.contains(path)).cloned().collect()
    }

    /// What to apply. While the declaration is the same, that changes no field that trueup still owns.
    pub fn body(&self) -> Value {
        let mut body = self.declared_with_exempt();
        self.keep_owned(&mut body, Rewriting::Request);
        body
    }

    /// The declaration, with the live values of the exempt fields.
    fn declared_with_exempt(&self) -> Value {
        let Some(live) = self.live else { return self.declared.clone() };
        let carried = [&self.exempt[..], &self.history.concessions.carried].concat();
        let mut body = diff::carry(self.declared.clone(), &live.object, &live.owners, &Mask::new(&carried));
        // No `ignore` rule reaches the fields by which trueup finds the object.
        for field in ["apiVersion", "kind"] {
            as_map(&mut body).insert(field.into(), self.declared[field].clone());
        }
        for field in ["name", "namespace"].into_iter().filter(|field| !self.declared["metadata"][field].is_null()) {
            map_at(&mut body, &["metadata"]).insert(field.into(), self.declared["metadata"][field].clone());
        }
        if let Some(tracking) = self.declared["metadata"]["annotations"].get(tracking::ANNOTATION) {
            map_at(&mut body, &["metadata", "annotations"]).insert(tracking::ANNOTATION.into(), tracking.clone());
        }
        body
    }

    /// A body that the server accepts only for the very object that was seen, or only if there still is none.
    pub fn guarded(&self, mut body: Value) -> Value {
        let metadata = map_at(&mut body, &["metadata"]);
        metadata.insert("resourceVersion".into(), self.live.map_or(NO_VERSION, Live::resource_version).into());
        if let Some(live) = self.live {
            metadata.insert("uid".into(), live.uid().into());
        }
        body
    }

    /// The live object with the declaration merged in, and without what has left the declaration.
    ///
    /// `before` has the fields of the last declaration that was in force, if known. Adoption removes nothing.
    pub fn rewrite(&self, live: &Live, before: Option<&FieldSet>) -> Rewrite {
        let mut known = live.owners.all();
        if let Some(before) = before {
            known.to_mut().add(before);
        }
        let declared = Settled::assumed(&self.body(), &live.object, &known);
        let mut target = diff::enforce(&declared, &live.object, &live.owners, &Mask::default(), &[]).target;
        let kept = [&self.exempt[..], &self.history.concessions.given_up].concat();
        let retired = match (self.is_tracked, before) {
            (false, None) => Default::default(),
            _ => diff::retire(
                &mut target,
                &declared,
                before.unwrap_or(&FieldSet::default()),
                &live.owners,
                &Mask::new(&kept),
            ),
        };
        let changes_twin = self.follow_twins(&live.object, &mut target);
        let needs_patch = changes_twin || retired.outlasts_apply;
        Rewrite { target, declared, retired: retired.found.paths, kept_by_others: retired.kept.paths, needs_patch }
    }

    /// The field behind the kind's `scale` subresource.
    fn replicas_path(&self) -> Option<Path> {
        match self.crd {
            Some(crd) => crd.replicas.as_deref().map(Path::parse),
            None => kinds::traits(&self.declaration.key).scalable.then(|| Path::parse("/spec/replicas")),
        }
    }

    /// Names the declared fields that the kind's CRD prunes, with the fix.
    pub fn explain_pruned(&self) -> Option<String> {
        let crd = self.crd?;
        let pruned = crd.schema.pruned(&self.declared);
        (!pruned.is_empty()).then(|| crd.explain_pruned(&pruned))
    }

    /// Where `target` changes one of two names for a field, changes the other too, and says whether it did.
    pub(crate) fn follow_twins(&self, live: &Value, target: &mut Value) -> bool {
        let mut followed = false;
        if self.crd.is_some() {
            return false;
        }
        for pod in POD_SPECS {
            let (Some(before), Some(Value::Object(after))) = (live.pointer(pod), target.pointer_mut(pod)) else {
                continue;
            };
            let declared = |name: &str| self.declared.pointer(pod).is_some_and(|pod| !is_zero(&pod[name]));
            for [changed, twin] in [TWINS, [TWINS[1], TWINS[0]]] {
                let value = after.get(changed).filter(|value| !is_zero(value)).cloned();
                if value.as_ref() != before.get(changed)
                    && after.get(twin).is_some_and(|stale| *stale == before[changed])
                    && !declared(twin)
                {
                    after.remove(twin);
                    followed = true;
                }
            }
        }
        followed
    }
}

fn parse(declaration: &Declaration, crd: Option<&Version>) -> serde_json::Result<Value> {
    let mut declared = declaration.body.parse()?;
    match crd {
        Some(crd) => crd.schema.remove_refused_nulls(&mut declared),
        None => remove_nulls(&mut declared, false),
    }
    Ok(declared)
}

/// In a built-in kind a null says nothing, and applying one would take the field from whoever set it.
fn remove_nulls(value: &mut Value, is_string_map: bool) {
    match value {
        Value::Object(fields) => fields.retain(|name, value| {
            if value.is_null() && is_string_map {
                *value = "".into();
            }
            remove_nulls(value, STRING_MAPS.contains(&name.as_str()));
            !value.is_null()
        }),
        Value::Array(items) => {
            for item in items {
                remove_nulls(item, false);
            }
        }
        _ => {}
    }
}
