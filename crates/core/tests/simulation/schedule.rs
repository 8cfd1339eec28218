//! What goes wrong, and when.

use fastrand::Rng;
use trueup_core::protocol::message::{Action, Command, Write};

use crate::applier::Phase;
use crate::differ::Differ;
use crate::object::{NAMES, Name, Object};
use crate::server::{slot, target};
use crate::watcher::{BUNDLE_WATCH, Watcher};
use crate::world::{Step, Time, World};

const DISTURBANCES: usize = 6;

/// How often each fault strikes, in a thousand. A seed has only some of them, since one fault can hide another.
#[derive(Debug, Default)]
pub struct Weather {
    loss: u32,
    repeat: u32,
    slowness: u32,
    reordering: u32,
    crash: u32,
    /// How many more writes may be ambushed.
    ambushes: u32,
    pub calm_since: Option<Time>,
}

fn strikes(rng: &mut Rng, rate: u32) -> bool {
    rate > 0 && rng.u32(..1000) < rate
}

impl Weather {
    pub fn pick(rng: &mut Rng) -> Self {
        let [loss, repeat, slowness, reordering, crash] =
            [40, 40, 120, 60, 10].map(|most| if rng.bool() { rng.u32(..=most) } else { 0 });
        Self { loss, repeat, slowness, reordering, crash, ambushes: 3, calm_since: None }
    }

    pub fn delay(&self, rng: &mut Rng) -> Time {
        let longest = if strikes(rng, self.slowness) { [300, 3000, 12_000][rng.usize(..3)] } else { 10 };
        rng.u64(1..longest)
    }

    /// The delay of each copy of a message that arrives.
    pub fn deliveries(&self, rng: &mut Rng) -> Vec<Time> {
        let first = (!strikes(rng, self.loss)).then(|| self.delay(rng));
        first.into_iter().chain(strikes(rng, self.repeat).then(|| rng.u64(1..3000))).collect()
    }

    pub fn reorders(&self, rng: &mut Rng) -> bool {
        strikes(rng, self.reordering)
    }
}

impl World {
    pub fn begin(&mut self) {
        let weather = format!("{:?}", self.weather);
        self.note(|| weather);
        (0..2).for_each(|watcher| self.restart_watcher(watcher));
        self.watchers[0].active = true;
        self.edit_bundle(0, NAMES[0]);
        self.restart_differ(0);
        let pause = self.rng.u64(1..600);
        self.after(pause, Step::Disturb(DISTURBANCES));
    }

    pub fn disturb(&mut self, left: usize) {
        if left == 0 {
            return self.calm();
        }
        let (which, name) = (self.rng.usize(..2), NAMES[self.rng.usize(..NAMES.len())]);
        match self.rng.u32(..100) {
            0..40 => self.edit_bundle(which, name),
            40..48 => self.delete_bundle(which, name),
            48..68 => self.meddle(name),
            68..76 => self.stall_watch(which, name.0),
            76..84 => self.fail_over(),
            84..90 => self.stall_bundles(which),
            90..97 => self.restart_differ(which),
            _ => self.crash(),
        }
        let longest = [20, 300, 1000, 4000][self.rng.usize(..4)];
        let pause = self.rng.u64(1..longest);
        self.after(pause, Step::Disturb(left - 1));
    }

    /// Now and then holds a write up before one of its phases, and has something happen to its object meanwhile.
    /// Chance alone seldom hits such a window.
    pub fn ambush(&mut self, command: &Command) -> Option<(Phase, Time)> {
        let name = target(&command.action).filter(|_| command.writes_object() && self.weather.ambushes > 0)?;
        let is_apply = matches!(command.action, Action::Object { write: Write::Apply(_), .. });
        if !strikes(&mut self.rng, if is_apply { 200 } else { 800 }) {
            return None;
        }
        self.weather.ambushes -= 1;
        let phase = [Phase::ReadBundle, Phase::ReadBundle, Phase::Send, Phase::Land, Phase::Land, Phase::Reply]
            [self.rng.usize(..6)];
        let longest = [300, 12_000][self.rng.usize(..2)];
        let hold = self.rng.u64(longest / 2..longest);
        for _ in 0..self.rng.usize(1..=2) {
            let delay = self.rng.u64(20..150);
            self.after(delay, Step::Strike(slot(&command.bundle), name));
        }
        Some((phase, hold))
    }

    /// `slot` is that of the Bundle whose write is held up.
    pub fn strike(&mut self, slot: usize, name: Name) {
        let which = self.rng.usize(..2);
        match self.rng.u32(..13) {
            _ if self.weather.calm_since.is_some() => {}
            0..3 => self.edit_bundle(which, name),
            3..5 => self.delete_bundle(slot, name),
            5..8 => self.meddle(name),
            8 => {
                self.stall_watch(usize::from(self.watchers[1].active), name.0);
                self.after(400, Step::Strike(slot, name));
            }
            9..12 => {
                self.restart_differ(which);
                self.edit_bundle(slot, name);
            }
            _ => {
                self.stall_bundles(usize::from(self.watchers[0].active));
                self.edit_bundle(slot, name);
                self.after(200, Step::FailOver);
            }
        }
    }

    /// Ends the faults. One watcher and one differ are left, and what is under way still arrives.
    fn calm(&mut self) {
        self.note(|| "the faults end".into());
        self.weather = Weather { calm_since: Some(self.now), ..Weather::default() };
        self.watchers[1].active &= !self.watchers[0].active;
        if self.differs[1].running {
            self.differs[self.rng.usize(..2)] = Differ::default();
        }
        for name in NAMES {
            if let Some(object) = self.server.get(name).map(|stored| stored.object.clone()) {
                self.server.put(name, Object { has_finalizer: false, ..object });
            }
        }
    }

    fn stall_watch(&mut self, watcher: usize, kind: usize) {
        let (watch, until, expired) =
            ([kind, kind, BUNDLE_WATCH][self.rng.usize(..3)], self.now + self.rng.u64(..8000), self.rng.bool());
        self.note(|| format!("* watch {watch} of watcher {watcher} stalls until {until}; expired: {expired}"));
        let state = &mut self.watchers[watcher].watches[watch];
        (state.stalled_until, state.expired) = (until, expired);
    }

    /// The watches of Bundles go silent in a watcher and an applier, as when they share a replica of the API server.
    fn stall_bundles(&mut self, which: usize) {
        let until = self.now + self.rng.u64(..12_000);
        self.note(|| format!("* watcher {which} and applier {which} hear of no Bundle until {until}"));
        self.watchers[which].watches[BUNDLE_WATCH].stalled_until = until;
        self.appliers[which].stall = (self.server.bundle_history.len() - 1, until);
    }

    /// The other watcher takes over with the views that it has, and the first may not notice.
    pub fn fail_over(&mut self) {
        let (next, both) = (usize::from(self.watchers[0].active), self.rng.u32(..4) == 0);
        self.note(|| format!("* watcher {next} takes over; both are active: {both}"));
        (self.watchers[next].active, self.watchers[1 - next].active) = (true, both);
        self.watchers[next].epoch = self.server.next_number();
        self.after(1, Step::Resync);
    }

    pub fn perhaps_crash(&mut self) {
        if strikes(&mut self.rng, self.weather.crash) {
            self.crash();
        }
    }

    fn crash(&mut self) {
        let which = self.rng.usize(..2);
        match self.rng.u32(..3) {
            0 => self.restart_watcher(which),
            1 => self.restart_differ(if self.differs[which].running { which } else { 0 }),
            _ => {
                self.note(|| format!("* applier {which} starts"));
                self.appliers[which].life += 1;
                self.appliers[which].stall = (0, 0);
            }
        }
    }

    fn restart_watcher(&mut self, which: usize) {
        self.note(|| format!("* watcher {which} starts"));
        self.watchers[which] = Watcher::new(self.watchers[which].active, self.server.next_number());
    }

    fn restart_differ(&mut self, which: usize) {
        self.note(|| format!("* differ {which} starts"));
        self.differs[which] = Differ::started();
        self.after(15, Step::Wake(which));
    }
}
