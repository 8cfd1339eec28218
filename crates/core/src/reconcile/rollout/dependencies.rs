//! The Bundles in `dependsOn`. One in another namespace counts only once the ServiceAccount is seen to get it.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::requests::{Outbox, Slot};
use crate::bundle::{API_VERSION, Dependency, KIND, PLURAL, SyncReason};
use crate::kubernetes::api_error::Category;
use crate::kubernetes::object::{Gvk, Resource};
use crate::plan::reason::Reason;
use crate::protocol::message::{Action, BundleMeta, Command, Outcome};
use crate::reconcile::dispatch::CommandTarget;

#[derive(Default)]
pub struct Dependencies {
    /// Those in other namespaces, as `NAMESPACE/NAME`.
    foreign: BTreeMap<String, Access>,
    asked: Option<String>,
    slot: Slot,
    /// As the watcher has them.
    reported_unready: Vec<String>,
    cycle: Vec<String>,
    /// With those of which the Bundle may not know.
    unready: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Access {
    Unknown,
    /// With the order in which they are asked about again.
    Denied(u64),
    Allowed,
}

impl Dependencies {
    /// Starts over, for other dependencies or another ServiceAccount.
    pub fn declare(&mut self, depends_on: &[Dependency], namespace: &str) {
        let foreign = depends_on.iter().filter(|dependency| dependency.target(namespace).0 != namespace);
        self.foreign = foreign.map(|dependency| (dependency.name.clone(), Access::Unknown)).collect();
        self.asked = None;
        self.slot.end_backoff();
        self.update();
    }

    pub fn observe(&mut self, meta: &BundleMeta) {
        self.reported_unready = meta.unready.clone();
        self.cycle = meta.cycle.clone();
        self.update();
    }

    fn update(&mut self) {
        let unconfirmed = self.foreign.iter().filter(|(_, access)| **access != Access::Allowed).map(|(name, _)| name);
        self.unready = self.reported_unready.iter().chain(unconfirmed).chain(self.cycle.first()).cloned().collect();
        self.unready.sort();
        self.unready.dedup();
    }

    pub fn unready(&self) -> &[String] {
        &self.unready
    }

    pub fn is_checking(&self) -> bool {
        self.foreign.values().any(|access| *access == Access::Unknown)
    }

    /// What is wrong with `dependsOn` itself.
    pub fn problem(&self) -> Option<Reason> {
        match self.foreign.iter().find(|(_, access)| **access != Access::Allowed) {
            Some((name, Access::Denied(_))) => Some(Reason::DependencyForbidden(name.clone())),
            Some(_) => None,
            None => (!self.cycle.is_empty()).then(|| Reason::DependencyCycle(self.cycle.clone())),
        }
    }

    pub fn hindrance(&self) -> Option<(SyncReason, String)> {
        let reason = (!self.unready.is_empty()).then(|| Reason::AwaitingDependencies(self.unready.clone()))?;
        Some((reason.sync(), reason.to_string()))
    }

    pub fn poll(&mut self, outbox: &mut Outbox, command: impl FnOnce(Action) -> Command) {
        let next =
            self.foreign.iter().filter(|(_, access)| **access != Access::Allowed).min_by_key(|(_, access)| **access);
        let Some((target, _)) = next else { return };
        if let Some((namespace, name)) = target.split_once('/')
            && outbox.may_send(&self.slot)
        {
            let resource = Resource { gvk: Gvk::new(API_VERSION, KIND), plural: PLURAL.into(), namespaced: true };
            let action = Action::Read { resource, namespace: namespace.into(), name: name.into() };
            outbox.send(&mut self.slot, CommandTarget::Dependency, command(action));
            self.asked = Some(target.clone());
        }
    }

    pub fn finish(&mut self, outcome: &Outcome, now: Timestamp) {
        self.slot.release();
        let Some(access) = self.asked.take().and_then(|name| self.foreign.get_mut(&name)) else { return };
        match outcome.as_ref().err().map(|error| error.category) {
            // Authorization comes first, so a Bundle that is missing shows the permission too.
            None | Some(Category::NotFound | Category::NoNamespace) => *access = Access::Allowed,
            Some(category @ (Category::Unavailable | Category::Conflict)) => self.slot.put_off(Some(category), now),
            Some(category) => {
                *access = Access::Denied(now.as_millisecond().unsigned_abs());
                self.slot.put_off(Some(category), now);
            }
        }
        self.update();
    }

    pub fn end_backoff(&mut self) {
        self.slot.end_backoff();
    }
}
