//! Compares a live object with a declaration, for a caller who has applied that server-side under any name.

use json_patch::Patch;
use serde_json::Value;

use super::drift::enforce;
use super::fields::FieldSet;
use super::mask::Mask;
use super::owners::Owners;
use super::patch::{changes, patch};
use super::path::Path;
use super::retire::retire;
use super::settled::Settled;
use crate::kubernetes::object::{ObjectKey, is_zero, items, text};

/// The reply that a [`Settled`] was made from.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Reply {
    object: Value,
    /// The field manager that applied the declaration, if the reply shows one.
    manager: Option<String>,
}

/// Why documents cannot be compared without guessing whose a field is.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Unusable {
    #[error("the reply is about {reply}, and not about {other}; give the reply to an apply of this very object")]
    OtherObject { reply: String, other: String },
    #[error(
        "the reply has no managedFields of a server-side apply of the desired object; get it with \
         `kubectl apply --server-side --dry-run=server --show-managed-fields -o json`"
    )]
    NoApply,
    #[error("the actual object has {0}, and no managedFields to say whose that is; get it with --show-managed-fields")]
    NoOwners(Path),
}

impl Settled {
    /// Settles `declared` by the reply to its server-side apply, which may be a dry run, and by any field manager.
    pub fn from_reply(declared: &Value, reply: &Value) -> Self {
        let manager = applier(declared, reply);
        let settled = Self::new(declared, reply, &owners_for(reply, manager.as_deref()));
        Self(settled.0, Some(Box::new(Reply { object: reply.clone(), manager })))
    }

    /// The patch that undoes the drift in `actual`, and removes what the reply's field manager applied before and no
    /// longer declares. It touches nothing else.
    ///
    /// Without `managedFields`, lists are compared whole. [`against_reply`] refuses such input instead.
    pub fn repair(&self, actual: &Value) -> Patch {
        let reply = self.1.as_deref();
        let owners = owners_for(actual, reply.and_then(|reply| reply.manager.as_deref()));
        let mut target = enforce(self, actual, &owners, &Mask::default(), &[]).target;
        retire(&mut target, self, &FieldSet::default(), &owners, &Mask::default());
        if let Some(reply) = reply.filter(|reply| reply.is_dry_run_on(actual) && !has_owners(actual)) {
            // From the last, since a path may pick an item by its index.
            for path in reply.lacks(&target).iter().rev() {
                path.remove_from(&mut target);
            }
        }
        patch(actual, &target)
    }
}

/// [`Settled::repair`] for the `reply` to an apply of `declared`, unless the documents do not say enough for it.
pub fn against_reply(actual: &Value, declared: &Value, reply: &Value) -> Result<Patch, Unusable> {
    let key = ObjectKey::of(reply);
    for other in [ObjectKey::of(declared), ObjectKey::of(actual)] {
        let namespace = if other.namespace.is_empty() { key.namespace.clone() } else { other.namespace.clone() };
        if !other.name.is_empty() && (ObjectKey { namespace, ..other.clone() }) != key {
            return Err(Unusable::OtherObject { reply: key.to_string(), other: other.to_string() });
        }
    }
    let settled = Settled::from_reply(declared, reply);
    let known = settled.1.as_deref().filter(|reply| reply.manager.is_some() || !has_content(declared));
    let known = known.ok_or(Unusable::NoApply)?;
    if !has_owners(actual)
        && !known.is_dry_run_on(actual)
        && let Some(path) = known.lacks(actual).into_iter().next()
    {
        return Err(Unusable::NoOwners(path));
    }
    Ok(settled.repair(actual))
}

impl Reply {
    /// Then what the reply lacks is just what the apply removes.
    fn is_dry_run_on(&self, actual: &Value) -> bool {
        let version = text(&actual["metadata"]["resourceVersion"]);
        !version.is_empty() && version == self.object["metadata"]["resourceVersion"]
    }

    /// The content of `object` that the reply does not have.
    fn lacks(&self, object: &Value) -> Vec<Path> {
        let removed = changes(object, &self.object).into_iter().filter(|change| change.desired.is_none());
        let is_content = |path: &Path| match path.steps() {
            [first, second, ..] if first == "metadata" => ["labels", "annotations"].contains(&second.as_str()),
            steps => steps.first().is_some_and(|first| first != "status"),
        };
        removed.map(|change| change.path).filter(is_content).collect()
    }
}

fn has_owners(object: &Value) -> bool {
    !items(&object["metadata"]["managedFields"]).is_empty()
}

/// An apply of nothing but a name leaves no entry in `managedFields`.
fn has_content(declared: &Value) -> bool {
    let mut fields = declared.as_object().into_iter().flatten();
    fields.any(|(name, value)| match name.as_str() {
        "apiVersion" | "kind" => false,
        "metadata" => !is_zero(&value["labels"]) || !is_zero(&value["annotations"]),
        _ => !is_zero(value),
    })
}

fn owners_for(object: &Value, manager: Option<&str>) -> Owners {
    let owners = Owners::parse(&object["metadata"]["managedFields"]);
    match manager {
        Some(manager) => owners.seen_by(manager),
        None => owners,
    }
}

/// The manager whose apply owns the most of the declaration, and nothing besides. Among equals it is the latest.
fn applier(declared: &Value, reply: &Value) -> Option<String> {
    const MOST_CANDIDATES: usize = 16;
    let owners = Owners::parse(&reply["metadata"]["managedFields"]);
    let literal = Settled::assumed(declared, reply, &owners.all());
    let appliers = owners.iter().filter(|owner| owner.applies && owner.subresource.is_empty()).take(MOST_CANDIDATES);
    let candidates = appliers.filter(|owner| {
        let retired =
            retire(&mut reply.clone(), &literal, &FieldSet::default(), &Owners::of_trueup(owner), &Mask::default());
        owner.is_trueup() || retired.found.paths.is_empty()
    });
    let best =
        candidates.max_by_key(|owner| (owner.fields.encode().to_string().len(), owner.time(), owner.is_trueup()));
    best.map(|owner| owner.manager.clone())
}
