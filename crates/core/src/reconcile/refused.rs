//! Works out what follows when a command for an object has failed: another step, a later try, or a report.

use jiff::Timestamp;

use super::entry::{Entry, Intent, Next, Seen, Trouble};
use super::finish::Sent;
use super::{Event, after};
use crate::bundle::SyncReason::{self, *};
use crate::kubernetes::api_error::{ApiError, Category};
use crate::kubernetes::backoff::LONGEST;
use crate::model::live::Live;
use crate::plan::apply::Plan;
use crate::plan::conflict_search::ConflictSearch;
use crate::plan::recreate;

impl Entry {
    pub(super) fn refused(&mut self, intent: Intent, refusal: ApiError, sent: &Sent) -> Option<Event> {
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
                    .is_some_and(|(plan, live)| recreate::is_valid(&refusal, plan, live)) =>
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

    fn look_for_obstacles(&mut self, intent: Intent, refusal: ApiError, writes: bool, sent: &Sent) -> Option<Event> {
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
                (Box::new(ConflictSearch::new(live, plan, (target, settled), Some(drift), refusal.clone())), true)
            }
            Intent::Clear(clearing) => (clearing, true),
            intent => (
                Box::new(ConflictSearch::new(live, plan, rewrite(), None, refusal.clone())),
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
    fn immutable(&mut self, change: ApiError, writes: bool, sent: &Sent) -> Option<Event> {
        let (declaration, live) = (self.declaration.as_ref()?, sent.live?);
        let why = &change.message;
        if !writes {
            return self.only_report(format!("it differs, and the server would refuse a plain update: {why}"), sent);
        }
        match recreate::allow(declaration, live, &change) {
            Ok(()) => self.then(Next::Recreate(live.uid().into())),
            Err((reason, message)) => self.fail(reason, message, sent.now),
        }
    }

    fn unknown_field(&mut self, refusal: &ApiError, sent: &Sent) -> Option<Event> {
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

    fn has_moved_on(&self, sent: &Sent) -> bool {
        let seen =
            if let Seen::Present(snapshot) = &self.seen { Some(snapshot.resource_version.as_str()) } else { None };
        seen != sent.live.map(Live::resource_version)
    }

    /// Our view is behind. The watch normally corrects it, and the retry is for when it does not.
    pub(super) fn await_change(&mut self, why: &str, sent: &Sent) -> Option<Event> {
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

    pub(super) fn fail(&mut self, reason: SyncReason, message: String, now: Timestamp) -> Option<Event> {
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
