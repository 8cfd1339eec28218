//! Asks where a kind is served. It asks about one group at a time, so a broken APIService affects only its own.

use serde_json::Value;
use trueup_core::kubernetes::kinds;
use trueup_core::kubernetes::object::{Gvk, Resource, items, text};

use super::client::Cluster;
use super::error::Error;
use super::request::{Request, Url};

impl Cluster {
    /// Where a kind that can be watched is served. An empty version stands for the first that has it.
    pub async fn discover(&self, gvk: &Gvk) -> Result<Option<Resource>, Error> {
        let versions: Vec<String> = match (gvk.group.as_str(), gvk.version.as_str()) {
            ("", "" | "v1") => vec!["v1".into()],
            ("", _) => Vec::new(),
            (group, "") => {
                let group = self.find(Url::group(group)).await?.unwrap_or_default();
                items(&group["versions"]).iter().map(|version| text(&version["version"]).into()).collect()
            }
            (_, version) => vec![version.into()],
        };
        for version in versions {
            let api_version = Gvk { version, ..gvk.clone() }.api_version();
            if let Some(found) = self.find_resource(&api_version, |resource| resource["kind"] == gvk.kind).await? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// The resource that a person means by a word such as `deploy`, `Deployment` or `deployments.apps`.
    pub async fn resolve(&self, word: &str) -> Result<Option<Resource>, Error> {
        let (name, group) = match word.split_once('.') {
            Some((name, group)) => (name, Some(group)),
            None => (word, None),
        };
        let is_meant = |resource: &Value| {
            let names = [&resource["name"], &resource["singularName"], &resource["kind"]]
                .into_iter()
                .chain(items(&resource["shortNames"]));
            names.map(text).any(|known| known.eq_ignore_ascii_case(name))
        };
        // As in kubectl, `name.version.group` is tried before `name.group`.
        if let Some((version, group)) = group.and_then(|group| group.split_once('.'))
            && kinds::is_version(version)
            && let Ok(Some(found)) =
                self.find_resource(format!("{group}/{version}").trim_start_matches('/'), is_meant).await
        {
            return Ok(Some(found));
        }
        let groups = self.json(Request::get(Url::groups())).await?;
        let groups = items(&groups["groups"]).iter().filter(|found| group.is_none_or(|group| found["name"] == group));
        let versions = groups.flat_map(|group| items(&group["versions"])).map(|version| text(&version["groupVersion"]));
        let mut api_versions = if group.is_none() { vec!["v1"] } else { Vec::new() };
        api_versions.extend(versions);
        for api_version in api_versions {
            // A group that is down hides only its own kinds.
            if let Ok(Some(found)) = self.find_resource(api_version, is_meant).await {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    async fn find_resource(
        &self,
        api_version: &str,
        is_wanted: impl Fn(&Value) -> bool,
    ) -> Result<Option<Resource>, Error> {
        let listing = self.find(Url::group(api_version)).await?.unwrap_or_default();
        let can_be_watched = |resource: &Value| {
            !text(&resource["name"]).contains('/') && items(&resource["verbs"]).contains(&"watch".into())
        };
        Ok(items(&listing["resources"]).iter().find(|resource| can_be_watched(resource) && is_wanted(resource)).map(
            |found| Resource {
                gvk: Gvk::new(api_version, text(&found["kind"])),
                plural: text(&found["name"]).into(),
                namespaced: found["namespaced"] == true,
            },
        ))
    }

    /// Whether a CRD defines the resource.
    pub async fn is_custom(&self, resource: &Resource) -> Result<bool, Error> {
        // The group of a CRD must have a dot.
        if !resource.gvk.group.contains('.') {
            return Ok(false);
        }
        let crd = Url::crds().join(&format!("{}.{}", resource.plural, resource.gvk.group));
        Ok(self.find_metadata(crd).await?.is_some())
    }
}
