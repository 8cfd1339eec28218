//! Takes in the outcome of a command for an object. A failure goes on to `refused`.

use jiff::Timestamp;

use super::context::Context;
use super::entry::{Entry, Intent, Next, Pending, Seen, Settlement};
use super::{Blame, Event, after};
use crate::bundle::Repair;
use crate::bundle::SyncReason::Invalid;
use crate::crd::Version;
use crate::diff::{self, Settled};
use crate::kubernetes::api_error::Category;
use crate::kubernetes::kinds;
use crate::model::compact::{CompactSettled, CompactSnapshot};
use crate::model::live::Snapshot;
use crate::model::live::{Drift, Live};
use crate::plan::apply::Plan;
use crate::protocol::message::{KindState, Origin, Outcome};
use crate::text::some_of;

/// The circumstances in which a command was sent.
pub(super) struct Sent<'a> {
    pub context: &'a Context,
    pub crd: Option<&'a Version>,
    pub plan: Option<Plan<'a>>,
    pub live: Option<&'a Live>,
    origin: Option<&'a Origin>,
    pub now: Timestamp,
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

    pub(super) fn then(&mut self, next: Next) -> Option<Event> {
        self.next = Some(Box::new(next));
        None
    }
}
