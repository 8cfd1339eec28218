//! Decides whether an object that cannot be changed in place is deleted and created anew.
//!
//! The question arises after the server has refused a change, and a dry run has tried to create the object.

use std::collections::BTreeMap;

use serde_json::Value;

use super::apply::Plan;
use super::reason::{NotRecreated, Reason};
use crate::bundle::PRUNE;
use crate::diff::{self, Path};
use crate::kubernetes::api_error::{ApiError, Category, Cause};
use crate::kubernetes::object::{ObjectKey, as_map, map_at};
use crate::kubernetes::{kinds, quantity};
use crate::model::declaration::{Declaration, keep_marks};
use crate::model::live::Live;

/// A change that the server has refused, to a declaration that could be created.
pub struct Refused<'a> {
    pub declaration: &'a Declaration,
    pub live: &'a Live,
    pub bundle_uid: &'a str,
    pub error: &'a ApiError,
    /// Whether the declaration has changed. If not, it is the object that has.
    pub is_new_declaration: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    Recreate,
    Refuse(Reason),
}

pub fn verdict(refused: Refused) -> Verdict {
    let message = refused.error.message.clone();
    if !is_about_an_immutable_field(refused.error) {
        return Verdict::Refuse(Reason::ChangeRefused(message));
    }
    match obstacle(refused) {
        Some(obstacle) => Verdict::Refuse(Reason::Immutable(message, obstacle)),
        None => Verdict::Recreate,
    }
}

fn is_about_an_immutable_field(error: &ApiError) -> bool {
    let is_in_status =
        |cause: &Cause| Path::from_server(&cause.field).steps().first().is_some_and(|step| step == "status");
    // A patch that does not fit the object fails with a cause of that name.
    let failed_validation = |cause: &Cause| cause.reason.starts_with("FieldValue") && cause.field != "patch";
    match error.category {
        Category::Denied => error.calls_immutable(),
        _ => error.causes.iter().any(failed_validation) && !error.causes.iter().any(is_in_status),
    }
}

fn obstacle(Refused { declaration, live, bundle_uid, is_new_declaration, .. }: Refused) -> Option<NotRecreated> {
    if kinds::traits(&declaration.key).container {
        return Some(NotRecreated::Container);
    }
    if !is_new_declaration {
        return Some(NotRecreated::Drift);
    }
    if !declaration.recreate {
        return Some(NotRecreated::NotAsked);
    }
    let declared_marks = keep_marks(&declaration.body.parse().unwrap_or_default());
    // A mark that trueup has written is that of the last declaration, which this one replaces.
    let added_marks = keep_marks(&live.object).into_iter().filter(|mark| {
        let owners = live.owners.owning(&live.object, &Path::of(["metadata", mark.section, mark.name]));
        !owners.iter().any(|owner| owner.is_trueup())
    });
    if let Some(mark) = declared_marks.into_iter().chain(added_marks).next() {
        return Some(if mark.name == PRUNE { NotRecreated::Protected } else { NotRecreated::Marked(mark.name) });
    }
    if !declaration.deletable {
        return Some(NotRecreated::Protected);
    }
    live.foreign_controller(bundle_uid).map(|_| NotRecreated::Controlled)
}

/// What to create by dry run, to learn whether the declaration is valid.
///
/// A Service goes without the addresses that the old one holds, since the server allocates before it validates.
pub fn trial(plan: &Plan, live: &Live) -> Value {
    let mut trial = plan.declared.clone();
    if !kinds::is_service(&ObjectKey::of(&trial)) {
        return trial;
    }
    let held = kinds::service_addresses(&live.object);
    let is_held = |address: &Value| address != "None" && held.contains(&address);
    let spec = map_at(&mut trial, &["spec"]);
    spec.retain(|field, value| match field.as_str() {
        "clusterIP" | "healthCheckNodePort" => !is_held(value),
        "clusterIPs" => !is_held(&value[0]),
        _ => true,
    });
    for port in spec.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten() {
        if is_held(&port["nodePort"]) {
            as_map(port).remove("nodePort");
        }
    }
    trial
}

/// Whether the create of that [`trial`] was refused only because of the existing object: its name, or its share of a quota.
pub fn is_valid(create: &ApiError, plan: &Plan, live: &Live) -> bool {
    match create.category {
        Category::Exists => true,
        // A quota is the last check that the server makes.
        Category::Forbidden => {
            create.exceeded_quota().is_some_and(|amounts| fits_without(amounts, &plan.declared, &live.object))
        }
        _ => false,
    }
}

/// Whether the new object fits in a quota once the old one is gone. `amounts` is `requested: …, used: …, limited: …`.
fn fits_without(amounts: &str, new: &Value, old: &Value) -> bool {
    let used = amounts_of(amounts, "used: ");
    let limits = amounts_of(amounts, "limited: ");
    let fits = |resource: &str, used: f64| {
        let is_within = used > 0. && limits.get(resource).is_some_and(|limit| used <= *limit);
        is_within && (counts_objects(resource) || !asks_for_more(new, old))
    };
    !used.is_empty() && used.len() == limits.len() && used.iter().all(|(resource, used)| fits(resource, *used))
}

/// The amount of each resource in one part of a quota's refusal.
fn amounts_of<'a>(amounts: &'a str, label: &str) -> BTreeMap<&'a str, f64> {
    let part = amounts.split(", ").find_map(|part| part.strip_prefix(label)).unwrap_or_default();
    let entries = part.split(',').filter_map(|entry| entry.split_once('='));
    entries.filter_map(|(resource, amount)| Some((resource, quantity::parse(amount)?))).collect()
}

/// Whether every object of a kind takes the same share of this part of a quota.
fn counts_objects(resource: &str) -> bool {
    let legacy = ["configmaps", "persistentvolumeclaims", "pods", "replicationcontrollers", "secrets", "services"];
    resource.starts_with("count/") || legacy.contains(&resource)
}

/// Whether the new object may take more of a quota than the old one.
fn asks_for_more(new: &Value, old: &Value) -> bool {
    const COUNTED: [&str; 7] =
        ["resources", "containers", "initContainers", "ports", "type", "storageClassName", "overhead"];
    let raises = |change: &diff::Change| {
        let steps = change.path.steps();
        let is_counted = match steps {
            [_, field] | [_, field, _] => COUNTED.contains(&field.as_str()),
            _ => steps.iter().any(|step| step == "resources"),
        };
        let amount = |value: &Option<Value>| value.as_ref().and_then(quantity::amount);
        let is_no_more = amount(&change.desired).zip(amount(&change.actual)).is_some_and(|(new, old)| new <= old);
        is_counted && change.desired.is_some() && !is_no_more
    };
    diff::changes(old, new).iter().any(raises)
}
