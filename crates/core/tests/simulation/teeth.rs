//! Takes each guard out, from outside the product, and shows that a seed then breaks the promise.

use std::borrow::Cow;

use jiff::Timestamp;
use serde_json::Value;
use trueup_core::bundle::MANAGER;
use trueup_core::kubernetes::object::{Document, ObjectKey, annotation, map_at, text};
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::tracking::{ANNOTATION, Tracking};
use trueup_core::protocol::guard::is_delete;
use trueup_core::protocol::message::{Action, Command, Presence, Update, Write};
use trueup_core::protocol::sequence::Order;

use crate::promise::{Breach, Promise};
use crate::server::Bundle;
use crate::world::World;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Guard {
    CreatePrecondition,
    ApplyPreconditions,
    PatchPreconditions,
    DeletePreconditions,
    BundleUid,
    Generation,
    Deadline,
    ReadBeforeDelete,
    ReadBeforeOverwrite,
    Sequence,
    TrackingNamesBundle,
    TrackingNamesObject,
    TrackingWriter,
}

pub fn strip_preconditions(without: Option<Guard>, action: &Action) -> Cow<'_, Action> {
    let Some(guard) = without else { return Cow::Borrowed(action) };
    let mut action = action.clone();
    match &mut action {
        Action::Object { write: Write::Apply(document), .. } => {
            let mut body = document.parse().unwrap();
            let metadata = map_at(&mut body, &["metadata"]);
            let creates = metadata.remove("uid").is_none();
            metadata.remove("resourceVersion");
            if guard == if creates { Guard::CreatePrecondition } else { Guard::ApplyPreconditions } {
                *document = Document::new(&body);
            }
        }
        Action::Object { write: Write::Patch(document), .. } if guard == Guard::PatchPreconditions => {
            let mut patch: Vec<Value> = serde_json::from_slice(&document.0).unwrap();
            patch
                .retain(|operation| !matches!(text(&operation["path"]), "/metadata/uid" | "/metadata/resourceVersion"));
            *document = Document::new(&patch);
        }
        Action::Object { write: Write::Delete { uid, resource_version }, .. }
            if guard == Guard::DeletePreconditions =>
        {
            (*uid, *resource_version) = Default::default();
        }
        _ => {}
    }
    Cow::Owned(action)
}

/// Makes a command pass one of the applier's checks, given the Bundle that has its name.
pub fn disguise_command<'a>(without: Option<Guard>, command: &'a Command, named: Option<&Bundle>) -> Cow<'a, Command> {
    Cow::Owned(match (without, named) {
        (Some(Guard::Deadline), _) => Command { deadline: Timestamp::MAX, ..command.clone() },
        (Some(Guard::Generation), Some(bundle)) => Command { generation: bundle.generation, ..command.clone() },
        // The generations of two Bundles cannot be compared.
        (Some(Guard::BundleUid), Some(bundle)) if bundle.id != command.bundle => {
            Command { bundle: bundle.id.clone(), generation: bundle.generation, ..command.clone() }
        }
        _ => return Cow::Borrowed(command),
    })
}

pub fn keeps_fresh_read(without: Option<Guard>, command: &Command) -> bool {
    without != Some(if is_delete(command) { Guard::ReadBeforeDelete } else { Guard::ReadBeforeOverwrite })
}

pub fn order(without: Option<Guard>, order: Order) -> Order {
    if without == Some(Guard::Sequence) && matches!(order, Order::Gap(_)) { Order::Next } else { order }
}

/// Makes an object's tracking pass one of the state machine's checks.
pub fn disguise_object(without: Option<Guard>, object: &mut Value) {
    if without == Some(Guard::TrackingNamesObject)
        && let Some(tracking) = annotation(object, ANNOTATION).and_then(|text| serde_json::from_str(text).ok())
    {
        Tracking { object: ObjectKey::of(object).id(), ..tracking }.put_on(object);
    }
    if without == Some(Guard::TrackingWriter) {
        let entries = object["metadata"]["managedFields"].as_array_mut().into_iter().flatten();
        entries
            .filter(|entry| entry["fieldsV1"]["f:metadata"].is_object())
            .for_each(|entry| entry["manager"] = MANAGER.into());
    }
}

pub fn disguise_update(without: Option<Guard>, bundle: &BundleId, mut update: Update) -> Update {
    if let (Some(Guard::TrackingNamesBundle), Update::Observed(observed)) = (without, &mut update)
        && let Presence::Present(snapshot) = &mut observed.presence
    {
        let mut object = snapshot.object.parse().unwrap();
        if let Some(tracking) = annotation(&object, ANNOTATION).and_then(|text| Tracking::parse(text, &observed.key)) {
            Tracking { uid: bundle.uid.clone(), ..tracking }.put_on(&mut object);
            snapshot.object = Document::new(&object);
        }
    }
    update
}

fn assert_needed(guard: Guard, promise: Promise) {
    let breaks = |seed: &u64| matches!(crate::play(&mut World::new(*seed, Some(guard))), Err(Breach(broken, _)) if broken == promise);
    let seed = (0..crate::SEEDS).find(breaks).unwrap_or_else(|| panic!("no seed breaks {promise:?} without {guard:?}"));
    assert_eq!(crate::play(&mut World::new(seed, None)), Ok(()), "SEED={seed} fails with every guard in place");
    println!("without {guard:?}, seed {seed} breaks {promise:?}");
}

macro_rules! needed {
    ($($test:ident: $guard:ident, $promise:ident;)*) => {
        $(#[test] fn $test() { assert_needed(Guard::$guard, Promise::$promise) })*
    };
}

needed! {
    a_create_needs_its_precondition: CreatePrecondition, NeverGoesBack;
    an_apply_needs_its_preconditions: ApplyPreconditions, NeverGoesBack;
    a_patch_needs_its_preconditions: PatchPreconditions, NeverGoesBack;
    a_delete_needs_its_preconditions: DeletePreconditions, KeepsOthers;
    a_command_needs_its_bundle_uid: BundleUid, KeepsDeclared;
    a_command_needs_its_generation: Generation, KeepsDeclared;
    a_command_needs_its_deadline: Deadline, KeepsDeclared;
    a_delete_needs_a_fresh_read: ReadBeforeDelete, KeepsDeclared;
    an_overwrite_needs_a_fresh_read: ReadBeforeOverwrite, NeverGoesBack;
    the_stream_needs_its_sequence: Sequence, Converges;
    tracking_must_name_the_bundle: TrackingNamesBundle, KeepsOthers;
    tracking_must_name_the_object: TrackingNamesObject, KeepsOthers;
    tracking_must_be_written_by_trueup: TrackingWriter, KeepsOthers;
}
