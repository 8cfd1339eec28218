//! Makes a Bundle follow a repository, an artifact or a chart.

use anyhow::anyhow;
use serde::Deserialize;
use serde_json::{Value, json};
use trueup_core::bundle::{CONFIRMING, REFRESH, Source, Timeout, ValuesFrom};
use trueup_core::kubernetes::object::{as_map, map_at, text};
use trueup_core::source::reference::Reference;
use trueup_core::source::source_url::{Scheme, SourceUrl};
use trueup_core::source::upstream::Upstream;

use crate::actions::new_refresh;
use crate::handle::Change;
use crate::publish::{NO_LIMIT, OptionChanges, refuse_if_deleting};
use crate::{Bundle, Handle};

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Followed {
    #[default]
    Git,
    Oci,
    /// With its name, if it is in a Helm repository.
    Chart(Option<String>),
}

/// The parts of a source to set. Those that are absent stay as they are, and an empty text or list removes one.
#[derive(Debug, Clone, Default)]
pub struct SourceChanges {
    pub followed: Followed,
    pub url: String,
    /// A chart's version is given as a range.
    pub reference: Option<Reference>,
    pub insecure: Option<bool>,
    pub secret_name: Option<String>,
    pub path: Option<String>,
    pub exclude: Option<Vec<String>>,
    pub target_namespace: Option<String>,
    pub create_namespace: Option<bool>,
    pub interval: Option<Timeout>,
    pub allow_empty: Option<bool>,
    pub release_name: Option<String>,
    pub values_files: Option<Vec<String>>,
    pub values_from: Option<Vec<ValuesFrom>>,
    pub values: Option<Value>,
    pub integers: Option<Vec<String>>,
    pub decrypt: Option<String>,
    pub verify: Option<String>,
}

/// Sets the fields that are given, and removes those that are given as empty.
fn update(stored: &mut Value, mut changes: Value) {
    for (name, value) in std::mem::take(as_map(&mut changes)).into_iter().filter(|(_, value)| !value.is_null()) {
        match value == "" || value == false || value == json!([]) || value == json!({}) {
            true => as_map(stored).remove(&name),
            false => as_map(stored).insert(name, value),
        };
    }
}

impl SourceChanges {
    /// Fails if the URL or the reference is not valid.
    pub fn check(&self) -> anyhow::Result<()> {
        let upstream = Upstream::of(&Source::deserialize(self.applied_to(json!({}))?)?);
        upstream.and_then(|upstream| upstream.reference.check()).map_err(|problem| anyhow!(problem.message))
    }

    fn applied_to(&self, mut source: Value) -> anyhow::Result<Value> {
        let field = match self.followed {
            Followed::Git => "git",
            Followed::Oci => "oci",
            Followed::Chart(_) => "chart",
        };
        let server = self.server(&source[field])?;
        // What names files of the old one means nothing in the new.
        if source[field].is_null() {
            update(&mut source, json!({"git": "", "oci": "", "chart": "", "path": "", "exclude": ""}));
            update(&mut source["helm"], json!({"valuesFiles": ""}));
        }
        let mut helm = json!(map_at(&mut source, &["helm"]));
        update(
            &mut helm,
            json!({
                "releaseName": self.release_name,
                "valuesFiles": self.values_files,
                "valuesFrom": self.values_from,
                "values": self.values,
                "integers": self.integers,
            }),
        );
        let keys = |name: &Option<String>| {
            name.as_ref().map(|it| if it.is_empty() { json!("") } else { json!({"secretName": it}) })
        };
        update(
            &mut source,
            json!({
                field: server,
                "path": self.path,
                "exclude": self.exclude,
                "targetNamespace": self.target_namespace,
                "createNamespace": self.create_namespace,
                "interval": self.interval,
                "allowEmpty": self.allow_empty,
                "helm": helm,
                "decrypt": keys(&self.decrypt),
                "verify": keys(&self.verify),
            }),
        );
        Ok(source)
    }

    /// The new `git`, `oci` or `chart`.
    fn server(&self, stored: &Value) -> anyhow::Result<Value> {
        let url = SourceUrl::parse(&self.url).map_err(|problem| anyhow!(problem.message))?;
        let mut server = json!(stored.as_object().cloned().unwrap_or_default());
        // A credential goes only to the host that it was given for, and so does the leave to do without TLS.
        if !SourceUrl::parse(text(&stored["url"])).is_ok_and(|old| old.has_origin_of(&url)) {
            let insecure = url.scheme == Scheme::Oci && url.is_loopback() && self.followed != Followed::Git;
            update(&mut server, json!({"secretName": "", "insecure": insecure}));
        }
        let has_tag = url.scheme == Scheme::Oci && url.path().contains([':', '@']);
        if self.reference.is_some() || has_tag {
            update(
                &mut server,
                json!({"branch": "", "tag": "", "semver": "", "commit": "", "digest": "", "version": ""}),
            );
        }
        let reference = match &self.reference {
            None | Some(Reference::DefaultBranch) => json!({}),
            Some(Reference::Branch(name) | Reference::Named(name)) => json!({"branch": name}),
            Some(Reference::Tag(name)) => json!({"tag": name}),
            Some(Reference::Semver(range)) => json!({"semver": range}),
            Some(Reference::Commit(id)) => json!({"commit": id}),
            Some(Reference::Digest(digest)) => json!({"digest": digest}),
            Some(Reference::Chart { version, .. }) => json!({"version": version}),
        };
        update(&mut server, reference);
        let name = if let Followed::Chart(name) = &self.followed { name.as_deref().unwrap_or_default() } else { "" };
        let url = self.url.trim();
        update(
            &mut server,
            json!({"url": url, "name": name, "secretName": self.secret_name, "insecure": self.insecure}),
        );
        Ok(server)
    }
}

/// Sets the source of a Bundle, creates that if need be, and has it polled now.
pub async fn declare(handle: &Handle, source: &SourceChanges, options: &OptionChanges) -> anyhow::Result<Bundle> {
    let change = |bundle: Option<&Bundle>| {
        refuse_if_deleting(bundle)?;
        let mut stored = bundle.map(Bundle::stored_spec).transpose()?.unwrap_or_default();
        let prune_limit = options.prune_limit.map(|limit| limit.or(Some(NO_LIMIT)));
        let mut spec = OptionChanges { prune_limit, ..options.clone() }.patch(bundle)?;
        spec["source"] = source.applied_to(stored["source"].take())?;
        spec["resources"] = Value::Null;
        Ok(Change { spec, annotations: json!({REFRESH: new_refresh(CONFIRMING)}) })
    };
    Ok(handle.write(change).await?.after)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_not_given_stays_but_for_what_belongs_to_another_server() {
        let helm = json!({"valuesFiles": ["a.yaml"], "values": {"a": 1}});
        let stored = json!({"git": {"url": "https://a.test/x", "tag": "v1", "secretName": "login"}, "path": "app", "helm": helm});
        let at = |url: &str| SourceChanges { url: url.into(), ..SourceChanges::default() };
        let table = [
            (
                at("https://a.test/y"),
                json!({"git": {"url": "https://a.test/y", "tag": "v1", "secretName": "login"}, "path": "app", "helm": helm}),
            ),
            (
                SourceChanges { reference: Some(Reference::Branch("main".into())), ..at("https://b.test/x") },
                json!({"git": {"url": "https://b.test/x", "branch": "main"}, "path": "app", "helm": helm}),
            ),
            (
                SourceChanges {
                    followed: Followed::Chart(None),
                    values: Some(json!({"b": null})),
                    ..at("oci://127.0.0.1/x")
                },
                json!({"chart": {"url": "oci://127.0.0.1/x", "insecure": true}, "helm": {"values": {"b": null}}}),
            ),
        ];
        for (changes, expected) in table {
            assert_eq!(changes.applied_to(stored.clone()).unwrap(), expected);
        }
    }
}
