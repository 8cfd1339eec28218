//! Decides what becomes of an object that the Bundle tracks and does not declare.
//!
//! With a recreation, this is the only place from which a delete can come.

use super::decide::{Decision, Look, SUSPENDED};
use super::entry::{Entry, Intent, Seen};
use super::ledger::{Gate, Stage};
use crate::bundle::PRUNE;
use crate::bundle::SyncReason::*;
use crate::kubernetes::kinds;
use crate::kubernetes::object::{ObjectKey, is_older, text};
use crate::model::declaration::{is_deletable, wave_of};
use crate::model::live::Live;

impl Entry {
    pub(super) fn decide_undeclared(&mut self, look: &mut Look, live: Option<&Live>) -> Decision {
        let context = look.context;
        let (options, deleting) = (context.options(), context.desired.deleting);
        if self.was_protected && self.seen == Seen::Unknown && !context.is_surveyed(&self.key.group_kind()) {
            look.report.done = true;
            return Decision::Rest(InSync, "it is no longer declared, and is kept".into());
        }
        let Some(live) = live.filter(|live| live.tracked_by(&context.bundle.uid).is_some()) else {
            return Decision::Drop;
        };
        self.verified = true;
        look.report.stage = Stage::new(&self.key, wave_of(&live.object).unwrap_or_default());

        let orphaning = context.is_orphaning();
        // What a Bundle stopped declaring while it did not prune is not deleted along with it either.
        let spared = !options.prune && context.last_wish(&self.key).is_none();
        let protected = self.is_protected(live) || context.last_wish(&self.key) == Some(false);
        if deleting && (!options.writes() || self.gives_up(look, orphaning || protected || spared)) {
            look.report.done = true;
            return Decision::Rest(InSync, "it is left as an orphan".into());
        }
        if live.is_terminating() || self.deleted.as_deref() == Some(live.uid()) {
            (look.report.doomed, look.report.done) = (true, true);
            return self.await_deletion(live, "since it is no longer declared");
        }
        if options.suspend {
            return Decision::Rest(Suspended, SUSPENDED.into());
        }
        if let Some(hold) = look.hold(self) {
            look.report.done = context.must_go();
            return Decision::Rest(Held, hold);
        }
        if !deleting && let Some(gate) = look.first_closed([Gate::Readable]) {
            return Decision::Await(gate);
        }
        if !options.writes() {
            return match spared || protected {
                true => Decision::Rest(InSync, "it is no longer declared, and is kept".into()),
                false => Decision::Rest(Drifted, "it is no longer declared; set `mode: Enforce` to prune it".into()),
            };
        }
        if orphaning {
            return Decision::Send(Intent::Disown);
        }
        if let Some(claimant) = self.claimants.first() {
            let is_verified = self.heir.as_deref() == Some(claimant);
            return Decision::Send(if is_verified {
                Intent::HandOver(claimant.clone())
            } else {
                Intent::VerifyClaim(claimant.clone())
            });
        }
        if spared && !deleting {
            return Decision::Rest(InSync, "it is no longer declared, and is kept since `prune` is false".into());
        }
        look.report.doomed = !(protected || spared);
        if !deleting && let Some(gate) = look.first_closed([Gate::Dependencies, Gate::Applied]) {
            return Decision::Await(gate);
        }
        if protected || spared {
            return Decision::Send(Intent::Disown);
        }
        if let Some(inhabitant) = self.declared_inside(look, live) {
            look.report.doomed = false;
            return Decision::Rest(
                Waiting,
                format!(
                    "it is no longer declared, but deleting it would delete {inhabitant}; drop that too, or declare it again"
                ),
            );
        }
        match look.first_closed([Gate::Turn(look.report.stage)]).filter(|_| !context.must_go()) {
            Some(gate) => Decision::Await(gate),
            // The watcher tells who else declares an object only once it has seen that this Bundle tracks it.
            None if is_older(&self.watched, live.resource_version()) => Decision::Unknown,
            None => Decision::Send(Intent::Delete),
        }
    }

    /// Anyone may protect an object, but only its declaration can lift the protection of its kind.
    fn is_protected(&self, live: &Live) -> bool {
        let lifted_by_hand = kinds::traits(&self.key).precious && live.owners.only_others_wrote_annotation(PRUNE);
        self.was_protected || !is_deletable(&self.key, &live.object) || lifted_by_hand
    }

    /// Whether a Bundle that is being deleted stops trying. It never stops trying to delete unless it must go.
    fn gives_up(&self, look: &Look, is_kept: bool) -> bool {
        self.trouble.as_ref().is_some_and(|trouble| {
            let is_refused = matches!(trouble.reason, Forbidden | Invalid);
            (is_kept && is_refused) || (look.context.must_go() && (is_refused || self.backoff.failures() > 3))
        })
    }

    /// What is still declared and would go with this Namespace or CRD.
    fn declared_inside(&self, look: &Look, live: &Live) -> Option<String> {
        if !kinds::traits(&self.key).container {
            return None;
        }
        let spec = &live.object["spec"];
        let contains = |key: &ObjectKey| match self.key.kind.as_str() {
            kinds::CRD_KIND => key.group == text(&spec["group"]) && key.kind == text(&spec["names"]["kind"]),
            _ => key.namespace == self.key.name,
        };
        let bundle = &look.context.bundle;
        let itself = crate::kubernetes::object::Gvk::new(crate::bundle::API_VERSION, crate::bundle::KIND)
            .key(&bundle.namespace, &bundle.name);
        let itself = (!look.context.desired.deleting && contains(&itself)).then(|| itself.to_string());
        look.ledger.find_declared(contains).map(ToString::to_string).or(itself)
    }
}
