//! The judge. It keeps its own record of who owns what, and trusts nothing that trueup has concluded.

use std::collections::{BTreeMap, BTreeSet};

use trueup_core::bundle::{DeletionPolicy, FINALIZER, READY};
use trueup_core::model::bundle_id::BundleId;
use trueup_core::protocol::guard::is_delete;
use trueup_core::protocol::message::{Action, Write};
use trueup_core::reconcile::DEADLINE;

use crate::applier::Task;
use crate::object::{Field, KINDS, Name};
use crate::server::{BUNDLES, Bundle, Server, Stored, slot, target};
use crate::world::Time;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Promise {
    /// No object is deleted that is declared.
    ///
    /// Kubernetes cannot make the delete of one object depend on another, so a declaration may come too late to stop a
    /// delete that is under way. The object is then created again. A declaration is in time, and counts, as follows:
    ///
    /// - That of the deleting Bundle, or of a later one of its name, counts if it is stored when the applier makes its
    ///   fresh read. Only one that is stored between that read and the delete's arrival is too late.
    /// - That of another Bundle counts if it has stood without a break from the moment that the differ's view of
    ///   Bundles shows, until the delete arrives. If the delete is sent more than [`DEADLINE`] after it was planned,
    ///   that moment moves on by the excess. So the window is the lag of that view, 5 s, and the time of one request.
    KeepsDeclared,
    /// A Bundle deletes only an object on which trueup has put that very Bundle's tracking, and writes only to such an
    /// object or to one that it has declared.
    KeepsOthers,
    /// While an object exists, what is written to it under one Bundle name never goes back to an older declaration.
    NeverGoesBack,
    /// Once the faults end, all comes to rest with the latest declarations in force, and with nothing left over.
    ///
    /// An object may be left over only if its Bundle orphans it, is deleted by force or stops declaring it before
    /// a handover is taken up, or if it got its tracking after the view in which the Bundle last looked for it.
    Converges,
}

#[derive(Debug, PartialEq)]
pub struct Breach(pub Promise, pub String);

impl Promise {
    pub fn broken(self, how: String) -> Result<(), Breach> {
        Err(Breach(self, how))
    }

    fn require(self, holds: bool, how: impl FnOnce() -> String) -> Result<(), Breach> {
        if holds { Ok(()) } else { self.broken(how()) }
    }
}

/// What trueup has done to one object.
#[derive(Default)]
struct Record {
    /// The uid of the Bundle whose tracking it has put there, and the resourceVersion of that write.
    owner: Option<(String, u64)>,
    /// The newest revision that it has written for each Bundle name.
    revisions: [u64; BUNDLES.len()],
}

#[derive(Default)]
pub struct Judge {
    /// By the object's uid.
    records: BTreeMap<u64, Record>,
    /// The resourceVersion up to which a Bundle, by its uid, had seen a kind when it stopped looking at it.
    last_looks: BTreeMap<(String, usize), u64>,
    /// The uids of the Bundles that are to leave their objects behind.
    abandoned: BTreeSet<String>,
}

impl Judge {
    pub fn abandon(&mut self, bundle: &BundleId) {
        self.abandoned.insert(bundle.uid.clone());
    }

    fn owner(&self, stored: &Stored) -> Option<&(String, u64)> {
        self.records.get(&stored.object.uid)?.owner.as_ref().filter(|_| stored.tracking.is_some())
    }

    /// Judges a request that the server has just accepted. No other step of trueup's changes the cluster.
    pub fn after_write(&mut self, task: &Task, before: Option<&Stored>, server: &Server) -> Result<(), Breach> {
        let command = &task.planned.command;
        let Some(name) = target(&command.action) else {
            self.note_last_looks(task, server);
            return Ok(());
        };
        if !command.writes_object() {
            return Ok(());
        }
        let id = &command.bundle;
        let is_own = before.and_then(|before| self.owner(before)).is_some_and(|(owner, _)| *owner == id.uid);
        if is_delete(command) {
            Promise::KeepsOthers.require(is_own, || format!("{id} deletes {name:?}, which is not its own"))?;
            return Promise::KeepsDeclared
                .require(!is_declared(name, task, server), || format!("{id} deletes {name:?}, which is declared"));
        }
        let mut history = server.bundle_history.iter().filter_map(|bundles| bundles.with_uid(&id.uid));
        let may_write =
            is_own || history.any(|bundle| bundle.generation == command.generation && bundle.declares(name));
        Promise::KeepsOthers.require(may_write, || format!("{id} writes {name:?}, which is not its own"))?;

        let Some(after) = server.get(name) else { return Ok(()) };
        let record = self.records.entry(after.object.uid).or_default();
        let is_apply = matches!(command.action, Action::Object { write: Write::Apply(_), .. });
        let wrote = |field| {
            is_apply || before.and_then(|before| before.object.fields.get(&field)) != after.object.fields.get(&field)
        };
        if wrote(Field::Tracking) {
            record.owner = after.tracking.as_ref().map(|tracking| (tracking.uid.clone(), after.object.version));
        }
        let revision = after.object.fields.get(&Field::Revision).and_then(|revision| revision.parse().ok());
        let Some(revision) = revision.filter(|_| wrote(Field::Revision)) else { return Ok(()) };
        let newest = std::mem::replace(&mut record.revisions[slot(id)], revision);
        Promise::NeverGoesBack
            .require(revision >= newest, || format!("{id} writes revision {revision} of {name:?} over {newest}"))
    }

    fn note_last_looks(&mut self, task: &Task, server: &Server) {
        let uid = &task.planned.command.bundle.uid;
        let [.., before, after] = &server.bundle_history[..] else { return };
        let (Some(before), after) = (before.with_uid(uid), after.with_uid(uid)) else { return };
        if after.is_none() && before.spec.options.deletion_policy == DeletionPolicy::Orphan {
            self.abandon(&before.id);
        }
        for kind in 0..KINDS.len() {
            if before.stores_kind(kind) && !after.is_some_and(|after| after.stores_kind(kind)) {
                self.last_looks.insert((uid.clone(), kind), task.planned.knowledge.objects_up_to[kind]);
            }
        }
    }

    /// Judges the cluster once no message is under way and no timer is set.
    pub fn at_rest(&self, server: &Server) -> Result<(), Breach> {
        for bundle in server.bundles().iter() {
            let id = &bundle.id;
            Promise::Converges.require(!bundle.deleting, || format!("{id} is never deleted"))?;
            let has_finalizer = bundle.finalizers == [FINALIZER];
            Promise::Converges.require(has_finalizer, || format!("{id} has no finalizer"))?;
            for name in bundle.spec.declared.keys() {
                let is_in_force = server.get(*name).is_some_and(|stored| self.is_in_force(*name, stored, server));
                Promise::Converges.require(is_in_force, || format!("{name:?} of {id} is not as declared"))?;
            }
            let is_ready = bundle.status.is(READY, bundle.generation);
            Promise::Converges.require(is_ready == self.has_all(bundle, server), || {
                format!("the status of {id} is wrong: {:?}", bundle.status.condition(READY))
            })?;
        }
        for (name, stored) in (0..KINDS.len()).flat_map(|kind| &server.objects(kind).named) {
            Promise::Converges.require(self.may_stay(*name, stored, server), || format!("{name:?} is left over"))?;
        }
        Ok(())
    }

    /// Whether an object is as one of the Bundles that declare it says, and belongs to that one.
    fn is_in_force(&self, name: Name, stored: &Stored, server: &Server) -> bool {
        let owner = self.owner(stored).and_then(|(uid, _)| server.bundles().with_uid(uid));
        let Some(declared) = owner.and_then(|owner| owner.spec.declared.get(&name)) else { return false };
        let is_retired = !declared.contains_key(&Field::Extra) && stored.object.is_managed_by_trueup(Field::Extra);
        !is_retired && declared.iter().all(|(field, value)| stored.object.fields.get(field) == Some(value))
    }

    /// Whether a Bundle owns all that it declares. Until then it is not Ready, and prunes nothing.
    fn has_all(&self, bundle: &Bundle, server: &Server) -> bool {
        let owner = |name: &Name| Some(&self.owner(server.get(*name)?)?.0);
        bundle.spec.declared.keys().all(|name| owner(name) == Some(&bundle.id.uid))
    }

    fn may_stay(&self, name: Name, stored: &Stored, server: &Server) -> bool {
        let Some((uid, since)) = self.owner(stored) else { return true };
        let is_handover = stored.tracking.as_ref().is_some_and(|tracking| tracking.digest.is_empty());
        let came_late = self.last_looks.get(&(uid.clone(), name.0)).is_some_and(|seen| seen < since);
        match server.bundles().with_uid(uid) {
            Some(bundle) if bundle.stores_kind(name.0) => bundle.declares(name) || !self.has_all(bundle, server),
            _ => is_handover || came_late || self.abandoned.contains(uid),
        }
    }
}

/// Whether a declaration counts against a delete, as [`Promise::KeepsDeclared`] defines it.
fn is_declared(name: Name, task: &Task, server: &Server) -> bool {
    let (planned, history) = (&task.planned, &server.bundle_history);
    let from = |time: Time| &history[history.partition_point(|bundles| bundles.since < time).saturating_sub(1)..];
    let declares = |bundle: &Option<std::rc::Rc<Bundle>>| bundle.as_ref().is_some_and(|bundle| bundle.declares(name));
    let own = slot(&planned.command.bundle);
    let excess = (task.sent_at - planned.at).saturating_sub(DEADLINE.as_millis() as Time);
    declares(&from(task.read_at)[0].named[own])
        || from(planned.knowledge.bundles_before + excess).iter().all(|bundles| declares(&bundles.named[1 - own]))
}
