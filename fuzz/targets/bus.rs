//! Messages on the bus, and a Reconciler that is told them.
//!
//! The input is read twice: as one message, and as choices for a run of messages that are valid, or nearly so.
#![no_main]

use std::fmt::Debug;

use bytes::Bytes;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use trueup_core::bundle::{BundleStatus, FINALIZER};
use trueup_core::events::{EventBuffer, Record};
use trueup_core::kubernetes::api_error::ApiError;
use trueup_core::kubernetes::object::{Document, Gvk, Resource, map_at};
use trueup_core::model::declaration::Content;
use trueup_core::model::kind::Kind;
use trueup_core::model::live::Snapshot;
use trueup_core::protocol::message::*;
use trueup_core::protocol::query::{Answer, Query};
use trueup_core::reconcile::{Capacity, Dispatch, Effort, Reconciler};
use trueup_fuzz::{Dice, bundle, deployment, options, stored};
use trueup_proto::{Body, State, Wire, v1};

const NAMES: [&str; 2] = ["a", "b"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut dice = Dice::new(input);
    let (group, kind) =
        dice.pick(&[("apps/v1", "Deployment"), ("batch/v1", "Job"), ("v1", "Secret"), ("v1", "ServiceAccount")]);
    let mut run = Run {
        reconciler: Reconciler::new(bundle()),
        gvk: Gvk::new(group, kind),
        now: Timestamp::UNIX_EPOCH,
        version: 1,
        objects: Default::default(),
        in_flight: Vec::new(),
    };
    let opening = [run.standing(&mut Dice::new(&[])), run.desired(&mut Dice::new(&[])), run.listed()];
    run.receive(news(opening.into()));

    let message = Bytes::copy_from_slice(input);
    decoded::<Command>(message.clone());
    decoded::<v1::Presence>(message.clone());
    decoded::<Reply>(message.clone());
    decoded::<Answer>(message.clone());
    if let Some(Query::Objects(_, selection)) = decoded(message.clone()) {
        assert!(run.reconciler.page(&selection).is_none_or(|page| page.objects.len() <= page.total));
    }
    let mut feed = EventBuffer::new(4);
    for record in decoded::<Vec<Record>>(message.clone()).unwrap_or_default() {
        let mut event = record.to_event(0);
        event["metadata"]["namespace"] = record.bundle.namespace.as_str().into();
        assert_eq!(Record::from_event(&event).as_ref(), Some(&record));
        feed.add(record);
    }
    run.receive(message);
    for _ in 0..32 {
        if !dice.is_spent() {
            run.step(&mut dice);
        }
    }
});

/// What a message says, if it is valid. That must survive being sent on.
fn decoded<M: Wire + Clone + PartialEq + Debug>(bytes: Bytes) -> Option<M> {
    let message = M::decode(bytes).ok()?;
    assert_eq!(M::decode(message.clone().encode()).unwrap(), message);
    Some(message)
}

fn news(updates: Vec<Update>) -> Bytes {
    State { epoch: 1, sequence: 1, body: Body::Updates(bundle(), updates), seen_at: None }.encode()
}

/// Now and then, changes one byte.
fn damaged(dice: &mut Dice, message: Bytes) -> Bytes {
    let mut message = Vec::from(message);
    if dice.below(8) == 7 {
        let place = dice.below(message.len());
        message[place] = dice.below(256) as u8;
    }
    message.into()
}

struct Run {
    reconciler: Reconciler,
    gvk: Gvk,
    now: Timestamp,
    version: usize,
    /// The last that was written to each of [`NAMES`].
    objects: [Value; 2],
    in_flight: Vec<Dispatch>,
}

impl Run {
    fn receive(&mut self, message: Bytes) {
        if let Some(State { body: Body::Updates(_, updates), .. }) = decoded(message) {
            updates.into_iter().for_each(|update| self.reconciler.update(update, None));
        }
        self.poll();
    }

    fn poll(&mut self) {
        for dispatch in self.reconciler.poll(self.now, Capacity { repair: 2, bulk: 2 }, Effort::All) {
            assert!(self.in_flight.iter().all(|sent| sent.target != dispatch.target), "two commands are in flight");
            assert_eq!(Command::decode(dispatch.command.clone().encode()).unwrap(), dispatch.command);
            self.in_flight.push(dispatch);
        }
        let records = self.reconciler.take_records();
        assert_eq!(decoded(records.clone().encode()), Some(records));
    }

    fn step(&mut self, dice: &mut Dice) {
        self.version += 1;
        let update = match dice.below(16) {
            0 => self.desired(dice),
            1 => self.standing(dice),
            2 => self.listed(),
            3 => dice.pick(&[Update::Gone, Update::Kind(self.gvk.clone(), KindState::Unknown)]),
            4 => {
                self.now += SignedDuration::from_secs(dice.pick(&[1, 10, 1000]));
                return self.poll();
            }
            5..10 => self.observed(dice),
            _ => return self.answer(dice),
        };
        self.receive(damaged(dice, news(vec![update])));
    }

    fn object(&self, name: &str) -> Value {
        let mut object = deployment(name);
        (object["apiVersion"], object["kind"]) = (self.gvk.api_version().into(), self.gvk.kind.as_str().into());
        object
    }

    fn desired(&self, dice: &mut Dice) -> Update {
        let objects: Vec<_> =
            NAMES[dice.below(3)..].iter().map(|name| Document::new(&dice.edited(self.object(name)))).collect();
        Update::Desired(Desired {
            generation: dice.pick(&[self.version as i64, i64::MAX, i64::MIN]),
            deleting: dice.below(8) == 7,
            options: options(dice, &self.gvk.kind),
            content: Content::read(&objects, "ns", None),
            ..Desired::default()
        })
    }

    fn standing(&self, dice: &mut Dice) -> Update {
        let mut status = BundleStatus::default();
        status.kinds.push(self.gvk.group_kind());
        Update::BundleMeta(BundleMeta {
            resource_version: self.version.to_string(),
            finalizers: vec![FINALIZER.into()],
            status: serde_json::from_value(dice.edited(json!(status))).unwrap_or(status),
            ..BundleMeta::default()
        })
    }

    fn listed(&self) -> Update {
        let resource = Resource { gvk: self.gvk.clone(), plural: "things".into(), namespaced: true };
        Update::Kind(self.gvk.clone(), KindState::Listed(Kind { resource, crd: None }))
    }

    fn snapshot(&self, dice: &mut Dice, written: &Value) -> Snapshot {
        let edited = dice.edited(written.clone());
        let managers = [("trueup", written), (dice.pick(&["kubectl-edit", "operator"]), &edited)];
        let object = stored(edited.clone(), self.version, &managers[..1 + dice.below(2)]);
        Snapshot { resource_version: self.version.to_string(), object: Document::new(&dice.edited(object)) }
    }

    fn observed(&self, dice: &mut Dice) -> Update {
        let index = dice.below(NAMES.len());
        let written = if self.objects[index].is_null() { &self.object(NAMES[index]) } else { &self.objects[index] };
        let presence = match dice.below(6) {
            0 => Presence::Absent { as_of: self.version.to_string() },
            1 => Presence::Deleted(self.snapshot(dice, written)),
            _ => Presence::Present(self.snapshot(dice, written)),
        };
        let key = self.gvk.key("ns", NAMES[index]);
        Update::Observed(Observed::new(key, presence))
    }

    fn answer(&mut self, dice: &mut Dice) {
        if self.in_flight.is_empty() {
            return;
        }
        let Dispatch { target, command, .. } = self.in_flight.remove(dice.below(self.in_flight.len()));
        let outcome: Outcome = match (dice.below(4), command.action) {
            (3, _) => Err(refusal(dice)),
            (_, Action::Object { name, write, dry_run, .. }) => {
                let index = usize::from(name == NAMES[1]);
                let mut written = match write {
                    Write::Apply(body) | Write::Create(body) => body.parse().unwrap(),
                    _ => self.objects[index].clone(),
                };
                map_at(&mut written, &["metadata"]).retain(|field, _| field != "uid" && field != "resourceVersion");
                let snapshot = self.snapshot(dice, &written);
                if !dry_run {
                    self.objects[index] = written;
                }
                Ok(snapshot)
            }
            _ => Ok(Snapshot { resource_version: self.version.to_string(), ..Snapshot::default() }),
        };
        let reply = Reply::from(outcome);
        let outcome = decoded(damaged(dice, reply.clone().encode())).unwrap_or(reply).outcome;
        self.reconciler.finish(&target, outcome, self.now);
        self.poll();
    }
}

fn refusal(dice: &mut Dice) -> ApiError {
    let start = dice.pick(&["spec.", "spec.template.spec.containers[0].", "spec.template.spec.containers[", ""]);
    let cause = json!({
        "field": format!("{start}{}", dice.word()),
        "reason": dice.pick(&["FieldValueInvalid", "FieldValueDuplicate", "FieldValueForbidden"]),
        "message": format!("Invalid value: {}: field is immutable", dice.word()),
    });
    let status =
        json!({"reason": dice.pick(&["", "AlreadyExists"]), "message": dice.word(), "details": {"causes": [cause]}});
    ApiError::from_status(dice.pick(&[422, 409, 404, 403, 400, 500]), &dice.edited(status), dice.flip())
}
