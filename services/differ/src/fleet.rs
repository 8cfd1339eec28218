//! The Bundles of one partition, which take turns at the appliers.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;
use trueup_core::model::bundle_id::BundleId;
use trueup_core::protocol::message::{Lane, Origin, Outcome, Update};
use trueup_core::protocol::query::{Answer, Query};
use trueup_core::reconcile::{Capacity, CommandTarget, DEADLINE, Dispatch, Reconciler, Stats};
use trueup_runtime::metrics::{self, PLAIN};

use crate::journal::{self, Journal, Quota};

/// The commands for objects that one Bundle may have in flight in each lane.
const PER_BUNDLE: usize = 24;
/// The bulk commands that one partition may have in flight.
const PER_PARTITION: usize = 28;

/// The writes to Bundles themselves that one partition may have in flight.
const REPORTS: usize = 4;

/// A command that is in flight.
pub struct InFlight {
    pub bundle: BundleId,
    pub ticket: CommandTarget,
    pub lane: Lane,
    pub origin: Option<Arc<Origin>>,
}

struct Member {
    reconciler: Reconciler,
    in_flight: [usize; 2],
    wake: Option<Timestamp>,
    /// Whether the watcher has spoken of it since the last replay began.
    told: bool,
    waiting: bool,
    quota: Quota,
}

pub struct Fleet {
    journal: Journal,
    members: HashMap<BundleId, Member>,
    in_flight: [usize; 2],
    touched: Vec<BundleId>,
    /// Bundles that have more to send than the partition has room for.
    waiting: VecDeque<BundleId>,
    timers: BTreeSet<(Timestamp, BundleId)>,
    /// Writes to Bundles that wait for room, of which each Bundle has at most one.
    reports: VecDeque<Dispatch>,
    reporting: usize,
}

impl Fleet {
    pub fn new(journal: Journal) -> Self {
        let (members, in_flight, touched, waiting, timers, reports, reporting) = Default::default();
        Self { journal, members, in_flight, touched, waiting, timers, reports, reporting }
    }

    pub fn update(&mut self, bundle: BundleId, updates: Vec<Update>, origin: Option<Arc<Origin>>) {
        if updates.contains(&Update::Gone) {
            self.members.remove(&bundle);
            return;
        }
        let new = || Member {
            reconciler: Reconciler::new(bundle.clone()),
            in_flight: [0; 2],
            wake: None,
            told: true,
            waiting: false,
            quota: Quota::default(),
        };
        let member = self.members.entry(bundle.clone()).or_insert_with(new);
        member.told = true;
        updates.into_iter().for_each(|update| member.reconciler.update(update, origin.as_ref()));
        self.touched.push(bundle);
    }

    pub fn forget_observations(&mut self) {
        for member in self.members.values_mut().filter(|member| member.told) {
            member.told = false;
            member.reconciler.forget_observations();
        }
    }

    /// Drops the Bundles that a complete replay lacked.
    pub fn drop_untold(&mut self) {
        self.members.retain(|_, member| member.told);
    }

    pub fn finish(&mut self, InFlight { bundle, ticket, lane, origin }: InFlight, outcome: Outcome, now: Timestamp) {
        let counted = usize::from(ticket != CommandTarget::Bundle);
        self.in_flight[lane as usize] -= counted;
        self.reporting -= 1 - counted;
        let Some(member) = self.members.get_mut(&bundle) else { return };
        member.in_flight[lane as usize] = member.in_flight[lane as usize].saturating_sub(counted);
        if let (CommandTarget::Bundle, Err(refusal)) = (&ticket, &outcome) {
            tracing::debug!(%bundle, "a write to the Bundle will be retried: {}", refusal.message);
        }
        let is_contested =
            |member: &Member| matches!(&ticket, CommandTarget::Object(key) if member.reconciler.is_contested(key));
        let was_contested = is_contested(member);
        if let (Some(event), CommandTarget::Object(object)) = (member.reconciler.finish(&ticket, outcome, now), &ticket)
        {
            journal::log(&bundle, object, event, origin.as_deref(), now);
        }
        if !was_contested && is_contested(member) {
            metrics::FIGHTS.with_label_values(PLAIN).inc();
        }
        self.touched.push(bundle);
    }

    pub fn census(&self) -> Stats {
        let mut census = Stats::default();
        self.members.values().for_each(|member| member.reconciler.count_into(&mut census));
        census
    }

    pub fn answer(&self, query: &Query) -> Answer {
        let Query::Objects(bundle, selection) = query else { return Answer::History(self.journal.history()) };
        let page = self.members.get(bundle).and_then(|member| member.reconciler.page(selection));
        page.map_or(Answer::Unknown, Answer::Objects)
    }

    pub fn next_wake(&self) -> Option<Timestamp> {
        self.timers.first().map(|(due, _)| *due)
    }

    /// The commands that are due, each with the Bundle that awaits its outcome.
    pub fn poll(&mut self, now: Timestamp) -> Vec<(BundleId, Dispatch)> {
        while self.next_wake().is_some_and(|due| due <= now) {
            self.touched.extend(self.timers.pop_first().map(|(_, bundle)| bundle));
        }
        let mut dispatches = Vec::new();
        for bundle in std::mem::take(&mut self.touched) {
            let bulk = if self.waiting.is_empty() { PER_BUNDLE } else { 0 };
            self.poll_member(bundle, bulk, now, &mut dispatches);
        }
        while self.in_flight[Lane::Bulk as usize] < PER_PARTITION
            && let Some(bundle) = self.waiting.pop_front()
        {
            self.members.entry(bundle.clone()).and_modify(|member| member.waiting = false);
            self.poll_member(bundle, 1, now, &mut dispatches);
        }
        while self.reporting < REPORTS
            && let Some(mut report) = self.reports.pop_front()
        {
            // Its guard is the Bundle's resourceVersion, so the wait has made it no less safe.
            report.command.deadline = now + DEADLINE;
            self.reporting += 1;
            dispatches.push((report.command.bundle.clone(), report));
        }
        dispatches
    }

    fn poll_member(
        &mut self,
        bundle: BundleId,
        most_bulk: usize,
        now: Timestamp,
        dispatches: &mut Vec<(BundleId, Dispatch)>,
    ) {
        let Some(member) = self.members.get_mut(&bundle) else { return };
        let own_room = |member: &Member, lane: Lane| PER_BUNDLE.saturating_sub(member.in_flight[lane as usize]);
        let shared_room = PER_PARTITION.saturating_sub(self.in_flight[Lane::Bulk as usize]);
        // Repairs are limited only for each Bundle, so that one Bundle's storm delays no other's repair.
        let room = Capacity {
            repair: own_room(member, Lane::Repair),
            bulk: own_room(member, Lane::Bulk).min(shared_room).min(most_bulk),
        };
        for dispatch in member.reconciler.poll(now, room) {
            if dispatch.ticket == CommandTarget::Bundle {
                self.reports.push_back(dispatch);
                continue;
            }
            member.in_flight[dispatch.lane as usize] += 1;
            self.in_flight[dispatch.lane as usize] += 1;
            dispatches.push((bundle.clone(), dispatch));
        }
        self.journal.record(&bundle, &mut member.quota, member.reconciler.take_records(), now);
        if let Some(due) = std::mem::replace(&mut member.wake, member.reconciler.next_wake()) {
            self.timers.remove(&(due, bundle.clone()));
        }
        self.timers.extend(member.wake.map(|due| (due, bundle.clone())));
        if member.reconciler.wants(Lane::Bulk)
            && own_room(member, Lane::Bulk) > 0
            && !std::mem::replace(&mut member.waiting, true)
        {
            self.waiting.push_back(bundle);
        }
    }
}
