//! The state of one object that the Bundle declares or tracks. It changes in this module, and nowhere else.
//!
//! `declare`, `observe` and the methods for a command take in what comes from outside. `apply` takes in what the pure
//! functions conclude from that.

mod defender;

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;

use self::defender::Defence;
use super::addition_removal::AdditionRemoval;
use super::contention::Contention;
use super::intent::Intent;
use super::observation::Observation;
use super::settlement::{Settlement, Source};
use super::transition::{Access, FirstLook, Phase, Progress, Retry, Transition};
use crate::bundle::Keep;
use crate::diff::{FieldSet, Found, Path};
use crate::kubernetes::api_error::Category;
use crate::kubernetes::backoff::{Backoff, LONGEST};
use crate::kubernetes::object::is_ordered;
use crate::model::bundle_id::BundleId;
use crate::model::compact::CompactSnapshot;
use crate::model::declaration::Declaration;
use crate::model::live::{Live, Snapshot};
use crate::plan::apply::Concessions;
use crate::plan::culprit::Clue;
use crate::plan::reason::Reason;
use crate::protocol::message::Occupant;
use crate::protocol::message::{Observed, Origin};
use crate::reconcile::{Key, after};

/// After so many commands in a row have been overtaken, the object changes faster than a command reaches it.
const OUTPACED_AFTER: u8 = 2;

pub struct ObjectState {
    key: Key,
    phase: Phase,

    declaration: Option<Declaration>,
    progress: Progress,
    settlement: Option<Box<Settlement>>,
    first_look: FirstLook,
    /// The fields of the last declaration that was applied, until a newer one is.
    previous_fields: Option<Box<FieldSet>>,
    carryover: Option<Box<Carryover>>,
    /// How the last declaration protected it.
    last_keep: Option<Keep>,
    defence: Defence,

    observation: Observation,
    /// The resourceVersion at which the watcher last spoke of it, which a reply can be ahead of.
    watched_version: String,
    /// The observation, parsed, between a reply and the evaluation that follows it.
    parsed: Option<Box<Live>>,
    claims: Option<Box<Claims>>,
    access: Access,

    in_flight: Option<Box<PendingIntent>>,
    /// Rises whenever what was planned before no longer holds.
    plan_version: u64,
    failure: Option<Box<LastFailure>>,
    backoff: Backoff,
    /// How many commands in a row have been overtaken. It stays at its most until the object comes to rest.
    times_overtaken: u8,
    repair_history: Option<Box<RepairHistory>>,

    /// The event by which it was last seen, until nothing more follows from that.
    origin: Option<Arc<Origin>>,
    /// The origin of a write that another change has overtaken, which the next try keeps.
    overtaken: Option<Arc<Origin>>,
}

/// What is kept from before the current declaration or options, until the next apply.
#[derive(Default)]
pub struct Carryover {
    /// The declaration that was in force before.
    pub previous: Option<Declaration>,
    pub concessions: Concessions,
    pub once_exempt: Vec<Path>,
    pub used_by_orphaned_pods: Option<Vec<String>>,
}

/// What repairs under the current declaration have shown. Most objects never need one.
#[derive(Default)]
struct RepairHistory {
    contention: Contention,
    addition_removal: AdditionRemoval,
}

static NO_REPAIRS: LazyLock<RepairHistory> = LazyLock::new(RepairHistory::default);

/// The other Bundles that have to do with the object.
#[derive(Clone, Default, PartialEq)]
pub struct Claims {
    pub holder: Option<BundleId>,
    pub claimants: Vec<BundleId>,
    pub unreadable: Vec<BundleId>,
    pub occupant: Option<Box<Occupant>>,
    /// The one whose ServiceAccount has turned out to be allowed to write the object.
    pub confirmed: Option<BundleId>,
    /// Those whose ServiceAccount has turned out not to be.
    pub denied: Vec<BundleId>,
}

static NO_CLAIMS: Claims = Claims {
    holder: None,
    claimants: Vec::new(),
    unreadable: Vec::new(),
    occupant: None,
    confirmed: None,
    denied: Vec::new(),
};

/// The one command that awaits its outcome.
pub struct PendingIntent {
    pub intent: Intent,
    /// The object from which it was planned.
    pub live: Option<Live>,
    pub origin: Option<Arc<Origin>>,
    plan_version: u64,
    watched_version: String,
}

/// Why the last command failed. No other is sent until it is time to try again.
pub struct LastFailure {
    pub reason: Reason,
    pub retry: Retry,
    pub retry_at: RetryAt,
    pub points_at: Vec<Clue>,
}

#[derive(Clone, Copy)]
pub enum RetryAt {
    Now,
    Time(Timestamp),
    /// Only a change that is watched can help.
    NoTime,
}

impl ObjectState {
    pub fn new(key: Key) -> Self {
        Self {
            key,
            phase: Phase::Idle,
            declaration: None,
            progress: Progress::New,
            settlement: None,
            first_look: FirstLook::Due,
            previous_fields: None,
            carryover: None,
            last_keep: None,
            defence: Defence::None,
            observation: Observation::Unknown,
            watched_version: String::new(),
            parsed: None,
            claims: None,
            access: Access::Unconfirmed,
            in_flight: None,
            plan_version: 0,
            failure: None,
            backoff: Backoff::default(),
            times_overtaken: 0,
            repair_history: None,
            origin: None,
            overtaken: None,
        }
    }

    pub fn apply(&mut self, transition: Transition) {
        match transition {
            Transition::PlansOutdated => {
                self.plan_version += 1;
                self.end_phase();
                self.withdraw_concessions();
                self.apply(Transition::Recovered);
            }
            Transition::SettlementOutdated => {
                let Some(settlement) = self.settlement.take() else { return };
                if settlement.source == Source::Applied {
                    self.previous_fields = settlement.settled.expand().map(|settled| Box::new(settled.fields()));
                }
                for path in settlement.exempt {
                    let once_exempt = &mut self.carryover.get_or_insert_default().once_exempt;
                    if once_exempt.len() < Found::FEW && !once_exempt.contains(&path) {
                        once_exempt.push(path);
                    }
                }
            }
            Transition::ObservationLost => {
                self.observation = Observation::Unknown;
                // A restore of etcd may have brought the object back, and then no deletion would ever be seen.
                if matches!(self.phase, Phase::AwaitingDeletion { .. }) {
                    self.phase = Phase::Idle;
                }
            }
            Transition::Refreshed => {
                self.apply(Transition::Recovered);
                if let Some(history) = &mut self.repair_history {
                    history.contention = Contention::default();
                }
                if self.settlement().is_some_and(|settlement| settlement.expires.is_some()) {
                    self.apply(Transition::SettlementOutdated);
                }
            }

            Transition::ObjectIsAnother => {
                self.settlement = None;
                self.previous_fields = None;
            }
            Transition::TrackingSeen => {
                if let Some(claims) = &mut self.claims {
                    claims.holder = None;
                }
            }
            Transition::DeclarationSeen => {
                if let Some(settlement) = &mut self.settlement {
                    settlement.source = Source::Applied;
                }
            }
            Transition::DefenceBegan(declaration) => {
                self.set_defender(Some(self.new_defender(&declaration, None)));
                self.carryover.get_or_insert_default().previous.get_or_insert(*declaration);
            }
            Transition::DefenceEnded => self.set_defender(None),
            Transition::FirstLook(look) => self.first_look = look,
            Transition::DriftConfirmed(paths) => {
                if let Some(settlement) = &mut self.settlement {
                    settlement.confirmed_drift = Some(paths);
                }
            }
            Transition::ContentionReviewed(contention) => self.repair_history_mut().contention = contention,
            Transition::Rested => {
                self.origin = None;
                self.overtaken = None;
                self.times_overtaken = 0;
            }

            Transition::Entered(phase) => self.phase = phase,
            Transition::Progressed(progress) => self.progress = progress,
            Transition::Access(access) => self.access = access,
            Transition::Settled(mut settlement, now) => {
                if matches!(settlement.dropped.as_deref(), Some(Reason::FieldsDropped(_))) {
                    settlement.expires = Some(after(now, self.backoff.next_delay()));
                }
                self.settlement = Some(settlement);
                self.first_look = FirstLook::Over;
            }
            Transition::Resettled(settled) => {
                if let Some(settlement) = &mut self.settlement {
                    settlement.settled = settled;
                }
            }
            Transition::Unrestorable(fields, now) => {
                let Some(settlement) = &mut self.settlement else { return };
                // Admission may change its mind with no event.
                if fields.iter().any(|field| field.problem.is_some()) {
                    settlement.expires.get_or_insert(after(now, LONGEST));
                }
                settlement.unrestorable.retain(|known| fields.iter().all(|field| field.path != known.path));
                settlement.unrestorable.extend(fields);
            }
            Transition::Conceded(concessions) => self.carryover.get_or_insert_default().concessions = concessions,
            Transition::PodsOrphaned(used) => self.carryover.get_or_insert_default().used_by_orphaned_pods = used,
            Transition::Applied => {
                self.progress = Progress::Applied;
                self.previous_fields = None;
                self.carryover = None;
                self.set_defender(None);
            }
            Transition::Repaired(drift, now) => {
                for (path, manager) in drift {
                    self.repair_history_mut().contention.record(path, manager, now);
                }
            }
            Transition::AdditionsTried(restored) => self.repair_history_mut().addition_removal.tried(restored),
            Transition::AdditionDryRunsDone => self.repair_history_mut().addition_removal.end_dry_runs(),
            Transition::AdditionsRefused(additions) => self.repair_history_mut().addition_removal.refused(additions),
            Transition::ClaimConfirmed(claimant) => self.claims.get_or_insert_default().confirmed = Some(claimant),
            Transition::ClaimDenied(claimant) => self.claims.get_or_insert_default().denied.push(claimant),
            Transition::Failed(reason, retry, now) => {
                self.withdraw_concessions();
                let retry_at = self.retry_time(retry, now);
                self.failure = Some(Box::new(LastFailure { reason, retry, retry_at, points_at: Vec::new() }));
            }
            Transition::FailureTraced(clues) => {
                if let Some(failure) = &mut self.failure {
                    failure.points_at = clues;
                }
            }
            Transition::FailureCleared => self.failure = None,
            Transition::Recovered => {
                self.failure = None;
                self.backoff.reset();
            }
        }
    }

    /// Takes in a declaration, or its absence, and says whether that is new.
    pub fn declare(&mut self, declaration: Option<Declaration>) -> bool {
        let is_same = match (&self.declaration, &declaration) {
            (Some(old), Some(new)) => old.digest == new.digest && old.flaw == new.flaw && old.wave == new.wave,
            (old, new) => old.is_none() && new.is_none(),
        };
        if is_same {
            return false;
        }
        if let Some(last) = &self.declaration {
            self.last_keep = last.keep();
            let was_applied = self.settlement().is_some_and(|settlement| settlement.source == Source::Applied);
            if was_applied || self.progress != Progress::New {
                let defender = self.new_defender(last, self.settlement.clone().filter(|_| was_applied));
                self.carryover.get_or_insert_default().previous = Some(last.clone());
                self.set_defender(Some(defender));
            }
        }
        // The watcher speaks of it again if the Bundle tracks it, which the object itself cannot show.
        if declaration.is_none() && matches!(self.observation, Observation::Unreadable(_)) {
            self.apply(Transition::ObservationLost);
        }
        self.progress = Progress::New;
        self.apply(Transition::PlansOutdated);
        self.apply(Transition::SettlementOutdated);
        self.declaration = declaration;
        self.repair_history = None;
        true
    }

    /// Takes in what the watcher says, and says whether anything is new.
    pub fn observe(&mut self, observed: Observed, origin: Option<&Arc<Origin>>) -> bool {
        // The first Bundle keeps an object through its deletion, or the loss of its tracking, while it declares it.
        let before = self.claims();
        let last_holder = before.holder.clone().filter(|holder| observed.claimants.contains(holder));
        let claims = Claims {
            holder: observed.owner.or(last_holder),
            claimants: observed.claimants,
            unreadable: observed.unreadable,
            occupant: observed.occupant,
            confirmed: before.confirmed.clone(),
            // A permission may have been granted since.
            denied: Vec::new(),
        };
        let claims_changed = claims != *before;
        self.claims = (claims != NO_CLAIMS).then(|| Box::new(claims));

        let observation = Observation::from(observed.presence);
        let version = observation.resource_version().unwrap_or_default();
        let may_free_delete = self.declaration.is_none() && self.watched_version != version;
        self.watched_version = version.into();

        let is_new = self.advance(observation) || claims_changed || may_free_delete;
        if is_new {
            self.origin = origin.cloned();
        }
        is_new
    }

    /// Whether it can be told which is newer, the reply to a command or what the watcher has said meanwhile.
    pub fn is_reply_in_order(&self, command: &PendingIntent, reply: &Snapshot) -> bool {
        is_ordered(&reply.resource_version) || command.watched_version == self.watched_version
    }

    /// Takes in the object as a write has left it, and says whether that is now the observation.
    pub fn observe_reply(&mut self, snapshot: &Snapshot, reply: &Live) -> bool {
        let observation = Observation::Present(CompactSnapshot::new(snapshot));
        let is_other_version =
            |declaration: &Declaration| reply.object["apiVersion"] != declaration.gvk().api_version();
        // A list that is newer than the reply may have lacked the object, and the watcher would never speak of it.
        if self.observation != Observation::Unknown && !self.declaration.as_ref().is_some_and(is_other_version) {
            self.advance(observation.clone());
        }
        self.observation == observation
    }

    /// Saves parsing the observation for the next evaluation.
    pub fn keep_parsed(&mut self, live: Live) {
        self.parsed = Some(Box::new(live));
    }

    /// The observed object, if it is present.
    pub fn take_live(&mut self) -> Result<Option<Live>, String> {
        match self.parsed.take() {
            Some(live) if self.observation.is_present() => Ok(Some(*live)),
            _ => self.observation.parse(),
        }
    }

    /// Notes that a command is on its way, and returns the event that it follows from.
    pub fn start_command(&mut self, intent: Intent, live: Option<Live>, now: Timestamp) -> Option<Arc<Origin>> {
        let origin = self.overtaken.take().or_else(|| self.origin.clone()).filter(|origin| origin.is_recent(now));
        self.in_flight = Some(Box::new(PendingIntent {
            intent,
            live,
            origin: origin.clone(),
            plan_version: self.plan_version,
            watched_version: self.watched_version.clone(),
        }));
        origin
    }

    pub fn take_command(&mut self) -> Option<Box<PendingIntent>> {
        self.in_flight.take()
    }

    /// Ends the phase for which a command was sent. Returns false if what it was planned from no longer holds.
    pub fn end_command(&mut self, command: &PendingIntent, was_overtaken: bool) -> bool {
        if command.plan_version != self.plan_version {
            return false;
        }
        self.end_phase();
        if !self.is_outpaced() {
            self.times_overtaken = if was_overtaken { self.times_overtaken + 1 } else { 0 };
        }
        self.overtaken = if was_overtaken { command.origin.clone() } else { None };
        true
    }

    /// Concessions that have not got the change accepted must not linger, and settle drift once something else does.
    fn withdraw_concessions(&mut self) {
        if self.progress != Progress::Patched
            && let Some(carryover) = &mut self.carryover
        {
            carryover.concessions = Concessions::default();
        }
    }

    /// Only the watch, or its loss, ends the wait for a deletion.
    fn end_phase(&mut self) {
        if !matches!(self.phase, Phase::AwaitingDeletion { .. }) {
            self.phase = Phase::Idle;
        }
    }

    /// Keeps the newer of two observations, and says whether that is the one given.
    fn advance(&mut self, observation: Observation) -> bool {
        if !observation.supersedes(&self.observation) {
            return false;
        }
        self.failure.take_if(|failure| matches!(failure.retry, Retry::OnChangeOrSoon | Retry::OnChangeOrAt(_)));
        let came_or_went = self.observation.is_present() != observation.is_present();
        if came_or_went && let Some(failure) = &mut self.failure {
            failure.retry_at = RetryAt::Now;
        }
        if matches!(observation, Observation::Absent { .. } | Observation::Deleted(_)) {
            self.phase = Phase::Idle;
            self.previous_fields = None;
            if self.progress == Progress::Patched {
                self.progress = Progress::New;
            }
        }
        self.observation = observation;
        self.parsed = None;
        true
    }

    fn retry_time(&mut self, retry: Retry, now: Timestamp) -> RetryAt {
        let delay = match retry {
            Retry::WithBackoff => self.backoff.next_delay(),
            Retry::AfterOutage | Retry::AwaitApplier => self.backoff.delay_after(Category::Unavailable),
            Retry::OnChangeOrSoon => self.backoff.delay_after(Category::Conflict),
            Retry::After(delay) => delay,
            Retry::OnChangeOrAt(Some(time)) => return RetryAt::Time(time),
            Retry::OnChangeOrAt(None) | Retry::Never => return RetryAt::NoTime,
        };
        RetryAt::Time(after(now, delay))
    }
}

/// What the pure functions may read.
impl ObjectState {
    pub fn key(&self) -> &Key {
        &self.key
    }

    pub fn phase(&self) -> &Phase {
        &self.phase
    }

    pub fn declaration(&self) -> Option<&Declaration> {
        self.declaration.as_ref()
    }

    pub fn progress(&self) -> Progress {
        self.progress
    }

    pub fn settlement(&self) -> Option<&Settlement> {
        self.settlement.as_deref()
    }

    pub fn first_look(&self) -> FirstLook {
        self.first_look
    }

    pub fn is_outpaced(&self) -> bool {
        self.times_overtaken >= OUTPACED_AFTER
    }

    /// Whether the command in flight sends the whole declaration, so that its reply has all of the server's warnings.
    pub fn is_sending_declaration(&self) -> bool {
        self.in_flight.as_ref().is_some_and(|command| matches!(command.intent, Intent::Apply(_) | Intent::Settle))
    }

    pub fn previous_fields(&self) -> Option<&FieldSet> {
        self.previous_fields.as_deref()
    }

    pub fn carryover(&self) -> Option<&Carryover> {
        self.carryover.as_deref()
    }

    pub fn last_keep(&self) -> Option<Keep> {
        self.last_keep
    }

    pub fn observation(&self) -> &Observation {
        &self.observation
    }

    pub fn watched_version(&self) -> &str {
        &self.watched_version
    }

    pub fn claims(&self) -> &Claims {
        self.claims.as_deref().unwrap_or(&NO_CLAIMS)
    }

    pub fn access(&self) -> Access {
        self.access
    }

    pub fn has_command_in_flight(&self) -> bool {
        self.in_flight.is_some() || self.is_defender_sending()
    }

    pub fn has_new_declaration(&self) -> bool {
        self.progress == Progress::New
    }

    pub fn is_observed(&self) -> bool {
        self.observation != Observation::Unknown
    }

    pub fn is_present(&self) -> bool {
        self.observation.is_present()
    }

    /// The object, if it is present and can be read.
    pub fn live(&self) -> Option<Live> {
        self.observation.parse().ok().flatten()
    }

    /// The object as it was deleted, if that was seen.
    pub fn last_state(&self) -> Option<Live> {
        match &self.observation {
            Observation::Deleted(last) => Live::parse(&last.object()).ok(),
            _ => None,
        }
    }

    pub fn failure(&self) -> Option<&LastFailure> {
        self.failure.as_deref()
    }

    pub fn backoff(&self) -> &Backoff {
        &self.backoff
    }

    pub fn contention(&self) -> &Contention {
        &self.repair_history().contention
    }

    pub fn addition_removal(&self) -> &AdditionRemoval {
        &self.repair_history().addition_removal
    }

    fn repair_history(&self) -> &RepairHistory {
        self.repair_history.as_deref().unwrap_or(&NO_REPAIRS)
    }

    fn repair_history_mut(&mut self) -> &mut RepairHistory {
        self.repair_history.get_or_insert_default()
    }

    /// Whether this very object is terminating, or about to be seen so.
    pub fn is_being_deleted(&self, live: &Live) -> bool {
        live.is_terminating() || matches!(&self.phase, Phase::AwaitingDeletion { uid } if uid == live.uid())
    }
}
