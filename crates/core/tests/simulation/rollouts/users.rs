//! What users do to a Bundle that has rollouts, and what the cluster does to its Jobs.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;
use trueup_core::bundle::rollout_status::Step as RolloutStep;
use trueup_core::bundle::{Approval, HealthRule, OnFailure, Options, PruneLimit, Revision};
use trueup_core::model::bundle_id::BundleId;

use super::{BROKEN, HOOKS, REFUSED, is_hook};
use crate::object::{Field, Fields, NAMES, NAMESPACE, Name, Object};
use crate::server::{BUNDLES, Bundle, Spec};
use crate::simulation::{Simulation, Step};

/// What the Bundle of one seed uses.
#[derive(Debug, Clone)]
pub struct Guards {
    pub options: Options,
    has_hooks: bool,
}

impl Guards {
    pub fn pick(rng: &mut Rng) -> Self {
        let mut options = Options::default();
        options.rollout.preflight = Some(rng.u32(..3) == 0);
        options.rollout.approval = (rng.u32(..3) == 0).then_some(Approval::Manual);
        options.rollout.prune_limit = (rng.u32(..4) == 0).then_some(PruneLimit::Count(0));
        options.rollout.on_failure = rng.bool().then_some(OnFailure::Rollback);
        let degraded = Some(format!("has(self.data.extra) && self.data.extra == '{BROKEN}'"));
        options.health = vec![HealthRule { kind: "ConfigMap".into(), healthy: "true".into(), degraded }];
        Self { options, has_hooks: rng.u32(..4) > 0 }
    }
}

impl Simulation {
    pub fn use_rollouts(&mut self, name: Name) {
        match self.rng.u32(..10) {
            0..5 => self.publish_revision(name, true),
            5..8 => self.approve(),
            8 => self.sync(),
            _ => self.roll_back(),
        }
    }

    fn bundle(&self) -> Option<Bundle> {
        self.server.bundles().named[0].as_deref().cloned()
    }

    /// Changes or drops an object, and changes every hook.
    pub fn publish_revision(&mut self, name: Name, may_be_bad: bool) {
        let Some(Guards { options, has_hooks }) = self.features.guards.clone() else { return };
        let mut bundle = self.bundle().unwrap_or_else(|| {
            let uid = self.server.next_number().to_string();
            Bundle { id: BundleId { namespace: NAMESPACE.into(), name: BUNDLES[0].into(), uid }, ..Bundle::default() }
        });
        if bundle.deleting || (bundle.generation == 0 && self.server.bundle_history.len() > 1) {
            return;
        }
        let mut declared = bundle.spec.declared.clone();
        declared.retain(|_, fields| fields.get(&Field::Extra).is_none_or(|extra| extra != BROKEN && extra != REFUSED));
        let is_first = bundle.generation == 0;
        for name in if is_first { NAMES.to_vec() } else { vec![name, self.pick(&NAMES)] } {
            if declared.remove(&name).is_none() || self.rng.u32(..3) > 0 {
                let faults = [BROKEN, if options.rollout.has_preflight() { REFUSED } else { BROKEN }];
                let mut fields = self.fields_with((may_be_bad && !is_first && name.0 == 0).then_some(&faults));
                fields.insert(Field::Wave, self.pick(&["0", "0", "1"]).into());
                declared.insert(name, fields);
            }
        }
        for (name, phases) in HOOKS.into_iter().filter(|_| has_hooks) {
            let mut fields = self.fields_with((may_be_bad && name != super::PRE_DELETE).then_some(&[BROKEN; 2]));
            fields.insert(Field::Hook, phases.into());
            fields
                .insert(Field::DeletePolicy, self.pick(&["before-hook-creation", "hook-succeeded,hook-failed"]).into());
            if self.rng.bool() {
                fields.insert(Field::TimeToLive, "0".into());
            }
            declared.insert(name, fields);
        }
        self.note(|| format!("* a revision: {declared:?}"));
        bundle.declare(declared, options, None);
        self.server.put_bundle(bundle, self.now);
    }

    fn fields_with(&mut self, faults: Option<&[&str; 2]>) -> Fields {
        let mut fields = Fields::from([(Field::Revision, self.server.next_number().to_string())]);
        if let Some(faults) = faults.filter(|_| self.rng.u32(..5) == 0) {
            fields.insert(Field::Extra, self.pick(faults).into());
        }
        fields
    }

    /// Approves what the status says is waiting, as `trueup approve` does.
    fn approve(&mut self) {
        let Some(mut bundle) = self.bundle().filter(|it| it.status.observed_generation == it.generation) else {
            return;
        };
        let rollout = bundle.status.rollouts().and_then(|rollouts| rollouts.current.clone());
        let Some(rollout) =
            rollout.filter(|it| it.step == RolloutStep::Approve && it.last_generation == bundle.generation)
        else {
            return;
        };
        self.note(|| format!("* the user approves {}", rollout.id));
        self.rollout_judge.note_approval(&bundle);
        bundle.approved = Some(rollout.id);
        self.server.put_bundle(bundle, self.now);
    }

    fn sync(&mut self) {
        let Some(mut bundle) = self.bundle() else { return };
        self.note(|| "* the user runs `trueup sync`".into());
        bundle.refresh = Some(self.server.next_number().to_string());
        self.server.put_bundle(bundle, self.now);
    }

    /// To the last revision that was Ready.
    fn roll_back(&mut self) {
        let Some(mut bundle) = self.bundle().filter(|bundle| !bundle.deleting) else { return };
        let ready = bundle.status.rollouts().and_then(|rollouts| rollouts.last_ready());
        let Some(number) = ready.filter(|number| *number != bundle.revision()) else { return };
        self.note(|| format!("* the user rolls back to {number}"));
        bundle.restore(number);
        self.server.put_bundle(bundle, self.now);
    }

    /// A refusal is tried again for ever, so the user mends it.
    pub fn end_rollout_faults(&mut self) {
        let is_refused = |fields: &Fields| fields.get(&Field::Extra).is_some_and(|extra| extra == REFUSED);
        if self.bundle().is_some_and(|bundle| bundle.spec.declared.values().any(is_refused)) {
            self.publish_revision(NAMES[0], false);
        }
        if self.rng.u32(..5) == 0 {
            let delay = self.rng.u64(1..3000);
            self.after(delay, Step::DeleteBundle);
        }
    }

    pub fn delete_rolled_out_bundle(&mut self) {
        let Some(mut bundle) = self.bundle() else { return };
        self.note(|| "* the Bundle is deleted".into());
        bundle.mark_deleted();
        self.server.put_bundle(bundle, self.now);
    }

    /// Has a Job that has just been created finish later.
    pub fn start_job(&mut self, name: Name) {
        if let Some(uid) = self.server.get(name).map(|stored| stored.object.uid).filter(|_| is_hook(name)) {
            let longest = self.pick(&[10, 300, 3000]);
            let delay = self.rng.u64(1..longest);
            self.after(delay, Step::FinishJob(name, uid));
        }
    }

    /// One with a time to live is deleted at once.
    pub fn finish_job(&mut self, name: Name, uid: u64) {
        let Some(job) = self.server.get(name).map(|stored| stored.object.clone()) else { return };
        if job.uid != uid || job.terminating {
            return;
        }
        let has_succeeded = job.fields.get(&Field::Extra).is_none_or(|extra| extra != BROKEN);
        self.note(|| format!("* the Job {} finishes; succeeded: {has_succeeded}", name.1));
        self.rollout_judge.note_finished(uid, has_succeeded, self.now);
        let job = Object { has_succeeded: Some(has_succeeded), ..job };
        self.server.put(name, job.clone());
        if job.fields.contains_key(&Field::TimeToLive) {
            self.server.put(name, Object { terminating: true, ..job });
        }
    }
}

impl Bundle {
    pub fn revision(&self) -> u64 {
        self.spec.packed.as_ref().map_or(0, |packed| packed.current.revision)
    }

    fn declare(&mut self, declared: BTreeMap<Name, Fields>, options: Options, restores: Option<u64>) {
        let created_at = jiff::Timestamp::UNIX_EPOCH;
        let revision =
            Revision { revision: 0, secrets: Vec::new(), digest: String::new(), objects: 0, created_at, restores };
        let needed = self.status.rollouts().map(|rollouts| rollouts.needed_revisions()).unwrap_or_default();
        let packed = trueup_core::model::revision::advance(self.spec.packed.as_ref(), revision, &needed);
        let mut earlier = self.spec.earlier.clone();
        earlier.insert(self.revision(), self.spec.clone());
        self.spec = Rc::new(Spec { packed: Some(packed), earlier, ..Spec::new(declared, options) });
        self.generation += 1;
    }

    pub fn restore(&mut self, number: u64) {
        self.declare(self.spec.earlier[&number].declared.clone(), self.spec.options.clone(), Some(number));
    }
}
