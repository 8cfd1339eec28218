//! The objects of one watch. Of those that no Bundle declares or tracks, only the name is kept, and none is parsed.

use std::collections::{HashMap, HashSet};

use super::claims::BundleUid;
use super::input::RawObject;
use crate::kubernetes::object::{Gvk, ObjectKey, is_older};
use crate::model::compact::CompactSnapshot;
use crate::model::live::{self, Snapshot};
use crate::model::seal::SealingKey;
use crate::model::tracking::Tracking;
use crate::protocol::message::Presence;

#[derive(Default)]
pub(super) struct Store {
    slots: HashMap<Name, Slot>,
    /// The objects that each Bundle tracks, by its uid.
    tracked: HashMap<BundleUid, HashSet<Name>>,
    /// The number of the latest list.
    list: u32,
    /// The resourceVersion that the watch has reached.
    resource_version: String,
}

/// `namespace/name`.
type Name = Box<str>;

struct Slot {
    /// The number of the latest list when it was stored.
    list: u32,
    content: Content,
}

enum Content {
    /// With the resourceVersion that was last seen, or 0 if that is not a number.
    NameOnly(u64),
    Kept(Box<KeptObject>),
}

impl Content {
    fn name_only(resource_version: &str) -> Self {
        Self::NameOnly(resource_version.parse().unwrap_or(0))
    }
}

struct KeptObject {
    /// The object, or why it cannot be read.
    snapshot: Result<CompactSnapshot, String>,
    resource_version: String,
    /// The uid of the Bundle that its tracking names.
    tracker: Option<BundleUid>,
}

/// What the store has of one object.
pub(super) enum Lookup<'a> {
    Absent,
    NameOnly,
    Kept(&'a Result<CompactSnapshot, String>),
}

/// A change that some Bundle may need to know.
pub(super) struct Change {
    pub key: ObjectKey,
    pub presence: Presence,
    /// The uid of the Bundle that tracked the object before.
    pub previous_tracker: Option<BundleUid>,
}

/// Gives an object the form in which it may go on the bus.
#[derive(Clone, Copy)]
pub(super) struct Parser<'a> {
    pub gvk: &'a Gvk,
    pub sealing_key: &'a SealingKey,
}

impl Parser<'_> {
    fn parse(self, object: &RawObject) -> Result<Snapshot, String> {
        live::for_bus(&object.json.0, self.gvk, self.sealing_key)
            .map_err(|_| "it is nested too deeply, or holds a number that is too large".into())
    }
}

impl Store {
    /// Stores an object: whole if it is declared or tracked, and otherwise as a name.
    pub fn put(&mut self, key: ObjectKey, object: &RawObject, is_declared: bool, parser: Parser) -> Option<Change> {
        let name = name_of(&key);
        let previous = self.remove(&name);
        let previous_tracker = previous.as_ref().and_then(|previous| previous.tracker.clone());
        let tracking = object.tracking.as_ref().and_then(|annotation| Tracking::parse(annotation, &key));
        let tracker = tracking.map(|tracking| self.shared_uid(&tracking.uid));
        let is_managed = is_declared || tracker.is_some();
        // A Bundle whose tracking has just been removed must see that, although the object is not kept.
        if !is_managed && previous_tracker.is_none() {
            self.insert(name, Content::name_only(&object.resource_version));
            return None;
        }

        let parsed = parser.parse(object);
        let snapshot = parsed.as_ref().map(CompactSnapshot::new).map_err(String::clone);
        let is_unchanged = previous.is_some_and(|previous| previous.snapshot == snapshot);
        if is_managed {
            let resource_version = object.resource_version.clone();
            self.insert(name, Content::Kept(Box::new(KeptObject { snapshot, resource_version, tracker })));
        } else {
            self.insert(name, Content::name_only(&object.resource_version));
        }
        if is_unchanged {
            return None;
        }
        let presence = match parsed {
            Ok(snapshot) => Presence::Present(snapshot),
            Err(why) => Presence::Unreadable(why),
        };
        Some(Change { key, presence, previous_tracker })
    }

    pub fn delete(&mut self, key: ObjectKey, object: &RawObject, is_declared: bool, parser: Parser) -> Option<Change> {
        let previous_tracker = self.remove(&name_of(&key)).and_then(|previous| previous.tracker);
        if !is_declared && previous_tracker.is_none() {
            return None;
        }
        let presence = match parser.parse(object) {
            Ok(last_state) => Presence::Deleted(last_state),
            Err(_) => self.absence(),
        };
        Some(Change { key, presence, previous_tracker })
    }

    pub fn advance_to(&mut self, resource_version: &str) {
        resource_version.clone_into(&mut self.resource_version);
    }

    /// Whether a later version than `object` is stored. A fetch and the watch can overtake each other.
    pub fn has_newer(&self, key: &ObjectKey, object: &RawObject) -> bool {
        match self.content(key) {
            Some(Content::Kept(kept)) => is_older(&object.resource_version, &kept.resource_version),
            Some(Content::NameOnly(stored)) => object.resource_version.parse().is_ok_and(|new: u64| new < *stored),
            None => false,
        }
    }

    pub fn start_list(&mut self) {
        self.list = self.list.wrapping_add(1);
    }

    /// Removes what the list that has just ended lacked.
    pub fn end_list(&mut self, gvk: &Gvk, resource_version: String) -> Vec<Change> {
        self.resource_version = resource_version;
        let unlisted = self.slots.iter().filter(|(_, slot)| slot.list != self.list);
        let mut gone: Vec<Name> = unlisted.map(|(name, _)| name.clone()).collect();
        gone.sort_unstable();
        let mut changes = Vec::with_capacity(gone.len());
        for name in gone {
            let previous_tracker = self.remove(&name).and_then(|previous| previous.tracker);
            changes.push(Change { key: key_of(&name, gvk), presence: self.absence(), previous_tracker });
        }
        changes
    }

    pub fn drop_content_unless_tracked(&mut self, key: &ObjectKey) {
        if let Some(slot) = self.slots.get_mut(&name_of(key))
            && let Content::Kept(kept) = &slot.content
            && kept.tracker.is_none()
        {
            slot.content = Content::name_only(&kept.resource_version);
        }
    }

    pub fn lookup(&self, key: &ObjectKey) -> Lookup<'_> {
        match self.content(key) {
            None => Lookup::Absent,
            Some(Content::NameOnly(_)) => Lookup::NameOnly,
            Some(Content::Kept(kept)) => Lookup::Kept(&kept.snapshot),
        }
    }

    /// The presence of any object that the store lacks.
    pub fn absence(&self) -> Presence {
        Presence::Absent { as_of: self.resource_version.clone() }
    }

    /// The uid of the Bundle that an object's tracking names.
    pub fn tracker(&self, key: &ObjectKey) -> Option<&str> {
        let Content::Kept(kept) = self.content(key)? else { return None };
        kept.tracker.as_deref()
    }

    /// The objects whose tracking names a Bundle, in no particular order.
    pub fn tracked_by<'a>(&'a self, uid: &str, gvk: &'a Gvk) -> impl Iterator<Item = ObjectKey> + use<'a> {
        self.tracked.get(uid).into_iter().flatten().map(|name| key_of(name, gvk))
    }

    /// The objects of one Bundle share one copy of its uid.
    fn shared_uid(&self, uid: &str) -> BundleUid {
        self.tracked.get_key_value(uid).map_or_else(|| uid.into(), |(shared, _)| shared.clone())
    }

    fn content(&self, key: &ObjectKey) -> Option<&Content> {
        self.slots.get(&name_of(key)).map(|slot| &slot.content)
    }

    fn insert(&mut self, name: Name, content: Content) {
        if let Content::Kept(kept) = &content
            && let Some(uid) = &kept.tracker
        {
            self.tracked.entry(uid.clone()).or_default().insert(name.clone());
        }
        self.slots.insert(name, Slot { list: self.list, content });
    }

    /// Removes an object, and returns it if more than its name was kept.
    fn remove(&mut self, name: &Name) -> Option<Box<KeptObject>> {
        let Content::Kept(kept) = self.slots.remove(name)?.content else { return None };
        if let Some(uid) = &kept.tracker
            && let Some(names) = self.tracked.get_mut(uid)
        {
            names.remove(name);
            if names.is_empty() {
                self.tracked.remove(uid);
            }
        }
        Some(kept)
    }
}

fn name_of(key: &ObjectKey) -> Name {
    format!("{}/{}", key.namespace, key.name).into()
}

fn key_of(name: &str, gvk: &Gvk) -> ObjectKey {
    let (namespace, name) = name.split_once('/').unwrap_or(("", name));
    gvk.key(namespace, name)
}
