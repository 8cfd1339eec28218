//! The objects of one kind. Those that no Bundle declares or tracks are kept as names alone.

use std::collections::{HashMap, HashSet};

use trueup_core::kubernetes::object::{Gvk, ObjectKey, is_older};
use trueup_core::model::compact::CompactSnapshot;
use trueup_core::model::live;
use trueup_core::model::live::Snapshot;
use trueup_core::model::seal::SealingKey;
use trueup_core::model::tracking::Tracking;
use trueup_core::protocol::message::Presence;
use trueup_runtime::cluster::Item;

/// `namespace/name`.
type Name = Box<str>;

fn name_of(key: &ObjectKey) -> Name {
    format!("{}/{}", key.namespace, key.name).into()
}

struct Slot {
    /// The last list that had it.
    list: u32,
    content: Content,
}

enum Content {
    /// With the version that was last seen, where that is a number.
    Named(u64),
    Held(Box<Held>),
}

struct Held {
    object: Result<CompactSnapshot, String>,
    resource_version: String,
    /// The uid of the Bundle that its annotation names.
    tracker: Option<String>,
}

#[derive(Default)]
pub struct Store {
    slots: HashMap<Name, Slot>,
    tracked: HashMap<String, HashSet<Name>>,
    list: u32,
    /// The resourceVersion that the watch has reached.
    pub position: String,
}

/// What is known of one object.
pub enum Known<'a> {
    Absent,
    Named,
    Held(&'a Result<CompactSnapshot, String>),
}

/// What has happened to an object that is of interest.
pub struct Change {
    pub key: ObjectKey,
    pub presence: Presence,
    /// The Bundle that it was tracked by before.
    pub last_tracker: Option<String>,
}

fn snapshot(item: &Item, gvk: &Gvk, sealing: &SealingKey) -> Result<Snapshot, String> {
    live::for_bus(&item.json, gvk, sealing)
        .map_err(|_| "it is nested too deeply, or holds a number that is too large".into())
}

impl Store {
    pub fn get(&self, key: &ObjectKey) -> Known<'_> {
        match self.slots.get(&name_of(key)).map(|slot| &slot.content) {
            None => Known::Absent,
            Some(Content::Named(_)) => Known::Named,
            Some(Content::Held(held)) => Known::Held(&held.object),
        }
    }

    pub fn tracker(&self, key: &ObjectKey) -> Option<&str> {
        let Content::Held(held) = &self.slots.get(&name_of(key))?.content else { return None };
        held.tracker.as_deref()
    }

    pub fn tracked_by<'a>(&'a self, uid: &str, gvk: &'a Gvk) -> impl Iterator<Item = ObjectKey> + use<'a> {
        self.tracked.get(uid).into_iter().flatten().map(|name| key_of(name, gvk))
    }

    pub fn absence(&self) -> Presence {
        Presence::Absent { as_of: self.position.clone() }
    }

    pub fn start_list(&mut self) {
        self.list = self.list.wrapping_add(1);
    }

    /// Removes what the list that has just ended lacked.
    pub fn end_list(&mut self, gvk: &Gvk) -> Vec<Change> {
        let gone: Vec<Name> =
            self.slots.iter().filter(|(_, slot)| slot.list != self.list).map(|(name, _)| name.clone()).collect();
        let change = |name: Name| Change {
            key: key_of(&name, gvk),
            presence: self.absence(),
            last_tracker: self.take(&name).and_then(|held| held.tracker),
        };
        gone.into_iter().map(change).collect()
    }

    /// Whether something newer than `item` is known. A fetch and the watch can overtake each other.
    pub fn is_ahead_of(&self, key: &ObjectKey, item: &Item) -> bool {
        match self.slots.get(&name_of(key)).map(|slot| &slot.content) {
            Some(Content::Held(held)) => is_older(&item.metadata.resource_version, &held.resource_version),
            Some(Content::Named(version)) => {
                item.metadata.resource_version.parse().is_ok_and(|seen: u64| seen < *version)
            }
            None => false,
        }
    }

    /// Stores an object, whole if it is `declared` or tracked.
    pub fn put(
        &mut self,
        key: ObjectKey,
        item: &Item,
        gvk: &Gvk,
        declared: bool,
        sealing: &SealingKey,
    ) -> Option<Change> {
        let name = name_of(&key);
        let last = self.take(&name);
        let tracker =
            item.tracking().and_then(|annotation| Tracking::parse(annotation, &key)).map(|tracking| tracking.uid);
        let is_wanted = declared || tracker.is_some();
        let last_tracker = last.as_ref().and_then(|last| last.tracker.clone());
        // A Bundle that has just stopped tracking an object must hear of that, although the object is not kept.
        let object = (is_wanted || last_tracker.is_some()).then(|| snapshot(item, gvk, sealing));
        let compact = object.as_ref().map(|object| object.as_ref().map(CompactSnapshot::new).map_err(String::clone));
        let is_new = last.is_none_or(|last| Some(&last.object) != compact.as_ref());
        let content = match compact.filter(|_| is_wanted) {
            Some(object) => {
                if let Some(uid) = &tracker {
                    self.tracked.entry(uid.clone()).or_default().insert(name.clone());
                }
                Content::Held(Box::new(Held {
                    object,
                    resource_version: item.metadata.resource_version.clone(),
                    tracker,
                }))
            }
            None => Content::Named(item.metadata.resource_version.parse().unwrap_or(0)),
        };
        self.slots.insert(name, Slot { list: self.list, content });
        let object = object.filter(|_| is_new)?;
        Some(Change { key, presence: object.map_or_else(Presence::Unreadable, Presence::Present), last_tracker })
    }

    pub fn delete(
        &mut self,
        key: ObjectKey,
        item: &Item,
        gvk: &Gvk,
        declared: bool,
        sealing: &SealingKey,
    ) -> Option<Change> {
        let last_tracker = self.take(&name_of(&key)).and_then(|held| held.tracker);
        let presence = (declared || last_tracker.is_some())
            .then(|| snapshot(item, gvk, sealing).map_or(self.absence(), Presence::Deleted))?;
        Some(Change { key, presence, last_tracker })
    }

    /// Keeps only the name of an object that is no longer declared, unless it is tracked.
    pub fn release(&mut self, key: &ObjectKey) {
        if let Some(slot) = self.slots.get_mut(&name_of(key))
            && let Content::Held(held) = &slot.content
            && held.tracker.is_none()
        {
            slot.content = Content::Named(held.resource_version.parse().unwrap_or(0));
        }
    }

    fn take(&mut self, name: &Name) -> Option<Box<Held>> {
        let Content::Held(held) = self.slots.remove(name)?.content else { return None };
        if let Some(uid) = &held.tracker
            && let Some(names) = self.tracked.get_mut(uid)
            && names.remove(name)
            && names.is_empty()
        {
            self.tracked.remove(uid);
        }
        Some(held)
    }
}

fn key_of(name: &str, gvk: &Gvk) -> ObjectKey {
    let (namespace, name) = name.split_once('/').unwrap_or(("", name));
    gvk.key(namespace, name)
}
