//! Takes in the outcome of a command for an object.

use jiff::Timestamp;

use super::context::Context;
use super::entry::{Entry, Intent, Next, Pending, Seen, Settlement, Trouble};
use super::{Blame, Event, after};
use crate::backoff::LONGEST;
use crate::bundle::Repair;
use crate::bundle::SyncReason::{self, *};
use crate::clearing::Clearing;
use crate::compact::{CompactSettled, CompactSnapshot};
use crate::crd::Version;
use crate::diff::{self, Settled};
use crate::live::{Drift, Live};
use crate::message::{KindState, Origin, Outcome, Snapshot};
use crate::plan::Plan;
use crate::refusal::{Category, Refusal};
use crate::text::some_of;
use crate::{kinds, recreation};

/// The circumstances in which a command was sent.
struct Sent<'a> {
    context: &'a Context,
    crd: Option<&'a Version>,
    plan: Option<Plan<'a>>,
    live: Option<&'a Live>,
    origin: Option<&'a Origin>,
    now: Timestamp,
}

impl Entry {
    pub fn finish(&mut self, outcome: Outcome, context: &Context, now: Timestamp) -> Option<Event> {
        let Pending { intent, epoch, live, origin } = *self.pending.take()?;
        let reply = outcome.as_ref().ok().and_then(|snapshot| Live::parse(&snapshot.object).ok());
        let mut is_seen = false;
        match (&outcome, &intent) {
            (Ok(_), Intent::Delete) => self.deleted = live.as_ref().map(|live| live.uid().into()),
            (Ok(snapshot), _) if !intent.is_dry_run() && reply.is_some() => {
                is_seen = self.take_reply(snapshot, reply.as_ref())
            }
            _ => {}
        }
        if epoch != self.epoch {
            return None;
        }
        self.next = None;
        self.overtaken =
            origin.clone().filter(|_| outcome.as_ref().is_err_and(|refusal| refusal.category == Category::Conflict));
        let crd = self.declaration.as_ref().and_then(|declaration| match context.kind(&declaration.gvk()) {
            KindState::Listed(kind) => kind.crd.as_deref(),
            _ => None,
        });
        let plan = |declaration| Plan::new(declaration, &context.bundle, context.options(), crd, live.as_ref()).ok();
        let sent = Sent {
            context,
            crd,
            plan: self.declaration.as_ref().and_then(plan),
            live: live.as_ref(),
            origin: origin.as_deref(),
            now,
        };
        match (outcome, reply) {
            (Ok(_), _) if matches!(intent, Intent::Delete) => {
                self.trouble = None;
                Some(if self.declaration.is_none() { Event::Pruned } else { Event::Replaced })
            }
            (Ok(_), Some(reply)) => {
                let event = self.accepted(intent, &reply, &sent);
                self.parsed = is_seen.then(|| Box::new(reply));
                event
            }
            (Ok(_), None) => {
                self.fail(Invalid, "the server's reply cannot be read; it may be nested too deeply".into(), now)
            }
            (Err(refusal), _) => self.refused(intent, refusal, &sent),
        }
    }

    /// Says whether the reply is now what is seen.
    fn take_reply(&mut self, snapshot: &Snapshot, reply: Option<&Live>) -> bool {
        let seen = Seen::Present(CompactSnapshot::new(snapshot));
        let in_other_version = self
            .declaration
            .as_ref()
            .zip(reply)
            .is_some_and(|(declaration, reply)| reply.object["apiVersion"] != declaration.gvk().api_version());
        // A list that is newer than the reply may have lacked the object, and the watcher would never speak of it.
        if !in_other_version && self.seen != Seen::Unknown {
            self.advance(seen.clone());
        }
        self.seen == seen
    }

    fn accepted(&mut self, intent: Intent, reply: &Live, sent: &Sent) -> Option<Event> {
        self.verified |= !matches!(intent, Intent::VerifyClaim(_));
        if !intent.is_dry_run() || matches!(intent, Intent::Verify | Intent::Settle) {
            self.trouble = None;
        }
        let changed = sent.live.is_none_or(|live| live.resource_version() != reply.resource_version());
        match intent {
            Intent::Verify | Intent::Delete => None,
            Intent::VerifyClaim(claimant) => self.heir.replace(Box::new(claimant)).and(None),
            Intent::Settle => self.settle(reply, false, sent).and(None),
            Intent::Apply(drift) => {
                self.settle(reply, true, sent)?;
                (self.passed_gates, self.awaits_apply, self.retiring) = (true, false, None);
                match drift {
                    Some(drift) => self.repaired(drift, changed, sent),
                    None => self.introduced(sent),
                }
            }
            Intent::Repair(_, drift) => self.patched(drift, changed, reply, sent),
            Intent::Rewrite(_) => self.rewritten(),
            Intent::Clear(mut clearing) if !clearing.is_done() => {
                clearing.accepted();
                self.then(Next::Clear(clearing))
            }
            Intent::Clear(clearing) => match clearing.drift.clone() {
                Some(mut drift) => {
                    drift.extend(sent.live?.blame(clearing.removed().iter().cloned()));
                    self.patched(drift, changed, reply, sent)
                }
                None => self.rewritten(),
            },
            // The object has gone meanwhile, and the watch will say so.
            Intent::Validate(_) => self.await_change("the object has changed meanwhile", sent),
            Intent::Tidy { additions, dry_run } => {
                let removed = self.tidying.accepted(additions, &reply.object);
                if dry_run { None } else { self.repaired(sent.live?.blame(removed), changed, sent) }
            }
            Intent::Disown if self.declaration.is_some() => self.then(Next::Apply(None)),
            Intent::Disown | Intent::HandOver(_) if reply.tracked_by(&sent.context.bundle.uid).is_some() => self.fail(
                Invalid,
                "admission puts its tracking annotation back; exempt that annotation".into(),
                sent.now,
            ),
            Intent::Disown | Intent::HandOver(_) => Some(Event::Released),
        }
    }

    fn settle(&mut self, reply: &Live, in_force: bool, sent: &Sent) -> Option<()> {
        let plan = sent.plan.as_ref()?;
        let body = plan.body();
        let lost = diff::dropped(&body, &reply.object, &reply.owners);
        let explained = plan.explain_pruned();
        let unexplained = (explained.is_none() && !lost.is_empty()).then(|| {
            format!(
                "the server drops {}; check that its feature is on and that admission keeps it, or remove it",
                some_of(&lost)
            )
        });
        self.settlement = Some(Box::new(Settlement {
            settled: CompactSettled::new(&Settled::new(&body, &reply.object, &reply.owners)),
            uid: if in_force || sent.live.is_some() { reply.uid().into() } else { String::new() },
            exempt: if sent.live.is_some() { plan.exempt.clone() } else { Vec::new() },
            in_force,
            owned: reply.owners.include_trueup(),
            expires: unexplained.is_some().then(|| after(sent.now, self.backoff.next_delay())),
            dropped: explained.or(unexplained),
            confirmed: None,
        }));
        Some(())
    }

    fn introduced(&mut self, sent: &Sent) -> Option<Event> {
        let Some(live) = sent.live else { return Some(Event::Created) };
        if sent.plan.as_ref()?.is_tracked {
            return Some(Event::Changed);
        }
        Some(Event::Adopted { from: live.owners.iter().filter_map(|owner| kinds::tool_of(&owner.manager)).collect() })
    }

    fn rewritten(&mut self) -> Option<Event> {
        self.awaits_apply = true;
        None
    }

    /// A patch that leaves its drift in place shows that the server now stores the declaration differently.
    fn patched(&mut self, drift: Drift, changed: bool, reply: &Live, sent: &Sent) -> Option<Event> {
        let (settlement, plan) = (self.settlement.as_ref()?, sent.plan.as_ref()?);
        let left =
            diff::enforce(&settlement.settled.expand()?, &reply.object, &reply.owners, &plan.mask(), &[]).drifted;
        if drift.iter().any(|(path, _)| left.contains(path)) {
            self.next = Some(Box::new(Next::Apply(Some(if changed { Vec::new() } else { drift.clone() }))));
        }
        self.repaired(drift, changed, sent)
    }

    fn repaired(&mut self, drift: Drift, changed: bool, &Sent { origin, now, .. }: &Sent) -> Option<Event> {
        if drift.is_empty() {
            return None;
        }
        let Blame { paths, manager } = Blame::of(&drift);
        let repair = Repair {
            time: Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now),
            object: (&*self.key).into(),
            paths,
            manager,
            duration_ms: origin.map(|origin| origin.age_ms(now)),
            trace_id: origin.and_then(|origin| origin.trace_id.clone()),
        };
        // A write that changed nothing is no repair, but it counts here, so that it cannot be repeated without end.
        drift.into_iter().for_each(|(path, manager)| self.fights.record(path, manager, now));
        changed.then_some(Event::Repaired(repair))
    }

    fn refused(&mut self, intent: Intent, refusal: Refusal, sent: &Sent) -> Option<Event> {
        let (bundle, now) = (&sent.context.bundle, sent.now);
        let writes = sent.context.options().writes() && sent.context.options().held_until(&self.key, now).is_none();
        if !matches!(intent, Intent::VerifyClaim(_)) {
            // Authorization comes first, so any answer but these shows that the account has passed it.
            match refusal.category {
                Category::Forbidden => self.verified = false,
                Category::Unavailable | Category::Conflict => {}
                _ => self.verified = true,
            }
        }
        match (refusal.category, intent) {
            (Category::Unavailable, _) => {
                let message = format!("a request failed, and is being retried: {}", refusal.message);
                let retry_at = Some(after(now, self.backoff.delay_after(refusal.category)));
                self.set_trouble(Trouble { reason: Progressing, message, retry_at, retry_on_change: false })
            }
            // A server that is starting forbids everything for a moment, and a delete would follow from believing it.
            (Category::Forbidden, Intent::VerifyClaim(claimant)) if self.backoff.refusals() < 3 => {
                self.fail(
                    Progressing,
                    format!("the right of the Bundle {claimant} to take it over is being checked"),
                    now,
                );
                None
            }
            (Category::Forbidden, Intent::VerifyClaim(claimant)) => {
                self.trouble = None;
                self.backoff.reset();
                self.claimants.retain(|other| *other != claimant);
                None
            }
            (_, Intent::Validate(change))
                if sent
                    .plan
                    .as_ref()
                    .zip(sent.live)
                    .is_some_and(|(plan, live)| recreation::is_valid(&refusal, plan, live)) =>
            {
                self.immutable(change, writes, sent)
            }
            (Category::Forbidden, Intent::Validate(change)) => {
                self.verified = true;
                self.fail(
                    Invalid,
                    format!("the server refuses the change: {}; correct the declaration", change.message),
                    now,
                )
            }
            (Category::Forbidden, _) => {
                let flag = if self.key.namespace == bundle.namespace { "" } else { " --cluster" };
                let way_out = format!(
                    "give the account that right, for example with `trueup grant -n {}{flag}`",
                    bundle.namespace
                );
                let lacks_right = refusal.message.starts_with("user ");
                self.fail(
                    Forbidden,
                    if lacks_right { format!("{}; {way_out}", refusal.message) } else { refusal.message },
                    now,
                )
            }
            (Category::Conflict | Category::Exists, _) => self.await_change(&refusal.message, sent),
            (_, Intent::Verify) => self.trouble.take().and(None),
            (_, Intent::VerifyClaim(claimant)) => self.heir.replace(Box::new(claimant)).and(None),
            (Category::NotFound, Intent::Delete) => {
                self.deleted = sent.live.map(|live| live.uid().into());
                None
            }
            (Category::NotFound, _) => self.await_change(&refusal.message, sent),
            (Category::NoNamespace, _) if sent.live.is_some() => self.await_change(&refusal.message, sent),
            (Category::NoNamespace, _) if !writes => {
                self.only_report("neither it nor its namespace exists".into(), sent)
            }
            (Category::NoNamespace, _) => self.fail(
                Waiting,
                format!("the namespace {} is missing or terminating; create or declare it", self.key.namespace),
                now,
            ),
            // A patch that no longer fits the object fails in the same way as one that is invalid.
            (_, _) if self.has_moved_on(sent) => None,
            (_, Intent::Tidy { additions, .. }) => {
                self.tidying.refused(additions);
                None
            }
            (_, Intent::Delete) => self.fail(
                Invalid,
                format!("the server refuses to delete it, which is being retried: {}", refusal.message),
                now,
            ),
            (Category::UnknownField, _) => self.unknown_field(&refusal, sent),
            (Category::Invalid, intent)
                if sent.live.is_some()
                    && sent.plan.is_some()
                    && !matches!(intent, Intent::Validate(_) | Intent::Disown) =>
            {
                self.look_for_obstacles(intent, refusal, writes, sent)
            }
            (Category::Denied, Intent::Repair(_, drift)) => self.then(Next::Apply(Some(drift))),
            _ => {
                self.fail(Invalid, format!("the server refuses it: {}; correct the declaration", refusal.message), now)
            }
        }
    }

    fn look_for_obstacles(&mut self, intent: Intent, refusal: Refusal, writes: bool, sent: &Sent) -> Option<Event> {
        let (plan, live) = (sent.plan.as_ref()?, sent.live?);
        let rewrite = || {
            let rewrite = plan.rewrite(live, self.retiring.as_deref());
            (rewrite.target, rewrite.declared)
        };
        let (mut clearing, was_patch) = match intent {
            _ if !writes || self.awaits_apply => return self.then(Next::Validate(refusal)),
            Intent::Settle => return self.then(Next::Apply(Some(Vec::new()))),
            Intent::Repair(_, drift) if refusal.causes.is_empty() => return self.then(Next::Apply(Some(drift))),
            Intent::Repair(target, drift) => {
                let settled = self.settlement.as_ref()?.settled.expand()?;
                (Box::new(Clearing::new(live, plan, (target, settled), Some(drift), refusal.clone())), true)
            }
            Intent::Clear(clearing) => (clearing, true),
            intent => (
                Box::new(Clearing::new(live, plan, rewrite(), None, refusal.clone())),
                matches!(intent, Intent::Rewrite(_)),
            ),
        };
        // The causes of a refused apply count list items as the server merged them, so the patch is tried first.
        match !was_patch || clearing.refused(&refusal) {
            true => self.then(Next::Clear(clearing)),
            false => self.then(Next::Validate(clearing.refusal)),
        }
    }

    /// The declaration could be created, so it is the change that the server refuses.
    fn immutable(&mut self, change: Refusal, writes: bool, sent: &Sent) -> Option<Event> {
        let (declaration, live) = (self.declaration.as_ref()?, sent.live?);
        let why = &change.message;
        if !writes {
            return self.only_report(format!("it differs, and the server would refuse a plain update: {why}"), sent);
        }
        match recreation::allow(declaration, live, &change) {
            Ok(()) => self.then(Next::Recreate(live.uid().into())),
            Err((reason, message)) => self.fail(reason, message, sent.now),
        }
    }

    fn unknown_field(&mut self, refusal: &Refusal, sent: &Sent) -> Option<Event> {
        let explained = sent.plan.as_ref().and_then(Plan::explain_pruned);
        let retry_at = match (&explained, sent.crd) {
            (Some(_), _) => None,
            // The server takes a moment to use a CRD that has just been corrected.
            (None, Some(_)) => Some(after(sent.now, self.backoff.next_delay())),
            (None, None) => Some(after(sent.now, LONGEST)),
        };
        let kind = &self.key.kind;
        let message = explained.unwrap_or_else(|| {
            format!("a {kind} has no field {}; correct the spelling, or remove it", refusal.message)
        });
        self.set_trouble(Trouble { reason: FieldsDropped, message, retry_at, retry_on_change: false })
    }

    fn then(&mut self, next: Next) -> Option<Event> {
        self.next = Some(Box::new(next));
        None
    }

    fn has_moved_on(&self, sent: &Sent) -> bool {
        let seen =
            if let Seen::Present(snapshot) = &self.seen { Some(snapshot.resource_version.as_str()) } else { None };
        seen != sent.live.map(Live::resource_version)
    }

    /// Our view is behind. The watch normally corrects it, and the retry is for when it does not.
    fn await_change(&mut self, why: &str, sent: &Sent) -> Option<Event> {
        if !self.has_moved_on(sent) {
            let message = format!("a write is being retried: {why}");
            let retry_at = Some(after(sent.now, self.backoff.delay_after(Category::Conflict)));
            self.trouble = Some(Box::new(Trouble { reason: Progressing, message, retry_at, retry_on_change: true }));
        }
        None
    }

    /// Reports a difference that is not to be written, until the object changes or its hold ends.
    fn only_report(&mut self, message: String, sent: &Sent) -> Option<Event> {
        let retry_at = sent.context.options().held_until(&self.key, sent.now);
        let reason = if retry_at.is_some() { Held } else { Drifted };
        self.trouble = Some(Box::new(Trouble { reason, message, retry_at, retry_on_change: true }));
        None
    }

    fn fail(&mut self, reason: SyncReason, message: String, now: Timestamp) -> Option<Event> {
        let retry_at = Some(after(now, self.backoff.next_delay()));
        self.set_trouble(Trouble { reason, message, retry_at, retry_on_change: false })
    }

    /// A failure is an event only the first time.
    fn set_trouble(&mut self, trouble: Trouble) -> Option<Event> {
        let event = Event::Refused(trouble.reason, trouble.message.clone());
        let is_new = self.trouble.as_ref().is_none_or(|last| last.message != trouble.message);
        self.trouble = Some(Box::new(trouble));
        is_new.then_some(event)
    }
}
