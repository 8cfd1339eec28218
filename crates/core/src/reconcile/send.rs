//! Turns a decision into a report and, if there is room, a command.

use serde_json::{Value, json};

use super::Capacity;
use super::decide::{Decision, Look};
use super::entry::{Entry, Evaluation, Intent, Pending, Step};
use super::ledger::{Activity, Gate};
use crate::bundle::SyncReason::{self, *};
use crate::kubernetes::object::Document;
use crate::model::kind::Kind;
use crate::model::live::{Drift, Live};
use crate::model::tracking::Tracking;
use crate::plan::apply::Plan;
use crate::protocol::message::{Action, Lane, Write};
use crate::text::some_of;

/// As much as is known of the object that a decision is about.
type Subject<'a> = (Option<&'a Kind>, Option<&'a Plan<'a>>, Option<&'a Live>);

impl Intent {
    fn lane(&self) -> Lane {
        match self {
            Self::Apply(Some(_)) | Self::Repair(..) | Self::Tidy { .. } => Lane::Repair,
            Self::Clear(clearing) if clearing.drift.is_some() => Lane::Repair,
            _ => Lane::Bulk,
        }
    }

    pub(super) fn drift(&self) -> Option<&Drift> {
        match self {
            Self::Apply(drift) => drift.as_ref(),
            Self::Repair(_, drift) => Some(drift),
            Self::Clear(clearing) => clearing.drift.as_ref(),
            _ => None,
        }
    }

    pub(super) fn is_dry_run(&self) -> bool {
        match self {
            Self::Verify | Self::VerifyClaim(_) | Self::Settle | Self::Validate(_) => true,
            Self::Clear(clearing) => !clearing.is_done(),
            Self::Tidy { dry_run, .. } => *dry_run,
            _ => false,
        }
    }

    fn write(&self, plan: Option<&Plan>, live: Option<&Live>) -> Option<Write> {
        let patch = |patch: Value| Write::Patch(Document::new(&patch));
        Some(match self {
            Self::Verify | Self::VerifyClaim(_) => patch(json!([])),
            Self::Settle | Self::Apply(_) => Write::Apply(Document::new(&plan?.guarded(plan?.body()))),
            Self::Validate(_) => Write::Create(Document::new(&plan?.declared)),
            Self::Repair(target, _) | Self::Rewrite(target) => patch(live?.patch_to(target)),
            Self::Clear(clearing) => patch(live?.patch_to(&clearing.attempt())),
            Self::Tidy { additions, .. } => {
                let mut target = live?.object.clone();
                additions.iter().for_each(|(path, _)| drop(path.remove_from(&mut target)));
                plan?.follow_twins(&live?.object, &mut target);
                patch(live?.patch_to(&target))
            }
            Self::Disown => patch(live?.disowning_patch()),
            Self::HandOver(heir) => {
                let mut target = live?.object.clone();
                Tracking {
                    bundle: heir.to_string(),
                    uid: heir.uid.clone(),
                    digest: String::new(),
                    ..live?.tracking.clone()?
                }
                .put_on(&mut target);
                patch(live?.patch_to(&target))
            }
            Self::Delete => {
                Write::Delete { uid: live?.uid().into(), resource_version: live?.resource_version().into() }
            }
        })
    }
}

impl Entry {
    pub(super) fn act(
        &mut self,
        decision: Decision,
        mut look: Look,
        subject: Subject,
        room: &mut Capacity,
    ) -> Evaluation {
        let step = match decision {
            Decision::Drop => Step::Drop,
            Decision::Unknown => Step::Rest,
            Decision::Rest(reason, message) => {
                if reason != FieldsDropped && !look.report.done {
                    self.trouble = None;
                    self.backoff.reset();
                }
                look.say(reason, message, Activity::Idle);
                Step::Rest
            }
            Decision::Await(gate) => {
                look.await_gate(gate);
                Step::Await(gate)
            }
            Decision::Send(intent) => self.send(intent, &mut look, subject, room),
        };
        look.conclude(step)
    }

    /// The evaluation of an entry that waits for an outcome. Its last report stands unless it has been taken back.
    pub(super) fn in_flight(&self, mut look: Look) -> Evaluation {
        if let Some(report) = look.ledger.report(&self.key) {
            look.report = report.clone();
        }
        look.conclude(Step::Rest)
    }

    fn send(&mut self, intent: Intent, look: &mut Look, (kind, plan, live): Subject, room: &mut Capacity) -> Step {
        let activity = if intent.is_dry_run() { Activity::Checking } else { Activity::Writing };
        match (&self.trouble, self.fights.contest()) {
            // The last failure stays on show during a retry, so that the status does not flicker.
            (Some(trouble), _) => {
                let is_passing =
                    trouble.reason == Progressing && trouble.retry_on_change && self.backoff.failures() < 3;
                look.say(trouble.reason, trouble.message.clone(), if is_passing { activity } else { Activity::Idle });
                if trouble.retry_at.is_none_or(|retry_at| look.now < retry_at) {
                    look.wake_at(trouble.retry_at);
                    return Step::Rest;
                }
            }
            (None, Some(contest)) => look.say(Contested, contest, Activity::Idle),
            (None, None) if activity == Activity::Writing => {
                look.say(Progressing, "it is being written".into(), activity)
            }
            (None, None) => {}
        }
        let (lane, Some(kind)) = (intent.lane(), kind) else { return Step::Rest };
        if *room.of(lane) == 0 {
            return Step::Queue(lane);
        }
        let Some(write) = intent.write(plan, live) else { return Step::Rest };
        *room.of(lane) -= 1;
        let (namespace, name) = (self.key.namespace.clone(), self.key.name.clone());
        let action =
            Action::Object { resource: kind.resource.clone(), namespace, name, write, dry_run: intent.is_dry_run() };
        let bundle = if let Intent::VerifyClaim(claimant) = &intent { claimant } else { &look.context.bundle };
        let command = look.context.command(bundle, action, look.now);
        let origin = self.overtaken.take().or_else(|| self.origin.clone()).filter(|origin| origin.is_recent(look.now));
        self.pending = Some(Box::new(Pending { intent, epoch: self.epoch, live: live.cloned(), origin }));
        Step::Send(lane, Box::new(command))
    }
}

impl Look<'_> {
    fn say(&mut self, reason: SyncReason, message: String, activity: Activity) {
        (self.report.sync, self.report.message, self.report.activity) = (reason, message, activity);
    }

    fn await_gate(&mut self, gate: Gate) {
        self.report.gate = Some(gate);
        let message = match gate {
            Gate::Prepared => return self.say(Progressing, "it is about to be written".into(), Activity::Writing),
            Gate::Containers(_) => {
                return self.say(Progressing, "Namespaces and CRDs go first".into(), Activity::Writing);
            }
            Gate::Dependencies => {
                format!("it waits until these Bundles exist and are Ready: {}", some_of(self.context.unready()))
            }
            Gate::Wave(wave) => {
                format!("it is in wave {wave}, and waits until the lower waves are in sync and healthy")
            }
            Gate::Readable => {
                "it seems no longer declared, and is kept until all of the declaration can be read".into()
            }
            Gate::Applied => "it is no longer declared, and is kept until every declared object is applied".into(),
            Gate::Turn(_) => "it is no longer declared, and is deleted once the higher waves are gone".into(),
        };
        self.say(Waiting, message, Activity::Idle);
    }

    fn conclude(self, step: Step) -> Evaluation {
        Evaluation { step, report: self.report, wake: self.wake, job: self.job }
    }
}
