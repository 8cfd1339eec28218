//! What goes wrong, and when.

use fastrand::Rng;
use trueup_core::protocol::message::{Action, Command, Write};
use trueup_core::protocol::stream::Position;

use crate::applier::{Applier, Pause, Phase};
use crate::differ::Differ;
use crate::object::{NAMES, Name, Object};
use crate::server::{slot, target};
use crate::simulation::{Simulation, Step, Time};
use crate::watcher::{BUNDLE_COLLECTION, Stall, Watcher};

const DISTURBANCES: usize = 6;

/// How often each fault occurs, in a thousand. A seed has only some of them, since one fault can hide another.
#[derive(Debug, Default)]
pub struct Faults {
    loss: u32,
    repeat: u32,
    slowness: u32,
    reordering: u32,
    crash: u32,
    /// How many more writes may be paused.
    pauses_left: u32,
    pub ended_at: Option<Time>,
}

fn occurs(rng: &mut Rng, rate: u32) -> bool {
    rate > 0 && rng.u32(..1000) < rate
}

impl Faults {
    pub fn pick(rng: &mut Rng) -> Self {
        let mut rate_up_to = |most: u32| if rng.bool() { rng.u32(..=most) } else { 0 };
        Self {
            loss: rate_up_to(40),
            repeat: rate_up_to(40),
            slowness: rate_up_to(120),
            reordering: rate_up_to(60),
            crash: rate_up_to(10),
            pauses_left: 3,
            ended_at: None,
        }
    }

    pub fn delay(&self, rng: &mut Rng) -> Time {
        let longest = if occurs(rng, self.slowness) { [300, 3000, 12_000][rng.usize(..3)] } else { 10 };
        rng.u64(1..longest)
    }

    /// The delay of each copy of a message that arrives.
    pub fn deliveries(&self, rng: &mut Rng) -> Vec<Time> {
        let mut delays = Vec::new();
        if !occurs(rng, self.loss) {
            delays.push(self.delay(rng));
        }
        if occurs(rng, self.repeat) {
            delays.push(rng.u64(1..3000));
        }
        delays
    }

    pub fn reorders(&self, rng: &mut Rng) -> bool {
        occurs(rng, self.reordering)
    }
}

impl Simulation {
    pub fn begin(&mut self) {
        let settings = format!("{:?}, {:?}", self.faults, self.features);
        self.note(|| settings);
        if self.features.guards.is_some() {
            self.publish_revision(NAMES[0], true);
        } else {
            self.edit_bundle(0, NAMES[0]);
        }
        self.restart_differ(0);
        let delay = self.rng.u64(1..600);
        self.after(delay, Step::Disturb(if self.features.guards.is_some() { 2 * DISTURBANCES } else { DISTURBANCES }));
    }

    pub fn disturb(&mut self, left: usize) {
        if left == 0 {
            return self.end_faults();
        }
        let which = self.rng.usize(..2);
        let name = self.pick(&NAMES);
        match self.rng.u32(..136) {
            0..40 => self.edit_bundle(which, name),
            40..50 => self.delete_bundle(which, name),
            50..68 => self.meddle(name),
            68..76 => self.stall_watch(which, name.0),
            76..84 => self.fail_over(),
            84..90 => self.stall_bundles(which),
            90..96 => self.restart_differ(which),
            96..98 => self.crash(),
            98..102 => self.restart_all(),
            102..112 => self.fail_revision(which, name),
            112..118 => self.fail_lists(which, name),
            _ => self.use_feature(which, name),
        }
        let longest = self.pick(&[20, 300, 1000, 4000]);
        let delay = self.rng.u64(1..longest);
        self.after(delay, Step::Disturb(left - 1));
    }

    /// Now and then pauses a write before one of its phases, and has something happen to its object meanwhile.
    /// Chance alone seldom hits such a window.
    pub fn perhaps_pause_write(&mut self, command: &Command) -> Option<Pause> {
        if !command.writes_object() || self.faults.pauses_left == 0 {
            return None;
        }
        // Nobody meddles with a hook.
        let name = Some(target(&command.action)?).filter(|name| NAMES.contains(name)).unwrap_or(NAMES[0]);
        let is_apply = matches!(command.action, Action::Object { write: Write::Apply(_), .. });
        if !occurs(&mut self.rng, if is_apply { 200 } else { 800 }) {
            return None;
        }
        self.faults.pauses_left -= 1;
        let before =
            self.pick(&[Phase::ReadBundle, Phase::ReadBundle, Phase::Send, Phase::Arrive, Phase::Arrive, Phase::Reply]);
        let longest = self.pick(&[300, 12_000]);
        let length = self.rng.u64(longest / 2..longest);
        for _ in 0..self.rng.usize(1..=2) {
            let delay = self.rng.u64(20..150);
            self.after(delay, Step::Interfere(slot(&command.bundle), name));
        }
        Some(Pause { before, length })
    }

    /// `slot` is that of the Bundle whose write is paused.
    pub fn interfere(&mut self, slot: usize, name: Name) {
        let which = self.rng.usize(..2);
        match self.rng.u32(..13) {
            0..3 => self.edit_bundle(which, name),
            3..5 => self.delete_bundle(slot, name),
            5..8 => self.meddle(name),
            8 => {
                let active = usize::from(self.watchers[1].is_active);
                self.stall_watch(active, name.0);
                self.after(400, Step::Interfere(slot, name));
            }
            9..12 => {
                self.restart_differ(which);
                self.edit_bundle(slot, name);
            }
            _ => {
                self.stall_bundles(self.next_watcher());
                self.edit_bundle(slot, name);
                self.after(200, Step::FailOver);
            }
        }
    }

    /// One watcher and one differ are left, and what is under way still arrives.
    fn end_faults(&mut self) {
        self.note(|| "the faults end".into());
        self.faults = Faults { ended_at: Some(self.now), ..Faults::default() };
        if self.features.guards.is_some() {
            self.end_rollout_faults();
        }
        if self.watchers[0].is_active {
            self.watchers[1].is_active = false;
        }
        if self.differs[1].is_running {
            self.differs[self.rng.usize(..2)] = Differ::default();
        }
        for name in NAMES {
            if let Some(object) = self.server.get(name).map(|stored| stored.object.clone()) {
                self.server.put(name, Object { has_finalizer: false, ..object });
            }
        }
    }

    fn stall_watch(&mut self, watcher: usize, kind: usize) {
        let collection = self.pick(&[kind, kind, BUNDLE_COLLECTION]);
        let until = self.now + self.rng.u64(..8000);
        let expires = self.rng.bool();
        self.note(|| format!("* watch {collection} of watcher {watcher} stalls until {until}; expires: {expires}"));
        self.watchers[watcher].stalls[collection] = Stall { until, expires };
    }

    /// The watches of Bundles go silent in a watcher and an applier, as when they share a replica of the API server.
    fn stall_bundles(&mut self, which: usize) {
        let until = self.now + self.rng.u64(..12_000);
        self.note(|| format!("* watcher {which} and applier {which} see no change to a Bundle until {until}"));
        self.watchers[which].stalls[BUNDLE_COLLECTION].until = until;
        self.appliers[which].stalled_until = until;
        self.appliers[which].stalled_at = self.server.bundle_history.len() - 1;
    }

    /// The watcher that would take over.
    fn next_watcher(&self) -> usize {
        usize::from(self.watchers[0].is_active)
    }

    /// The other watcher takes over with the index that it has, and the first may not notice.
    pub fn fail_over(&mut self) {
        let next = self.next_watcher();
        let both_are_active = self.rng.u32(..4) == 0;
        self.note(|| format!("* watcher {next} takes over; both are active: {both_are_active}"));
        self.watchers[next].is_active = true;
        self.watchers[1 - next].is_active = both_are_active;
        self.watchers[next].position = Position { epoch: self.server.next_number(), sequence: 0 };
        self.after(1, Step::Replay);
    }

    pub fn perhaps_crash(&mut self) {
        if occurs(&mut self.rng, self.faults.crash) {
            self.crash();
        }
    }

    fn crash(&mut self) {
        let which = self.rng.usize(..2);
        match self.rng.u32(..3) {
            0 => self.restart_watcher(which),
            1 => self.restart_differ(if self.differs[which].is_running { which } else { 0 }),
            _ => self.restart_applier(which),
        }
    }

    /// Every process loses its memory at once, so only the cluster knows anything.
    pub fn restart_all(&mut self) {
        for which in 0..2 {
            self.restart_watcher(which);
            self.restart_applier(which);
            if self.differs[which].is_running {
                self.restart_differ(which);
            }
        }
    }

    /// Restarts the watchers, the differs or all.
    pub fn restart_some(&mut self) {
        let choice = self.rng.u32(..4);
        if choice >= 2 {
            return self.restart_all();
        }
        for which in 0..2 {
            if choice == 0 {
                self.restart_watcher(which);
            } else if self.differs[which].is_running {
                self.restart_differ(which);
            }
        }
    }

    fn restart_watcher(&mut self, which: usize) {
        self.note(|| format!("* watcher {which} starts"));
        self.watchers[which] = Watcher::new(self.watchers[which].is_active, self.server.next_number());
    }

    fn restart_differ(&mut self, which: usize) {
        self.note(|| format!("* differ {which} starts"));
        self.differs[which] = Differ::started();
        self.after(15, Step::Wake(which));
    }

    fn restart_applier(&mut self, which: usize) {
        self.note(|| format!("* applier {which} starts"));
        self.appliers[which] = Applier { life: self.appliers[which].life + 1, ..Applier::default() };
    }
}
