//! The Bundles of one partition, which take turns at the appliers.

use std::collections::{BTreeSet, HashMap, VecDeque};

use jiff::Timestamp;
use trueup_core::message::{BundleId, Lane, Outcome, Update};
use trueup_core::reconcile::{Dispatch, Event, Reconciler, Room, Ticket};

/// The commands for objects that one Bundle may have in flight in each lane.
const PER_BUNDLE: usize = 16;
/// The bulk commands that one partition may have in flight.
const PER_PARTITION: usize = 24;

/// A command that is in flight.
pub struct Sent {
    pub bundle: BundleId,
    pub ticket: Ticket,
    pub lane: Lane,
}

struct Member {
    reconciler: Reconciler,
    in_flight: [usize; 2],
    wake: Option<Timestamp>,
    /// Whether the watcher has spoken of it since the last replay began.
    told: bool,
    waiting: bool,
}

#[derive(Default)]
pub struct Fleet {
    members: HashMap<BundleId, Member>,
    in_flight: [usize; 2],
    touched: Vec<BundleId>,
    /// Bundles that have more to send than the partition has room for.
    waiting: VecDeque<BundleId>,
    timers: BTreeSet<(Timestamp, BundleId)>,
}

impl Fleet {
    pub fn update(&mut self, bundle: BundleId, updates: Vec<Update>) {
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
        };
        let member = self.members.entry(bundle.clone()).or_insert_with(new);
        member.told = true;
        updates.into_iter().for_each(|update| member.reconciler.update(update));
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

    pub fn finish(&mut self, Sent { bundle, ticket, lane }: Sent, outcome: Outcome, now: Timestamp) {
        let counted = usize::from(ticket != Ticket::Bundle);
        self.in_flight[lane as usize] -= counted;
        let Some(member) = self.members.get_mut(&bundle) else { return };
        member.in_flight[lane as usize] = member.in_flight[lane as usize].saturating_sub(counted);
        if let (Ticket::Bundle, Err(refusal)) = (&ticket, &outcome) {
            tracing::debug!(%bundle, "a write to the Bundle will be retried: {}", refusal.message);
        }
        if let (Some(event), Ticket::Object(object)) = (member.reconciler.finish(&ticket, outcome, now), &ticket) {
            log(&bundle, &object.to_string(), event);
        }
        self.touched.push(bundle);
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
        let room = Room {
            repair: own_room(member, Lane::Repair),
            bulk: own_room(member, Lane::Bulk).min(shared_room).min(most_bulk),
        };
        for dispatch in member.reconciler.poll(now, room) {
            let counted = usize::from(dispatch.ticket != Ticket::Bundle);
            member.in_flight[dispatch.lane as usize] += counted;
            self.in_flight[dispatch.lane as usize] += counted;
            dispatches.push((bundle.clone(), dispatch));
        }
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

fn log(bundle: &BundleId, object: &str, event: Event) {
    let bundle = &bundle.to_string();
    match event {
        Event::Created => tracing::info!(bundle, object, "created"),
        Event::Changed => tracing::info!(bundle, object, "changed"),
        Event::Adopted { .. } => tracing::info!(bundle, object, "adopted"),
        Event::Pruned => tracing::info!(bundle, object, "pruned"),
        Event::Released => tracing::info!(bundle, object, "released"),
        Event::Repaired(repair) => {
            tracing::info!(bundle, object, paths = repair.paths.join(" "), manager = repair.manager, "repaired")
        }
        Event::Refused(reason, why) => tracing::warn!(bundle, object, %reason, why, "not in sync"),
    }
}
