//! What the Bundle declared before its current revision, as far as a replay has brought that or a rollout needs it.

use std::collections::HashMap;

use crate::bundle::rollout_status::Rollouts;
use crate::kubernetes::object::ObjectKey;
use crate::model::declaration::{Content, Declaration};
use crate::rollout::hooks::Hooks;

/// Both are by the digest of a revision's content.
#[derive(Default)]
pub(super) struct Earlier {
    declarations: Vec<(String, HashMap<ObjectKey, Declaration>)>,
    /// With those of the current revision. One that awaits approval must not decide what runs at a deletion.
    hooks: Vec<(String, Hooks)>,
}

impl Earlier {
    pub fn add_hooks(&mut self, digest: &str, declarations: &[Declaration]) {
        self.hooks.retain(|(known, _)| known != digest);
        let hooks = Hooks::of(declarations);
        if !hooks.is_empty() {
            self.hooks.push((digest.into(), hooks));
        }
    }

    pub fn replace(&mut self, contents: Vec<Content>) {
        self.declarations.clear();
        for Content { declarations, digest, .. } in contents {
            self.add_hooks(&digest, &declarations);
            let usable = declarations.into_iter().filter(|it| !it.is_hook && it.flaw.is_none());
            self.declarations.push((digest, usable.map(|it| (it.key.clone(), it)).collect()));
        }
    }

    /// Forgets what no longer matters beside the content with the digest `current`.
    pub fn trim(&mut self, rollouts: &Rollouts, current: &str) {
        if rollouts.has_applied(current) {
            self.declarations = Vec::new();
        }
        let admitted = rollouts.admitted.as_ref().map(|admitted| &admitted.content);
        self.hooks.retain(|(digest, _)| digest == current || Some(digest) == admitted);
    }

    pub fn hooks(&self, digest: &str) -> Option<&Hooks> {
        self.hooks.iter().find(|(known, _)| known == digest).map(|(_, hooks)| hooks)
    }

    /// The declaration of an object that has this digest of its own.
    pub fn with_digest(&self, key: &ObjectKey, digest: &str) -> Option<&Declaration> {
        self.declarations.iter().filter_map(|(_, by_key)| by_key.get(key)).find(|it| it.digest == digest)
    }

    /// The declaration of an object in the content with this digest.
    pub fn in_content(&self, key: &ObjectKey, content: &str) -> Option<&Declaration> {
        self.declarations.iter().find(|(digest, _)| digest == content)?.1.get(key)
    }

    pub fn keys(&self) -> impl Iterator<Item = &ObjectKey> {
        self.declarations.iter().flat_map(|(_, by_key)| by_key.keys())
    }
}
