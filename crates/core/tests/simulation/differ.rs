//! A differ: the thin loop around the real [`Reconciler`]s of one partition.

use std::collections::BTreeMap;

use trueup_core::model::bundle_id::BundleId;
use trueup_core::protocol::message::{Command, Outcome, Update};
use trueup_core::protocol::sequence::{self, Order, Position};
use trueup_core::reconcile::{Capacity, CommandTarget, Reconciler};

use crate::teeth::{self, Guard};
use crate::watcher::{Body, Knowledge};
use crate::world::{Time, timestamp};

/// A command, with what the judge needs to know of its origin.
pub struct Planned {
    pub number: u64,
    pub command: Command,
    pub at: Time,
    pub knowledge: Knowledge,
}

struct Member {
    reconciler: Reconciler,
    knowledge: Knowledge,
    told: bool,
    touched: bool,
}

#[derive(Default)]
pub struct Differ {
    pub running: bool,
    pub position: Option<Position>,
    /// When it last asked for a replay.
    pub asked_at: Option<Time>,
    pub alarm: Option<Time>,
    members: BTreeMap<BundleId, Member>,
    awaited: BTreeMap<u64, (BundleId, CommandTarget)>,
}

impl Differ {
    pub fn started() -> Self {
        Self { running: true, ..Self::default() }
    }

    pub fn receive(&mut self, position: Position, body: Body, without: Option<Guard>) {
        match teeth::order(without, sequence::order(self.position, position, matches!(body, Body::ReplayBegins))) {
            Order::Restart => self.forget_observations(),
            Order::Next => {}
            Order::Gap(_) => {
                (self.position, self.asked_at) = (None, None);
                return self.forget_observations();
            }
            Order::Adrift => return,
        }
        self.position = Some(position);
        match body {
            Body::Heartbeat | Body::ReplayBegins => {}
            Body::ReplayEnds => self.members.retain(|_, member| member.told),
            Body::News(id, updates, _) if updates.contains(&Update::Gone) => drop(self.members.remove(&id)),
            Body::News(id, updates, knowledge) => {
                let new = || Member { reconciler: Reconciler::new(id.clone()), knowledge, told: true, touched: true };
                let member = self.members.entry(id.clone()).or_insert_with(new);
                (member.knowledge, member.told, member.touched) = (knowledge, true, true);
                for update in updates {
                    member.reconciler.update(teeth::disguise_update(without, &id, update), None);
                }
            }
        }
    }

    fn forget_observations(&mut self) {
        for member in self.members.values_mut().filter(|member| member.told) {
            member.told = false;
            member.reconciler.forget_observations();
        }
    }

    /// Takes the first outcome of a command, as a request does on the bus.
    pub fn finish(&mut self, number: u64, outcome: Outcome, now: Time) {
        let Some((id, ticket)) = self.awaited.remove(&number) else { return };
        let Some(member) = self.members.get_mut(&id) else { return };
        member.reconciler.finish(&ticket, outcome, timestamp(now));
        member.touched = true;
    }

    /// The commands that are due, numbered on from `numbers`.
    pub fn poll(&mut self, numbers: &mut u64, now: Time) -> Vec<Planned> {
        let mut planned = Vec::new();
        for (id, member) in &mut self.members {
            let is_due = member.reconciler.next_wake().is_some_and(|wake| wake <= timestamp(now));
            if !std::mem::take(&mut member.touched) && !is_due {
                continue;
            }
            for dispatch in member.reconciler.poll(timestamp(now), Capacity { repair: 16, bulk: 16 }) {
                *numbers += 1;
                self.awaited.insert(*numbers, (id.clone(), dispatch.ticket));
                planned.push(Planned {
                    number: *numbers,
                    command: dispatch.command,
                    at: now,
                    knowledge: member.knowledge,
                });
            }
        }
        planned
    }

    pub fn next_wake(&self) -> Option<Time> {
        let wakes = self.members.values().filter_map(|member| member.reconciler.next_wake());
        wakes.min().map(|wake| timestamp(0).duration_until(wake).as_millis().max(0) as Time)
    }
}
