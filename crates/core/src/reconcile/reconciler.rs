//! Hands each input to the objects that it concerns, and evaluates those that are due.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::agenda::Agenda;
use super::bundle_state::{BundleState, KindChange, SpecChange};
use super::dispatch::{Capacity, CommandTarget, Dispatch, Effort, Event};
use super::event_recorder::EventRecorder;
use super::inquiries::Inquiries;
use super::object::{self, DecisionInput, Next, ObjectState, Transition};
use super::rollout::{RolloutDriver, View};
use super::stats::Stats;
use super::status::conditions::object_status;
use super::status::gate::Gate;
use super::status::index::StatusIndex;
use super::status::report::Report;
use super::status::writer::StatusWriter;
use super::{Key, Objects};
use crate::events::Record;
use crate::kubernetes::object::{Gvk, ObjectKey};
use crate::model::bundle_id::BundleId;
use crate::plan::order::Stage;
use crate::protocol::message::{Action, BundleMeta, Desired, KindState, Lane, Observed, Origin, Outcome, Update};
use crate::protocol::query::{Page, Selection};
use crate::rollout::permit::Permit;

/// The work of one poll, in small objects. Other Bundles and new edits get their turn before the rest.
const SLICE: usize = 32;
const SMALL_OBJECT_BYTES: usize = 8 << 10;

pub struct Reconciler {
    bundle: BundleState,
    objects: Objects,
    agenda: Agenda,
    index: StatusIndex,
    status: StatusWriter,
    events: EventRecorder,
    inquiries: Inquiries,
    rollout: RolloutDriver,
    /// Whether the last poll has left objects that could have been evaluated.
    has_backlog: bool,
}

impl Reconciler {
    pub fn new(bundle: BundleId) -> Self {
        Self {
            bundle: BundleState::new(bundle),
            objects: BTreeMap::new(),
            agenda: Agenda::default(),
            index: StatusIndex::default(),
            status: StatusWriter::default(),
            events: EventRecorder::default(),
            inquiries: Inquiries::default(),
            rollout: RolloutDriver::default(),
            has_backlog: false,
        }
    }

    /// Takes in an update from the watcher.
    pub fn update(&mut self, update: Update, origin: Option<&Arc<Origin>>) {
        match update {
            Update::Desired(desired) => {
                self.events.rollout.declared(desired.generation, origin);
                self.set_desired(desired);
            }
            Update::BundleMeta(meta) => self.set_meta(meta),
            Update::Kind(gvk, state) => self.set_kind(gvk, state),
            Update::Observed(observed) => self.observe(observed, origin),
            Update::Gone => self.forget_observations(),
        }
    }

    /// Does what is due, or a slice of that, and returns the commands that follow from it.
    pub fn poll(&mut self, now: Timestamp, mut capacity: Capacity, effort: Effort) -> Vec<Dispatch> {
        let mut dispatches = Vec::new();
        self.has_backlog = false;
        if !self.bundle.is_complete() {
            return dispatches;
        }
        self.events.follow_status(&self.bundle, now);
        self.agenda.fire_timers(now);
        self.follow_rollout();
        // A rollout that has nothing to check opens its gate before any object finds that closed.
        if self.bundle.permit() == Permit::Nothing {
            self.step_rollout(now);
        }
        let mut work = 0;
        loop {
            while work < SLICE
                && let Some(key) = self.next_object(&mut capacity, effort)
            {
                let declaration = self.objects.get(&key).and_then(|state| state.declaration());
                work += 1 + declaration.map_or(0, |declaration| declaration.body.0.len() / SMALL_OBJECT_BYTES);
                dispatches.extend(self.evaluate(key, now, &mut capacity));
            }
            // What is concluded for the whole Bundle needs every report to be current.
            self.has_backlog = work >= SLICE || self.agenda.has_due();
            if self.has_backlog {
                return dispatches;
            }
            if !self.step_rollout(now) {
                break;
            }
        }
        let is_rolled_out = [Gate::Readable, Gate::AllApplied, Gate::LeftoversKnown]
            .iter()
            .all(|gate| gate.is_open(&self.bundle, &self.index));
        if is_rolled_out && !self.index.links().has_outgoing_workloads() {
            self.bundle.pruned();
        }
        let kinds =
            || self.bundle.kinds_to_store(|kind| of_kind(&self.objects, &kind.in_any_version()).next().is_some());
        let action = self.status.poll(&self.bundle, &self.index, self.rollout.is_busy(), kinds, now);
        if let Some(Action::Status { status, .. }) = &action {
            self.bundle.rollout_mut().note_sent(status.rollouts());
        }
        dispatches.extend(action.map(|action| self.bundle_write(action, now)));
        let view = View { objects: &self.objects, index: &self.index, status: &self.status };
        for mut dispatch in self.rollout.poll(&mut self.bundle, view, self.status.is_writing(), &mut capacity, now) {
            dispatch.origin = self.events.rollout.take_part(now);
            dispatches.push(dispatch);
        }
        if let Some(workload) = self.inquiries.poll(&self.index, capacity.bulk, now) {
            let command = self.bundle.command(self.bundle.id(), Action::Inquiry(workload), now);
            dispatches.push(Dispatch {
                target: CommandTarget::Pods,
                lane: Lane::Bulk,
                command,
                origin: None,
                blame: None,
            });
        }
        dispatches
    }

    /// Takes in the stored record of the rollout, and begins another for a new revision.
    fn follow_rollout(&mut self) {
        if self.bundle.follow_rollout() {
            self.evaluate_again(self.index.hooks());
        }
    }

    /// Says whether the rollout has moved, so that objects may have more to do.
    fn step_rollout(&mut self, now: Timestamp) -> bool {
        let permit = self.bundle.permit();
        let view = View { objects: &self.objects, index: &self.index, status: &self.status };
        if !self.rollout.step(&mut self.bundle, view, now) {
            return false;
        }
        self.status.bundle_changed();
        self.evaluate_again(self.index.hooks());
        if permit <= Permit::Containers && self.bundle.permit() > Permit::Containers {
            self.evaluate_again(self.status.scaled_objects());
        }
        true
    }

    fn evaluate_again(&mut self, keys: impl IntoIterator<Item = ObjectKey>) {
        for key in keys {
            if let Some((key, _)) = self.objects.get_key_value(&key) {
                self.agenda.add_urgent(key.clone());
            }
        }
    }

    /// Takes the place of `poll` while nothing that is known can be trusted. It only has the status say so.
    pub fn poll_blind(&mut self, why: &str, now: Timestamp) -> Option<Dispatch> {
        self.has_backlog = false;
        self.events.follow_status(&self.bundle, now);
        let action = self.status.poll_blind(&self.bundle, why, now)?;
        Some(self.bundle_write(action, now))
    }

    fn bundle_write(&mut self, action: Action, now: Timestamp) -> Dispatch {
        let command = self.bundle.command(self.bundle.id(), action, now);
        let origin = self.events.rollout.take_part(now);
        Dispatch { target: CommandTarget::Bundle, lane: Lane::Bulk, command, origin, blame: None }
    }

    /// Takes in the warnings of the reply to an object's command, before [`Reconciler::finish`] takes its outcome.
    pub fn note_warnings(&mut self, key: &ObjectKey, warnings: Vec<String>) {
        if self.objects.get(key).is_some_and(|state| state.is_sending_declaration()) {
            self.status.note_warnings(key, warnings);
        }
    }

    /// Takes in the outcome of a command.
    pub fn finish(&mut self, target: &CommandTarget, outcome: Outcome, now: Timestamp) -> Option<Event> {
        if outcome.as_ref().is_err_and(|error| error.is_no_applier()) {
            self.status.applier_missed();
        }
        match target {
            CommandTarget::Object(key) => return self.finish_object(key, outcome, now),
            CommandTarget::Bundle => self.status.finish(outcome, &mut self.bundle, now),
            CommandTarget::Pods => self.finish_inquiry(outcome),
            CommandTarget::Trial(..) | CommandTarget::Hook | CommandTarget::Restore | CommandTarget::Dependency => {
                let view = View { objects: &self.objects, index: &self.index, status: &self.status };
                self.rollout.finish(target, outcome, &mut self.bundle, view, now);
                self.status.bundle_changed();
            }
        }
        None
    }

    fn finish_inquiry(&mut self, outcome: Outcome) {
        let Some(cause) = outcome.ok().and_then(|reply| serde_json::from_slice(&reply.object.0).ok()) else {
            return self.inquiries.fail();
        };
        let Some(key) = self.inquiries.finish() else { return };
        let mut remembered = self.status.remembered(&key);
        if remembered.facts.cause != cause {
            remembered.facts.cause = cause;
            self.status.remember(&key, remembered);
            self.agenda.add(key);
        }
    }

    fn finish_object(&mut self, key: &Key, outcome: Outcome, now: Timestamp) -> Option<Event> {
        let state = self.objects.get_mut(key)?;
        self.agenda.add_urgent(key.clone());
        let event = object::finish(state, outcome, &self.bundle, &self.status.remembered(key).facts, now)?;
        self.status.note(&event, key, self.bundle.generation());
        self.events.note(&event, key, &self.bundle, now);
        Some(event)
    }

    /// Stops all work until the watcher has sent everything anew. Settled forms are kept, so that costs no request.
    pub fn forget_observations(&mut self) {
        self.bundle.forget_observations();
        self.status.start_catching_up();
        self.rollout.forget_survey();
        for key in self.keys() {
            self.transition(&key, || Transition::ObservationLost);
            self.recheck(key);
        }
    }

    /// What has happened since the last call.
    pub fn take_records(&mut self) -> Vec<Record> {
        self.events.take_records()
    }

    /// When `poll` next has something to do, if nothing else happens.
    pub fn next_wake(&self) -> Option<Timestamp> {
        if !self.bundle.is_complete() {
            return None;
        }
        // With a backlog it is polled again anyway, and only then does the status get a new time.
        if self.has_backlog {
            return self.agenda.next_timer();
        }
        let of_bundle = [self.status.next_wake(), self.inquiries.next_wake(), self.rollout.next_wake()];
        of_bundle.into_iter().flatten().chain(self.agenda.next_timer()).min()
    }

    /// When `poll_blind` next has something to do.
    pub fn next_blind_wake(&self) -> Option<Timestamp> {
        self.status.next_wake()
    }

    /// Whether `poll` has more to do at once.
    pub fn has_backlog(&self) -> bool {
        self.has_backlog
    }

    /// Whether `poll` would send more, given capacity.
    pub fn wants(&self, lane: Lane) -> bool {
        let has_more = self.agenda.queued(lane) > 0 || (lane == Lane::Bulk && self.rollout.lacks_capacity());
        self.bundle.is_complete() && !self.has_backlog && has_more
    }

    /// Adds this Bundle to the sums for the metrics.
    pub fn count_into(&self, stats: &mut Stats) {
        stats.add(&self.bundle, &self.index, &self.agenda);
    }

    /// A page of all objects, as the status would list them. There is none while the Bundle is being replayed.
    pub fn page(&self, selection: &Selection) -> Option<Page> {
        if !self.bundle.is_complete() {
            return None;
        }
        let (keys, total) = selection.pick(self.index.reasons());
        let listed = |key| Some(object_status(key, self.index.report(key)?, &self.index));
        Some(Page { objects: keys.into_iter().filter_map(listed).collect(), total })
    }

    /// Whether the object's repairs are backing off.
    pub fn is_contested(&self, key: &ObjectKey) -> bool {
        self.objects.get(key).is_some_and(|state| state.contention().contest().is_some())
    }

    fn observe(&mut self, observed: Observed, origin: Option<&Arc<Origin>>) {
        let state = self.state_of(&observed.key);
        if !state.observe(observed, origin) {
            return;
        }
        let key = state.key().clone();
        let version = state.observation().resource_version().map(String::from);
        // Were the report of a delete in flight taken back, every other delete would wait, and be evaluated anew.
        if state.declaration().is_none() && !state.has_command_in_flight() {
            self.recheck(key.clone());
        }
        // A replay shows what may have drifted only by its resourceVersion.
        if origin.is_some() || version.is_some_and(|version| self.bundle.predates(&version)) {
            self.agenda.add_urgent(key);
        } else {
            self.agenda.add(key);
        }
    }

    fn set_desired(&mut self, mut desired: Desired) {
        let mut declarations = std::mem::take(&mut desired.content.declarations);
        let scalers = self.bundle.declared().scalers.clone();
        let is_replay_of_earlier = !desired.earlier.is_empty();
        let has_lost_track = self.bundle.has_lost_track(&desired);
        let change = self.bundle.set_desired(desired, &declarations);
        self.status.bundle_changed();
        self.rollout.forget_survey();
        if is_replay_of_earlier {
            // The watcher does not speak of an object that is missing and no longer declared.
            for key in self.bundle.earlier().keys().cloned().collect::<Vec<_>>() {
                self.state_of(&key);
            }
        }
        if self.bundle.is_deleting() {
            declarations.clear();
        }
        let mut declared = BTreeSet::new();
        for declaration in declarations {
            let state = self.state_of(&declaration.key);
            let key = state.key().clone();
            if state.declare(Some(declaration)) {
                self.recheck(key.clone());
            }
            declared.insert(key);
        }
        for key in self.keys() {
            let is_declared = declared.contains(&key);
            if !is_declared {
                self.state_of(&key).declare(None);
            }
            // What is to be defended then follows from the tracking and the record, as after a restart.
            if has_lost_track {
                self.transition(&key, || Transition::DefenceEnded);
            }
            if change != SpecChange::SameOptions {
                self.transition(&key, || Transition::PlansOutdated);
            }
            if change == SpecChange::ServiceAccount {
                self.transition(&key, || Transition::SettlementOutdated);
            }
            let has_other_scaler = scalers.name(&key) != self.bundle.declared().scalers.name(&key);
            if change != SpecChange::SameOptions || !is_declared || has_other_scaler {
                self.recheck(key);
            }
        }
    }

    fn set_meta(&mut self, meta: BundleMeta) {
        if self.bundle.meta().is_none() {
            self.status.resume(&meta.status);
        }
        let last_refresh = self.bundle.refresh().cloned();
        if self.bundle.set_meta(meta) {
            for key in self.keys() {
                self.agenda.add(key);
            }
        }
        if self.bundle.refresh().is_some_and(|refresh| Some(refresh) != last_refresh.as_ref()) {
            self.rollout.end_backoffs();
            self.bundle.end_dependency_backoff();
            for key in self.keys() {
                self.transition(&key, || Transition::Refreshed);
                self.agenda.add(key);
            }
        }
        self.status.bundle_changed();
    }

    fn set_kind(&mut self, gvk: Gvk, kind: KindState) {
        let is_listed = matches!(kind, KindState::Listed(_));
        let change = self.bundle.set_kind(gvk.clone(), kind);
        if change == KindChange::None {
            return;
        }
        let keys: Vec<Key> = of_kind(&self.objects, &gvk).cloned().collect();
        self.rollout.forget_survey();
        for key in keys {
            self.transition(&key, || Transition::PlansOutdated);
            if change == KindChange::Definition {
                self.transition(&key, || Transition::SettlementOutdated);
            }
            // Whatever is still there is sent again along with the next complete list.
            let declared_version = self.state_of(&key).declaration().map(|declaration| &declaration.version);
            if !is_listed && declared_version.is_none_or(|version| *version == gvk.version) {
                self.transition(&key, || Transition::ObservationLost);
            }
            self.recheck(key);
        }
        self.status.bundle_changed();
    }

    fn next_object(&mut self, capacity: &mut Capacity, effort: Effort) -> Option<Key> {
        for (gate, keys) in self.agenda.take_released(|gate| gate.is_open(&self.bundle, &self.index)) {
            for key in keys {
                // What was kept has had no place in the order of deleting, and all of it must have one before any goes.
                if matches!(gate, Gate::SuccessorsHealthy(_) | Gate::NothingRetained | Gate::Rollout(Permit::Pruning)) {
                    self.recheck(key);
                } else {
                    self.agenda.add(key);
                }
            }
        }
        self.agenda.pop(capacity, effort)
    }

    fn evaluate(&mut self, key: Key, now: Timestamp, capacity: &mut Capacity) -> Option<Dispatch> {
        let state = self.objects.get_mut(&key)?;
        let remembered = self.status.remembered(&key);
        let input = DecisionInput { bundle: &self.bundle, reports: &self.index, remembered: &remembered, now };
        let evaluation = object::evaluate(state, input, capacity);
        let stage = evaluation.report.stage;
        self.agenda.set_timer(&key, evaluation.wake);
        if evaluation.remembered != remembered {
            self.status.remember(&key, evaluation.remembered);
        }
        self.report(&key, Some(evaluation.report));
        let defence = self.follow_up(key.clone(), evaluation.defence, stage, now);
        self.follow_up(key, evaluation.next, stage, now).or(defence)
    }

    fn follow_up(&mut self, key: Key, next: Next, stage: Stage, now: Timestamp) -> Option<Dispatch> {
        match next {
            Next::Rest => {}
            Next::Forget => {
                self.objects.remove(&key);
                self.report(&key, None);
            }
            Next::AwaitGate(gate) => self.agenda.await_gate(key, gate),
            Next::AwaitCapacity(lane) => self.agenda.await_capacity(key, lane, stage),
            Next::Send(mut dispatch) => {
                if dispatch.lane == Lane::Bulk
                    && let Some(rollout) = self.events.rollout.take_part(now)
                {
                    dispatch.origin = Some(rollout);
                }
                return Some(*dispatch);
            }
        }
        None
    }

    /// Takes back what an object has reported, so that no gate opens on it before it is evaluated again.
    fn recheck(&mut self, key: Key) {
        if let Some(state) = self.objects.get(&key) {
            self.report(&key, Some(Report::checking(&key, state.declaration())));
            self.agenda.add(key);
        }
    }

    /// Stores an object's report, and puts the leftovers that it bears on back on the agenda.
    fn report(&mut self, key: &Key, report: Option<Report>) {
        self.index.set(key, report);
        for affected in self.index.take_affected() {
            if let Some(state) = self.objects.get(&affected)
                && state.declaration().is_none()
            {
                self.agenda.add(state.key().clone());
            }
        }
    }

    fn transition(&mut self, key: &ObjectKey, transition: impl Fn() -> Transition) {
        self.state_of(key).apply_to_all(transition);
    }

    /// The state of an object, made if need be.
    fn state_of(&mut self, key: &ObjectKey) -> &mut ObjectState {
        let key = match self.objects.get_key_value(key) {
            Some((shared, _)) => shared.clone(),
            None => Arc::new(key.clone()),
        };
        self.objects.entry(key.clone()).or_insert_with(|| Box::new(ObjectState::new(key)))
    }

    fn keys(&self) -> Vec<Key> {
        self.objects.keys().cloned().collect()
    }
}

fn of_kind<'a>(objects: &'a Objects, gvk: &'a Gvk) -> impl Iterator<Item = &'a Key> {
    let keys = objects.range::<ObjectKey, _>(gvk.key("", "")..).map(|(key, _)| key);
    keys.take_while(|key| key.group == gvk.group && key.kind == gvk.kind)
}
