//! Makes a Bundle follow a repository.

use serde_json::{Value, json};
use trueup_core::bundle::{CONFIRMING, REFRESH, Timeout};
use trueup_core::kubernetes::object::{as_map, text};
use trueup_core::source::git_url::GitUrl;
use trueup_core::source::reference::Reference;

use crate::actions::new_refresh;
use crate::handle::Change;
use crate::publish::{NO_LIMIT, OptionChanges, refuse_if_deleting};
use crate::{Bundle, Handle};

/// The parts of a source to set. Those that are absent stay as they are, and an empty text removes one.
#[derive(Debug, Clone, Default)]
pub struct SourceChanges {
    pub url: String,
    pub reference: Option<Reference>,
    pub secret_name: Option<String>,
    pub path: Option<String>,
    pub exclude: Option<Vec<String>>,
    pub target_namespace: Option<String>,
    pub create_namespace: Option<bool>,
    pub interval: Option<Timeout>,
    pub allow_empty: Option<bool>,
}

impl SourceChanges {
    /// Fails if the URL or the reference is not valid.
    pub fn check(&self) -> anyhow::Result<GitUrl> {
        let checked = self.reference.as_ref().map_or(Ok(()), Reference::check).and(GitUrl::parse(&self.url));
        checked.map_err(|problem| anyhow::anyhow!(problem.message))
    }

    /// The merge patch of `spec.source`.
    fn patch(&self, stored: &Value) -> anyhow::Result<Value> {
        let url = self.check()?;
        let mut git = json!({});
        if let Some(reference) = &self.reference {
            git = json!({"branch": null, "tag": null, "semver": null, "commit": null});
            match reference {
                Reference::DefaultBranch => {}
                Reference::Branch(name) | Reference::Named(name) => git["branch"] = json!(name),
                Reference::Tag(name) => git["tag"] = json!(name),
                Reference::Semver(range) => git["semver"] = json!(range),
                Reference::Commit(id) => git["commit"] = json!(id),
            }
        }
        git["url"] = self.url.trim().into();
        // A credential goes only to the host that it was given for.
        let is_same_host = GitUrl::parse(text(&stored["git"]["url"])).is_ok_and(|old| old.has_origin_of(&url));
        if self.secret_name.is_some() || !is_same_host {
            git["secretName"] = json!(self.secret_name.as_ref().filter(|name| !name.is_empty()));
        }
        let mut source = json!({
            "git": git,
            "path": self.path,
            "exclude": self.exclude,
            "targetNamespace": self.target_namespace,
            "createNamespace": self.create_namespace,
            "interval": self.interval,
            "allowEmpty": self.allow_empty,
        });
        as_map(&mut source).retain(|_, value| !value.is_null());
        for value in as_map(&mut source).values_mut().filter(|value| **value == "" || **value == json!([])) {
            *value = Value::Null;
        }
        Ok(source)
    }
}

/// Sets the source of a Bundle, creates that if need be, and has it polled now.
pub async fn declare(handle: &Handle, source: &SourceChanges, options: &OptionChanges) -> anyhow::Result<Bundle> {
    let change = |bundle: Option<&Bundle>| {
        refuse_if_deleting(bundle)?;
        let stored = bundle.map(Bundle::stored_spec).transpose()?.unwrap_or_default();
        let prune_limit = options.prune_limit.map(|limit| limit.or(Some(NO_LIMIT)));
        let mut spec = OptionChanges { prune_limit, ..options.clone() }.patch(bundle)?;
        spec["source"] = source.patch(&stored["source"])?;
        spec["resources"] = Value::Null;
        Ok(Change { spec, annotations: json!({REFRESH: new_refresh(CONFIRMING)}) })
    };
    Ok(handle.write(change).await?.after)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_not_given_stays_but_for_a_secret_of_another_host() {
        let stored = json!({"git": {"url": "https://a.test/x", "tag": "v1", "secretName": "login"}, "path": "app"});
        let table = [
            ("https://a.test/y", None, json!({"url": "https://a.test/y", "tag": "v1", "secretName": "login"})),
            (
                "https://b.test/x",
                Some(Reference::Branch("main".into())),
                json!({"url": "https://b.test/x", "branch": "main"}),
            ),
        ];
        for (url, reference, git) in table {
            let mut source = stored.clone();
            let changes = SourceChanges { url: url.into(), reference, ..SourceChanges::default() };
            json_patch::merge(&mut source, &changes.patch(&stored).unwrap());
            assert_eq!(source, json!({"git": git, "path": "app"}));
        }
    }
}
