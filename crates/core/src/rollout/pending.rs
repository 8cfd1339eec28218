//! What a revision has yet to do, and which refusals in its preflight that excuses.
//!
//! A dry run sees the cluster as it is before the revision. A refusal that the revision itself may end is not held
//! against it. Admission does not say what it rests on, so its denials count only where nothing goes first.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use crate::kubernetes::api_error::{ApiError, Category};
use crate::kubernetes::kinds::{self, ADMISSION_GROUP, RBAC_GROUP};
use crate::kubernetes::object::{GroupKind, ObjectKey};
use crate::model::declaration::Declaration;
use crate::model::live::Live;
use crate::plan::culprit::{self, Clue};
use crate::plan::prune::Container;

#[derive(Default)]
pub struct Pending {
    /// The lowest wave in which something is written. Hooks that go first are below all.
    first_wave: Option<i64>,
    /// The kinds whose CRD, and the namespaces that, are written.
    kinds: HashSet<GroupKind>,
    namespaces: HashSet<String>,
    created: Vec<ObjectKey>,
    /// What points at an object that is pruned, or at a webhook, policy, quota or Service that is changed.
    aliases: BTreeSet<Clue>,
    writes_rbac: bool,
    prunes: bool,
    declares_webhooks: bool,
}

/// The wave of the first hook before all objects, and of those after them.
pub const BEFORE_ALL: i64 = i64::MIN;
pub const AFTER_ALL: i64 = i64::MAX;

impl Pending {
    pub fn add_declared(&mut self, key: &ObjectKey) {
        self.declares_webhooks |= key.group == ADMISSION_GROUP && key.kind.ends_with("WebhookConfiguration");
    }

    /// Adds a new or changed object, or a hook.
    pub fn add_written(&mut self, declaration: &Declaration, wave: i64, live: Option<&Live>) {
        let key = &declaration.key;
        self.first_wave = Some(self.first_wave.map_or(wave, |first| first.min(wave)));
        self.writes_rbac |= key.group == RBAC_GROUP;
        if kinds::traits(key).container {
            match Container::of(key, &declaration.body.parse().unwrap_or_default()) {
                Some(Container::Crd(kind)) => self.kinds.insert(kind),
                _ => self.namespaces.insert(key.name.clone()),
            };
        }
        match live {
            None => self.created.push(key.clone()),
            Some(live) if kinds::is_service(key) => {
                let declared = culprit::aliases(key, &declaration.body.parse().unwrap_or_default());
                self.aliases
                    .extend(culprit::aliases(key, &live.object).into_iter().filter(|clue| !declared.contains(clue)));
            }
            Some(live) if key.group == ADMISSION_GROUP || key.kind == "ResourceQuota" => {
                self.aliases.extend(culprit::aliases(key, &live.object));
            }
            Some(_) => {}
        }
    }

    pub fn add_pruned(&mut self, key: &ObjectKey, live: &Live) {
        self.prunes = true;
        self.aliases.extend(culprit::aliases(key, &live.object));
    }

    fn has_work_before(&self, wave: i64) -> bool {
        self.first_wave.is_some_and(|first| first < wave)
    }

    /// Whether the revision writes the CRD of an object, whose schema is then not known.
    pub fn defines(&self, key: &ObjectKey) -> bool {
        self.kinds.contains(&key.group_kind())
    }

    /// Whether a kind that the cluster does not serve may be served by the time that it is needed.
    pub fn may_serve(&self, key: &ObjectKey, wave: i64) -> bool {
        self.defines(key) || (!kinds::is_built_in(&key.group) && self.has_work_before(wave))
    }

    pub fn excuses(&self, key: &ObjectKey, wave: i64, declared: &Value, error: &ApiError) -> bool {
        if self.defines(key)
            || culprit::pointed_at(error, key, Some(declared)).iter().any(|clue| self.aliases.contains(clue))
        {
            return true;
        }
        let is_by_admission = error.sources().next().is_some();
        let may_change =
            self.has_work_before(wave) || self.namespaces.contains(&key.namespace) || self.is_missed(key, error);
        match error.category {
            Category::NoNamespace => self.namespaces.contains(&key.namespace) || self.first_wave == Some(BEFORE_ALL),
            Category::Forbidden if error.is_rbac_denial() => self.writes_rbac,
            Category::Forbidden if error.exceeded_quota().is_some() => may_change || self.prunes,
            Category::Forbidden | Category::NotFound => may_change,
            Category::Denied => is_by_admission && may_change,
            Category::Unavailable => may_change || self.declares_webhooks,
            Category::Invalid | Category::UnknownField | Category::Conflict | Category::Exists => false,
        }
    }

    /// Whether the server has looked in vain for another object that the revision creates.
    fn is_missed(&self, key: &ObjectKey, error: &ApiError) -> bool {
        let words: Vec<&str> = error.message.split(|c: char| c.is_whitespace() || "\"'/,".contains(c)).collect();
        let misses = ["found", "exist", "missing"].iter().any(|word| error.message.contains(word));
        misses && self.created.iter().any(|created| created != key && words.contains(&created.name.as_str()))
    }
}
