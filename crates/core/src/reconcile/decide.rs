//! Decides what a declared object needs.

use jiff::Timestamp;

use super::Capacity;
use super::context::Context;
use super::entry::{Entry, Evaluation, Intent, Next, Seen};
use super::ledger::{Gate, Ledger, Report};
use super::vitals::assess;
use crate::bundle::SyncReason::{self, *};
use crate::bundle::{JobRecord, ManualAdditions};
use crate::diff::{self, Path};
use crate::model::declaration::Declaration;
use crate::model::kind::Kind;
use crate::model::live::Live;
use crate::model::tracking;
use crate::plan::apply::Plan;
use crate::protocol::message::KindState;
use crate::text::some_of;

pub(super) enum Decision {
    /// The watcher has not said enough yet.
    Unknown,
    Rest(SyncReason, String),
    Await(Gate),
    Send(Intent),
    Drop,
}

/// One look at one entry.
pub(super) struct Look<'a> {
    pub context: &'a Context,
    pub ledger: &'a Ledger,
    pub now: Timestamp,
    pub report: Report,
    pub wake: Option<Timestamp>,
    pub job: Option<JobRecord>,
}

impl Look<'_> {
    pub fn wake_at(&mut self, time: Option<Timestamp>) {
        self.wake = self.wake.into_iter().chain(time).min();
    }

    pub fn first_closed(&self, gates: impl IntoIterator<Item = Gate>) -> Option<Gate> {
        gates.into_iter().find(|gate| !self.ledger.is_open(*gate, self.context))
    }

    /// What a new or changed declaration still waits for.
    fn closed_gate(&self) -> Option<Gate> {
        let stage = self.report.stage;
        let containers = stage.contained.then_some(Gate::Containers(stage.wave));
        self.first_closed([Gate::Dependencies, Gate::Wave(stage.wave)].into_iter().chain(containers))
    }

    /// What to say of an object that is held, if it is.
    pub fn hold(&mut self, entry: &Entry) -> Option<String> {
        let until = self.context.options().held_until(&entry.key, self.now)?;
        self.wake_at(Some(until));
        Some(format!("it is held until {until}; remove it from `holds` to end that sooner"))
    }
}

pub(super) const SUSPENDED: &str = "the Bundle is suspended; `trueup resume` lifts that";

impl Entry {
    pub fn evaluate(
        &mut self,
        context: &Context,
        ledger: &Ledger,
        job: Option<JobRecord>,
        now: Timestamp,
        room: &mut Capacity,
    ) -> Evaluation {
        let mut look = Look { context, ledger, now, report: self.unchecked(), wake: None, job };
        if self.pending.is_some() {
            return self.in_flight(look);
        }
        let parsed = self.parsed.take();
        let live = match &self.seen {
            Seen::Present(_) if let Some(live) = parsed => Ok(Some(*live)),
            Seen::Present(snapshot) => Live::parse(&snapshot.object()).map(Some).map_err(|error| error.to_string()),
            Seen::Unreadable(why) => Err(why.clone()),
            _ => Ok(None),
        };
        let Some(declaration) = self.declaration.clone() else {
            let live = live.unwrap_or_default();
            let decision = self.decide_undeclared(&mut look, live.as_ref());
            return self.act(decision, look, (context.any_version(&self.key), None, live.as_ref()), room);
        };
        let kind = match (&declaration.flaw, context.kind(&declaration.gvk())) {
            (Some(flaw), _) => Err(Decision::Rest(Invalid, flaw.clone())),
            (_, KindState::Listed(kind)) if self.is_observed(&declaration, &live) => Ok(kind),
            (_, KindState::Failing(why)) => {
                Err(Decision::Rest(Progressing, format!("its kind cannot be watched, and is being retried: {why}")))
            }
            (_, KindState::Unknown) => Err(self.without_kind(&mut look, &declaration)),
            _ => Err(Decision::Unknown),
        };
        let (kind, live) = match (kind, live) {
            (Ok(kind), Ok(live)) => (kind, live),
            (Ok(kind), Err(why)) => {
                let decision =
                    self.disclose(Invalid, format!("it cannot be read ({why}); correct or delete it by hand"));
                return self.act(decision, look, (Some(kind), None, None), room);
            }
            (Err(decision), _) => return self.act(decision, look, (None, None, None), room),
        };
        match Plan::new(&declaration, &context.bundle, context.options(), kind.crd.as_deref(), live.as_ref()) {
            Ok(plan) => {
                let decision = self.decide(&mut look, &declaration, kind, &plan, live.as_ref());
                self.act(decision, look, (Some(kind), Some(&plan), live.as_ref()), room)
            }
            Err(error) => {
                self.act(Decision::Rest(Invalid, format!("it cannot be read: {error}")), look, (None, None, None), room)
            }
        }
    }

    /// Whether the object has been seen, and in the version in which it is declared.
    fn is_observed(&self, declaration: &Declaration, live: &Result<Option<Live>, String>) -> bool {
        let other_version =
            matches!(live, Ok(Some(live)) if live.object["apiVersion"] != declaration.gvk().api_version());
        self.seen != Seen::Unknown && !other_version
    }

    fn without_kind(&self, look: &mut Look, declaration: &Declaration) -> Decision {
        // The Bundle may be about to install the CRD itself.
        match look.closed_gate() {
            Some(gate) if look.context.options().writes() => Decision::Await(gate),
            _ => {
                let gvk = declaration.gvk();
                Decision::Rest(
                    KindUnknown,
                    format!("the cluster does not serve {gvk}; install its CRD, or correct the apiVersion and kind"),
                )
            }
        }
    }

    /// Rests with a reason that tells something about the object, once the Bundle's account may know it.
    fn disclose(&self, reason: SyncReason, message: String) -> Decision {
        if self.verified { Decision::Rest(reason, message) } else { Decision::Send(Intent::Verify) }
    }

    fn decide(
        &mut self,
        look: &mut Look,
        declaration: &Declaration,
        kind: &Kind,
        plan: &Plan,
        live: Option<&Live>,
    ) -> Decision {
        let context = look.context;
        let tracking = live.and_then(|live| live.tracked_by(&context.bundle.uid));
        let is_current = tracking.is_some_and(|tracking| tracking.digest == declaration.digest);
        // Only a write as the Bundle's account can have put the tracking there.
        self.verified |= tracking.is_some() && self.trouble.as_ref().is_none_or(|trouble| trouble.reason != Forbidden);
        self.owner.take_if(|_| tracking.is_some());
        self.review_settlement(plan, live, is_current, look.now);
        let in_force = is_current
            || (tracking.is_none() && self.settlement.as_ref().is_some_and(|settlement| settlement.in_force));
        let is_refused = self.trouble.as_ref().is_some_and(|trouble| matches!(trouble.reason, Invalid | Immutable));
        look.report.applied =
            in_force && self.owner.is_none() && self.next.is_none() && !self.awaits_apply && !is_refused;
        if self.verified {
            look.report.health = Some(assess(context, kind, live));
            look.report.yielded = plan.yielded.clone();
        }

        if let Some(health) = self.expired_job(look, declaration, kind, live) {
            (look.report.health, look.report.applied) = (Some(health), true);
            return Decision::Rest(if context.options().suspend { Suspended } else { InSync }, String::new());
        }
        if context.options().suspend {
            return Decision::Rest(Suspended, SUSPENDED.into());
        }
        let hold = look.hold(self);
        let writes = context.options().writes() && hold.is_none();
        if writes
            && !in_force
            && !self.passed_gates
            && let Some(gate) = look.closed_gate()
        {
            return Decision::Await(gate);
        }
        if let Some(owner) = &self.owner {
            return self.disclose(
                OwnedElsewhere,
                format!("the Bundle {owner} has it; drop it there to hand it over, or drop it here"),
            );
        }
        if let Some(live) = live.filter(|live| live.is_terminating() || self.deleted.as_deref() == Some(live.uid())) {
            look.report.applied = false;
            return self.await_deletion(live, "and will be created again once it is gone");
        }
        if !writes {
            return self.report_drift(look, plan, live, hold);
        }
        if !in_force && let Some(gate) = look.first_closed([Gate::Prepared]) {
            return Decision::Await(gate);
        }
        match (live, self.follow_up(live)) {
            (_, Some(intent)) => Decision::Send(intent),
            (Some(_), None) if in_force && self.awaits_apply => Decision::Send(Intent::Apply(None)),
            (Some(live), None) if in_force => self.defend(look, plan, live),
            (live, None) => self.introduce(look, plan, live),
        }
    }

    /// Drops a settled form that no longer holds.
    fn review_settlement(&mut self, plan: &Plan, live: Option<&Live>, is_current: bool, now: Timestamp) {
        let Some(settlement) = &mut self.settlement else { return };
        settlement.in_force |= is_current;
        if settlement.uid != live.map_or("", Live::uid) {
            (self.settlement, self.retiring) = (None, None);
        } else if !settlement.exempt.iter().all(|path| plan.exempt.contains(path))
            || settlement.expires.is_some_and(|expires| expires <= now)
        {
            self.unsettle();
        }
    }

    pub(super) fn await_deletion(&self, live: &Live, then: &str) -> Decision {
        let finalizers: Vec<_> = crate::kubernetes::object::items(&live.object["metadata"]["finalizers"])
            .iter()
            .map(crate::kubernetes::object::text)
            .collect();
        match (live.is_terminating(), finalizers.is_empty()) {
            (false, _) => Decision::Unknown,
            (true, true) => self.disclose(Waiting, format!("it is terminating, {then}")),
            (true, false) => self.disclose(
                Waiting,
                format!("it is terminating, {then}; it waits for the finalizers {}", some_of(&finalizers)),
            ),
        }
    }

    fn follow_up(&mut self, live: Option<&Live>) -> Option<Intent> {
        let live = live?;
        match self.next.as_deref()?.clone() {
            Next::Apply(drift) => Some(Intent::Apply(drift)),
            Next::Validate(refusal) => Some(Intent::Validate(refusal)),
            Next::Clear(clearing) if clearing.resource_version == live.resource_version() => {
                Some(Intent::Clear(clearing))
            }
            Next::Recreate(uid) if uid == live.uid() => Some(Intent::Delete),
            Next::Clear(_) | Next::Recreate(_) => self.next.take().and(None),
        }
    }

    /// Brings a declaration into force: on a missing object, on one of somebody else's, or over an older one.
    fn introduce(&mut self, look: &mut Look, plan: &Plan, live: Option<&Live>) -> Decision {
        let whole = [Path::default()];
        let drift = self.passed_gates.then(|| vec![(Path::default(), None)]);
        look.wake_at(self.fights.review(&whole, look.now));
        if let Some(contest) = self.fights.contest().filter(|_| self.fights.spared(look.now).contains(&whole[0])) {
            return Decision::Rest(Contested, contest);
        }
        let Some(live) = live else { return Decision::Send(Intent::Apply(drift)) };
        if !plan.is_tracked && self.retiring.is_none() {
            return Decision::Send(if live.owners.include_trueup() { Intent::Disown } else { Intent::Apply(drift) });
        }
        let rewrite = plan.rewrite(live, self.retiring.as_deref());
        Decision::Send(if rewrite.needs_patch { Intent::Rewrite(rewrite.target) } else { Intent::Apply(drift) })
    }

    /// Keeps a declaration that is in force.
    fn defend(&mut self, look: &mut Look, plan: &Plan, live: &Live) -> Decision {
        self.passed_gates = true;
        let Some((settlement, settled)) =
            self.settlement.as_ref().and_then(|found| Some((found, found.settled.expand()?)))
        else {
            return Decision::Send(Intent::Settle);
        };
        look.wake_at(settlement.expires);
        let spared = self.fights.spared(look.now);
        let diff::Enforced { mut target, mut drifted } =
            diff::enforce(&settled, &live.object, &live.owners, &plan.mask(), &spared);
        // Without its tracking and its ownership, the object could be neither pruned nor rid of a retired field.
        let is_disowned =
            (settlement.owned && !live.owners.include_trueup()) || (!plan.is_tracked && settlement.dropped.is_none());
        if is_disowned && !drifted.contains(&bookkeeping()) {
            drifted.push(bookkeeping());
        }
        look.wake_at(self.fights.review(&drifted, look.now));
        let (waiting, due): (Vec<_>, Vec<_>) = drifted.into_iter().partition(|path| spared.contains(path));
        look.report.drifted = waiting;
        if due.contains(&bookkeeping()) && is_disowned {
            return Decision::Send(Intent::Apply(Some(live.blame(due))));
        }
        if !due.is_empty() {
            plan.follow_twins(&live.object, &mut target);
            return Decision::Send(Intent::Repair(target, live.blame(due)));
        }

        let added = diff::additions(&settled, &live.object, &live.owners, &plan.mask());
        look.report.added = diff::notable(added.clone(), &live.object);
        if look.context.options().manual_additions == ManualAdditions::Remove {
            let mut additions = self.tidying.removable(&added, &live.object);
            look.wake_at(
                self.fights.review(&additions.iter().map(|(path, _)| path.clone()).collect::<Vec<_>>(), look.now),
            );
            additions.retain(|(path, _)| !spared.contains(path));
            if !additions.is_empty() {
                return Decision::Send(Intent::Tidy { additions, dry_run: !self.tidying.rehearsed });
            }
            self.tidying.rehearsed = true;
        }
        match (&settlement.dropped, self.fights.contest()) {
            (Some(dropped), _) => Decision::Rest(FieldsDropped, dropped.clone()),
            (None, Some(contest)) => Decision::Rest(Contested, contest),
            (None, None) => Decision::Rest(InSync, String::new()),
        }
    }

    /// Says what would be written, for an object that is held or only observed.
    fn report_drift(&mut self, look: &mut Look, plan: &Plan, live: Option<&Live>, hold: Option<String>) -> Decision {
        if let Some(intent @ Intent::Validate(_)) = self.follow_up(live) {
            return Decision::Send(intent);
        }
        let Some((settled, settlement)) =
            self.settlement.as_mut().and_then(|found| Some((found.settled.expand()?, found)))
        else {
            return Decision::Send(Intent::Settle);
        };
        look.wake_at(settlement.expires);
        let mut drifted = vec![Path::default()];
        if let Some(live) = live {
            drifted = diff::enforce(&settled, &live.object, &live.owners, &plan.mask(), &[]).drifted;
            drifted.retain(|path| *path != bookkeeping());
            // No write shows whether the server would really undo this drift, so a dry run has to.
            if !drifted.is_empty() && *settlement.confirmed.get_or_insert_with(|| drifted.clone()) != drifted {
                self.unsettle();
                return Decision::Send(Intent::Settle);
            }
            settlement.confirmed = Some(drifted.clone());
            if !settlement.in_force {
                drifted.extend(plan.rewrite(live, self.retiring.as_deref()).retired);
            }
            let added = diff::additions(&settled, &live.object, &live.owners, &plan.mask());
            look.report.added = diff::notable(added, &live.object);
        }
        let difference =
            if live.is_some() { format!("it differs at {}", some_of(&drifted)) } else { "it does not exist".into() };
        let decision = match (&settlement.dropped, hold) {
            (Some(dropped), _) => Decision::Rest(FieldsDropped, dropped.clone()),
            (None, Some(hold)) => Decision::Rest(Held, hold),
            (None, None) if drifted.is_empty() => Decision::Rest(InSync, String::new()),
            (None, None) => Decision::Rest(Drifted, format!("{difference}; set `mode: Enforce` to repair that")),
        };
        look.report.drifted = drifted;
        decision
    }
}

fn bookkeeping() -> Path {
    Path::of(["metadata", "annotations", tracking::ANNOTATION])
}
