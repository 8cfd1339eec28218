//! Checks the promises. It keeps its own record of who owns what, and trusts nothing that trueup has concluded.

use std::collections::{BTreeMap, BTreeSet};

use trueup_core::bundle::{DeletionPolicy, FINALIZER, READY};
use trueup_core::model::bundle_id::BundleId;
use trueup_core::protocol::guard::is_delete;
use trueup_core::protocol::message::{Action, Write};
use trueup_core::reconcile::DEADLINE;

use crate::admission::unpinned;
use crate::applier::Task;
use crate::object::{Field, Fields, KINDS, Name, revision_of, wave_of};
use crate::promise::{Breach, Promise};
use crate::reads::RevisionFailure;
use crate::server::{BUNDLES, Bundle, Bundles, ORPHAN_FINALIZER, Server, Stored, slot, target};
use crate::simulation::{Time, timestamp};

/// What trueup has done to one object.
#[derive(Default)]
struct Record {
    owner: Option<Owner>,
    /// The newest revision that it has written for each Bundle name.
    revisions: [u64; BUNDLES.len()],
    /// The revision of the declaration that it last applied whole, which a patch does not.
    applied: Option<u64>,
}

/// The Bundle whose tracking trueup has put on an object.
struct Owner {
    uid: String,
    /// The resourceVersion of that write.
    since: u64,
}

/// A write to an object that the server has just accepted.
#[derive(Clone, Copy)]
struct Accepted<'a> {
    task: &'a Task,
    /// The Bundle at the generation from which the write was planned.
    bundle: &'a Bundle,
    name: Name,
    before: Option<&'a Stored>,
    server: &'a Server,
}

#[derive(Default)]
pub struct Judge {
    /// By the object's uid.
    records: BTreeMap<u64, Record>,
    /// The revisions that have been written to any object. Each belongs to one declaration.
    written_revisions: BTreeSet<u64>,
    /// The resourceVersion up to which a Bundle, by its uid, had seen a kind when it stopped looking at it.
    last_looks: BTreeMap<(String, usize), u64>,
    /// The uids of the Bundles whose finalizer a user has removed.
    deleted_by_force: BTreeSet<String>,
    has_restarted_at_rest: bool,
}

/// Judging each write.
impl Judge {
    pub fn note_forced_delete(&mut self, bundle: &BundleId) {
        self.deleted_by_force.insert(bundle.uid.clone());
    }

    /// Judges a request that the server has just accepted. No other step of trueup's changes the cluster.
    pub fn after_request(&mut self, task: &Task, before: Option<&Stored>, server: &Server) -> Result<(), Breach> {
        let command = &task.planned.command;
        if matches!(command.action, Action::Object { dry_run: true, .. }) {
            return Ok(());
        }
        let id = &command.bundle;
        let Some(name) = target(&command.action) else {
            self.note_last_looks(task, server);
            return Ok(());
        };
        let bundle = server.history_of(&id.uid).find(|bundle| bundle.generation == command.generation).unwrap();
        let write = Accepted { task, bundle, name, before, server };

        let is_held = bundle.holds(name, timestamp(task.planned.at));
        Promise::RespectsHolds.require(!is_held, || format!("{id} writes {name:?}, which it holds"))?;
        Promise::RestartWritesNothing
            .require(!self.has_restarted_at_rest, || format!("{id} writes {name:?} after a restart"))?;
        if is_delete(command) { self.judge_delete(write) } else { self.judge_change(write) }
    }

    fn judge_delete(&mut self, write: Accepted) -> Result<(), Breach> {
        let Accepted { task, bundle, name, server, .. } = write;
        let id = &bundle.id;
        judge_reads(write)?;
        if bundle.declares(name) {
            return self.judge_recreation(write);
        }
        Promise::KeepsOthers.require(self.is_own(write), || format!("{id} deletes {name:?}, which is not its own"))?;
        Promise::KeepsDeclared.require(!is_declared_in_time(name, task, server), || {
            format!("{id} deletes {name:?}, which is declared")
        })?;
        Promise::KeepsProtected
            .require(!self.is_protected(write), || format!("{id} deletes {name:?}, which is protected"))?;
        if bundle.deleting {
            return self.judge_orphaning(write);
        }
        Promise::RespectsWaves.require(bundle.spec.declared.values().all(|fields| self.was_written(fields)), || {
            format!("{id} prunes {name:?} before all that it declares is written")
        })
    }

    fn judge_recreation(&self, write: Accepted) -> Result<(), Breach> {
        let Accepted { bundle, name, before, .. } = write;
        let id = &bundle.id;
        let declaration = &bundle.spec.declared[&name];
        let applied = self.records.get(&before.unwrap().object.uid).and_then(|record| record.applied);
        let may_recreate = declaration.contains_key(&Field::Recreate) && applied != revision_of(declaration);
        Promise::KeepsDeclared.require(may_recreate, || format!("{id} recreates {name:?} without cause"))?;
        Promise::HandsOver
            .require(!self.is_kept_by_other(write), || format!("{id} recreates {name:?}, which another Bundle has"))
    }

    fn judge_orphaning(&self, Accepted { bundle, name, .. }: Accepted) -> Result<(), Breach> {
        let id = &bundle.id;
        let deletes = bundle.spec.options.deletion_policy == DeletionPolicy::Delete;
        Promise::KeepsOrphans.require(deletes, || format!("{id} deletes {name:?} against its deletionPolicy"))?;
        // This is the first state of the deleting generation, so the garbage collector has not been at it yet.
        Promise::KeepsOrphans.require(!bundle.has_finalizer(ORPHAN_FINALIZER), || {
            format!("{id} deletes {name:?} after --cascade=orphan")
        })
    }

    /// Whether an object is protected, as [`Promise::KeepsProtected`] defines it.
    fn is_protected(&self, write: Accepted) -> bool {
        let Accepted { task, bundle, name, before, server } = write;
        let object = &before.unwrap().object;
        let has_mark = |fields: &Fields| fields.contains_key(&Field::Prune);
        let is_lost = task.planned.view.unreadable[slot(&bundle.id)] == Some(RevisionFailure::Lost);
        // Only a Bundle that is being deleted still lists an object that it deletes.
        if has_mark(&object.fields) || (!is_lost && bundle.spec.declared.get(&name).is_some_and(has_mark)) {
            return true;
        }
        let earlier = server.history_of(&bundle.id.uid).filter(|earlier| earlier.generation <= bundle.generation);
        let Some(last) = earlier.filter(|earlier| earlier.spec.declared.contains_key(&name)).last() else {
            return false;
        };
        let declaration = &last.spec.declared[&name];
        let was_applied = revision_of(declaration) == self.records[&object.uid].applied;
        has_mark(declaration) && (was_applied || self.was_recorded_as_kept(write, last.version))
    }

    /// Whether the status has recorded the object's protection, between a version of the Bundle and the differ's view.
    fn was_recorded_as_kept(&self, Accepted { task, bundle, name, before, server }: Accepted, since: u64) -> bool {
        let since = since.max(self.owner(before.unwrap()).unwrap().since);
        let seen = server.bundle_history.iter().take_while(|bundles| bundles.since < task.planned.view.bundles_before);
        let mut states = seen.filter_map(|bundles| bundles.with_uid(&bundle.id.uid));
        states.any(|state| state.version >= since && state.records_as_kept(name))
    }

    fn judge_change(&mut self, write: Accepted) -> Result<(), Breach> {
        let Accepted { task, bundle, name, before, server } = write;
        let id = &bundle.id;
        // An object that is no longer declared is defended until it is pruned.
        let mut earlier = server.history_of(&id.uid).filter(|earlier| earlier.generation < bundle.generation);
        let is_defended = !bundle.deleting && earlier.any(|earlier| earlier.declares(name));
        let may_write = self.is_own(write) || bundle.declares(name) || is_defended;
        Promise::KeepsOthers.require(may_write, || format!("{id} writes {name:?}, which is not its own"))?;
        Promise::HandsOver
            .require(!self.is_kept_by_other(write), || format!("{id} takes {name:?} from a Bundle that declares it"))?;

        let Some(after) = server.get(name) else { return Ok(()) };
        let is_apply = matches!(task.planned.command.action, Action::Object { write: Write::Apply(_), .. });
        let wrote = |field| {
            is_apply || before.and_then(|before| before.object.fields.get(&field)) != after.object.fields.get(&field)
        };
        if wrote(Field::Tracking) {
            let owner = after.tracking.as_ref().map(|new| Owner { uid: new.uid.clone(), since: after.object.version });
            if let Some(Owner { uid, .. }) = &owner {
                Promise::HandsOver.require(server.history_of(uid).any(|claimant| claimant.declares(name)), || {
                    format!("{id} hands {name:?} to a Bundle that has never declared it")
                })?;
            }
            self.records.entry(after.object.uid).or_default().owner = owner;
        }
        if is_apply {
            self.records.entry(after.object.uid).or_default().applied = revision_of(&after.object.fields);
        }
        if wrote(Field::Revision)
            && let Some(revision) = revision_of(&after.object.fields)
        {
            self.judge_revision(write, after.object.uid, revision)?;
        }
        Ok(())
    }

    fn judge_revision(&mut self, write: Accepted, object_uid: u64, revision: u64) -> Result<(), Breach> {
        let Accepted { bundle, name, .. } = write;
        let id = &bundle.id;
        let record = self.records.entry(object_uid).or_default();
        let newest = std::mem::replace(&mut record.revisions[slot(id)], revision);
        Promise::NeverGoesBack
            .require(revision >= newest, || format!("{id} writes revision {revision} of {name:?} over {newest}"))?;
        let is_first_write = self.written_revisions.insert(revision);
        if is_first_write {
            Promise::RespectsWaves
                .require(lower_waves(bundle, name).all(|(_, fields)| self.was_written(fields)), || {
                    format!("{id} writes {name:?} before a lower wave")
                })?;
        }
        Ok(())
    }

    /// Notes how far a Bundle had seen each kind, if this write to the Bundle is the end of its looking.
    fn note_last_looks(&mut self, task: &Task, server: &Server) {
        let uid = &task.planned.command.bundle.uid;
        let [.., before, after] = &server.bundle_history[..] else { return };
        let Some(before) = before.with_uid(uid) else { return };
        let looks_at = |bundle: &Bundle, kind| bundle.has_finalizer(FINALIZER) && bundle.stores_kind(kind);
        for kind in 0..KINDS.len() {
            if looks_at(before, kind) && !after.with_uid(uid).is_some_and(|after| looks_at(after, kind)) {
                self.last_looks.insert((uid.clone(), kind), task.planned.view.objects_up_to[kind]);
            }
        }
    }

    fn owner(&self, stored: &Stored) -> Option<&Owner> {
        // An outsider may have removed the tracking.
        stored.tracking.as_ref()?;
        self.records.get(&stored.object.uid)?.owner.as_ref()
    }

    fn is_own(&self, write: Accepted) -> bool {
        write.before.and_then(|before| self.owner(before)).is_some_and(|owner| owner.uid == write.bundle.id.uid)
    }

    /// Whether another Bundle has applied the object, and has declared it ever since the moment of the differ's view.
    fn is_kept_by_other(&self, Accepted { task, bundle, name, before, server }: Accepted) -> bool {
        let Some(before) = before else { return false };
        let Some(owner) = self.owner(before) else { return false };
        let declares = |bundles: &Bundles| bundles.with_uid(&owner.uid).is_some_and(|owner| owner.declares(name));
        owner.uid != bundle.id.uid
            && !before.is_being_handed_over()
            && server.bundles_from(task.planned.view.bundles_before).iter().all(declares)
    }

    pub fn was_written(&self, declaration: &Fields) -> bool {
        revision_of(declaration).is_some_and(|revision| self.written_revisions.contains(&revision))
    }
}

/// Judging the cluster once no message is under way and no timer is set.
impl Judge {
    pub fn at_rest(&self, server: &Server) -> Result<(), Breach> {
        for bundle in server.bundles().iter() {
            let id = &bundle.id;
            Promise::Converges.require(!bundle.deleting, || format!("{id} is never deleted"))?;
            Promise::Converges.require(bundle.finalizers == [FINALIZER], || format!("{id} has no finalizer"))?;
            for name in bundle.spec.declared.keys() {
                Promise::Converges
                    .require(self.has_converged(*name, server), || format!("{name:?} of {id} is not as declared"))?;
            }
            let is_ready = bundle.status.is(READY, bundle.generation);
            Promise::Converges.require(is_ready == self.has_all(bundle, server), || {
                format!("the status of {id} is wrong: {:?}", bundle.status.condition(READY))
            })?;
        }
        for (name, stored) in (0..KINDS.len()).flat_map(|kind| &server.objects(kind).named) {
            self.judge_leftover(*name, stored, server)?;
        }
        Ok(())
    }

    pub fn note_restart_at_rest(&mut self) {
        self.has_restarted_at_rest = true;
    }

    pub fn has_restarted_at_rest(&self) -> bool {
        self.has_restarted_at_rest
    }

    /// Whether a declared object is as its Bundle says, or has to wait for a lower wave.
    fn has_converged(&self, name: Name, server: &Server) -> bool {
        let waits =
            |bundle: &Bundle| lower_waves(bundle, name).any(|(lower, _)| !self.is_in_force(bundle, lower, server));
        let mut declaring = server.bundles().iter().filter(|bundle| bundle.declares(name));
        match declaring.clone().find(|bundle| self.owns(bundle, name, server)) {
            Some(owner) => self.is_in_force(owner, name, server) || waits(owner),
            None => declaring.any(|bundle| waits(bundle)),
        }
    }

    fn owns(&self, bundle: &Bundle, name: Name, server: &Server) -> bool {
        server.get(name).and_then(|stored| self.owner(stored)).is_some_and(|owner| owner.uid == bundle.id.uid)
    }

    /// Whether an object belongs to a Bundle, and is as that declares it.
    fn is_in_force(&self, bundle: &Bundle, name: Name, server: &Server) -> bool {
        let Some(declared) = bundle.spec.declared.get(&name) else { return false };
        let Some(Stored { object, .. }) = server.get(name).map(|stored| &**stored) else { return false };
        let is_retired = |field: &Field| !declared.contains_key(field) && object.is_managed_by_trueup(*field);
        self.owns(bundle, name, server)
            && ![Field::Extra, Field::Wave, Field::Prune].iter().any(is_retired)
            && declared
                .iter()
                .all(|(field, value)| object.fields.get(field).is_some_and(|live| unpinned(live) == value))
    }

    /// Whether a Bundle owns all that it declares. Until then it is not Ready, and prunes nothing.
    fn has_all(&self, bundle: &Bundle, server: &Server) -> bool {
        bundle.spec.declared.keys().all(|name| self.owns(bundle, *name, server))
    }

    fn judge_leftover(&self, name: Name, stored: &Stored, server: &Server) -> Result<(), Breach> {
        let Some(Owner { uid, since }) = self.owner(stored) else { return Ok(()) };
        if let Some(bundle) = server.bundles().with_uid(uid)
            && bundle.stores_kind(name.0)
        {
            let may_stay = bundle.declares(name) || !self.has_all(bundle, server);
            return Promise::Converges.require(may_stay, || format!("{name:?} is not pruned"));
        }
        let came_late = self.last_looks.get(&(uid.clone(), name.0)).is_some_and(|seen| seen < since);
        let may_stay = came_late || stored.is_being_handed_over() || self.deleted_by_force.contains(uid);
        Promise::LeavesNothing.require(may_stay, || format!("{name:?} is left behind"))
    }
}

/// Judges a delete by what the watcher had failed to read when it last spoke of the Bundle.
fn judge_reads(Accepted { task, bundle, name, server, .. }: Accepted) -> Result<(), Breach> {
    let id = &bundle.id;
    let view = &task.planned.view;
    let breach = |what: &str| Promise::TrustsNoFailedRead.broken(format!("{id} deletes {name:?} while {what}"));
    match view.unreadable[slot(id)] {
        Some(RevisionFailure::Lost) if bundle.deleting => {}
        Some(_) => return breach("its revision cannot be read"),
        None => {}
    }
    // Recreating rests on the server's answers about that very object.
    if bundle.declares(name) {
        return Ok(());
    }
    if bundle.spec.declared.keys().any(|other| bundle.declares(*other) && view.unlistable[other.0]) {
        return breach("a kind that it declares cannot be listed");
    }
    if view.unreadable[1 - slot(id)].is_some() && is_declared_in_time(name, task, server) {
        return breach("a Bundle that declares it cannot be read");
    }
    Ok(())
}

/// The declarations of a Bundle that are in a lower wave than that of `name`.
fn lower_waves(bundle: &Bundle, name: Name) -> impl Iterator<Item = (Name, &Fields)> {
    let declared = &bundle.spec.declared;
    let wave = declared.get(&name).map_or(i64::MIN, wave_of);
    declared.iter().filter(move |(_, fields)| wave_of(fields) < wave).map(|(name, fields)| (*name, fields))
}

/// Whether a declaration counts against a delete, as [`Promise::KeepsDeclared`] defines it.
fn is_declared_in_time(name: Name, task: &Task, server: &Server) -> bool {
    let planned = &task.planned;
    let declares = |bundles: &Bundles, slot: usize| bundles.named[slot].as_ref().is_some_and(|one| one.declares(name));
    let own = slot(&planned.command.bundle);
    let excess = (task.sent_at - planned.at).saturating_sub(DEADLINE.as_millis() as Time);
    let since_view = server.bundles_from(planned.view.bundles_before + excess);
    declares(&server.bundles_from(task.read_at)[0], own) || since_view.iter().all(|bundles| declares(bundles, 1 - own))
}
