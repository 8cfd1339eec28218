//! Makes the settled form, against which drift is measured, and the target of a repair.
//!
//! Asking the server again must never change an object. So while the declaration is the same, a field that trueup
//! still owns settles as its live value, and only the others as the server answers today.

use serde_json::Value;

use super::{Plan, Scaling};
use crate::diff::{self, FieldSet, Mask, Path, Rewriting, Settled};
use crate::kubernetes::kinds;
use crate::model::live::Live;

impl Plan<'_> {
    /// Settles by the reply to an apply of [`Plan::body`]. Returns the declared fields that the server drops, too.
    pub fn settle(&self, reply: &Live) -> (Settled, Vec<Path>) {
        let body = self.declared_with_exempt();
        let settled = Settled::new(&body, &reply.object, &reply.owners);
        (settled, diff::dropped(&body, &reply.object, &reply.owners))
    }

    /// The reply to a dry run, without what admission would change today in the fields that trueup owns.
    pub fn as_stored(&self, mut reply: Live) -> Live {
        self.keep_owned(&mut reply.object, Rewriting::Object);
        reply
    }

    /// Settles without the server, which has refused the dry run. What others have changed settles as it is declared.
    pub fn settle_unasked(&self, live: &Live) -> Settled {
        let body = self.declared_with_exempt();
        let known = live.owners.all();
        let literal = Settled::assumed(&body, &live.object, &known);
        let mut stored = diff::enforce(&literal, &live.object, &live.owners, &Mask::default(), &[]).target;
        self.keep_owned(&mut stored, Rewriting::Object);
        Settled::observed(&body, &stored, &known)
    }

    /// Settles by the object alone, if each declared field is as it is declared or as the server stored it for trueup.
    pub fn settle_unchanged(&self, live: &Live) -> Option<Settled> {
        if !live.owners.include_trueup() || self.explain_pruned().is_some() {
            return None;
        }
        let settled = self.settle_unasked(live);
        diff::enforce(&settled, &live.object, &live.owners, &self.mask(), &[]).drifted.is_empty().then_some(settled)
    }

    /// Settles anew at `paths` by the reply to a repair, and keeps the rest of `settled`.
    pub fn settle_repaired(&self, settled: &Settled, reply: &Live, paths: &[Path]) -> Settled {
        let stored = diff::enforce(settled, &reply.object, &reply.owners, &self.mask(), paths).target;
        Settled::observed(&self.declared_with_exempt(), &stored, &structure(settled, reply))
    }

    /// Turns a target with the settled values at `paths` into one with the declared values, for admission to work on.
    pub fn repair_target(&self, settled: &Settled, live: &Live, mut target: Value, paths: &[Path]) -> Value {
        let is_as_declared =
            |path: &Path| path.get(&target).is_none_or(|value| path.get(&self.declared) == Some(value));
        if !paths.iter().all(is_as_declared) {
            let literal = Settled::assumed(&self.declared_with_exempt(), &target, &structure(settled, live));
            target = diff::enforce_within(&literal, &target, &live.owners, &self.mask(), paths);
        }
        self.follow_twins(&live.object, &mut target);
        target
    }

    pub(super) fn keep_owned(&self, value: &mut Value, rewriting: Rewriting) {
        if self.is_current
            && let Some(live) = self.live
        {
            let mut except = self.lifted();
            // A field that was dropped has been reported as such, and is to arrive once the server keeps it.
            except.extend(diff::dropped(&self.declared, &live.object, &live.owners).into_iter().take(diff::Found::FEW));
            // An apply of `stringData` changes `data` and takes no ownership of it.
            let has_string_data = live.owners.iter().any(|owner| !owner.fields.field("stringData").is_empty());
            if has_string_data && kinds::is_secret(&self.declaration.key) {
                except.push(Path::of(["data"]));
            }
            diff::keep_owned(value, &live.object, &live.owners, &Mask::new(&except), rewriting);
        }
    }

    /// The fields in which trueup may own a value that it has only carried, and that are no longer exempt.
    pub(super) fn lifted(&self) -> Vec<Path> {
        let mut paths = self.history.once_exempt.clone();
        paths.extend(self.tracking.iter().flat_map(|tracking| &tracking.carried).map(|path| Path::parse(path)));
        paths.retain(|path| !self.exempt.contains(path));
        if self.history.scaling == Scaling::ScalerGone {
            paths.extend(self.replicas_path());
        }
        paths
    }
}

/// What is known of the lists and maps of an object.
fn structure(settled: &Settled, live: &Live) -> FieldSet {
    let mut known = settled.fields();
    known.add(&live.owners.all());
    known
}
