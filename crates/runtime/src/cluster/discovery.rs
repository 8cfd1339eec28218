//! Asks where a kind is served. It asks about one group at a time, so a broken APIService affects only its own.

use std::sync::Arc;

use serde_json::Value;
use trueup_core::kubernetes::kinds;
use trueup_core::kubernetes::object::{Gvk, Resource, items, text};

use super::client::Cluster;
use super::error::Error;
use super::request::{Request, Url};
use super::shared_reads::SharedReads;

/// The documents of discovery. One that does not exist is null.
pub(super) type Listings = SharedReads<Url, Result<Arc<Value>, Error>>;

impl Cluster {
    /// Where a kind that can be watched is served. An empty version stands for the first that has it.
    pub async fn discover(&self, gvk: &Gvk) -> Result<Option<Resource>, Error> {
        self.find_kind(gvk, can_be_watched).await
    }

    /// Whether the server has a kind, but no watch for it.
    pub async fn lacks_watch(&self, gvk: &Gvk) -> Result<bool, Error> {
        Ok(self.find_kind(gvk, |resource| !can_be_watched(resource)).await?.is_some())
    }

    /// Whether the server has the kind's group and version. However many kinds ask at once, that is one request.
    pub async fn has_group(&self, gvk: &Gvk) -> Result<bool, Error> {
        if gvk.group.is_empty() {
            return Ok(true);
        }
        let listing = self.listing(Url::groups()).await?;
        let groups = items(&listing["groups"]).iter().filter(|group| group["name"] == gvk.group);
        let mut versions = groups.flat_map(|group| items(&group["versions"]));
        Ok(versions.any(|version| gvk.version.is_empty() || version["version"] == gvk.version))
    }

    async fn listing(&self, url: Url) -> Result<Arc<Value>, Error> {
        self.listings.get(url.clone(), async { Ok(Arc::new(self.find(url).await?.unwrap_or_default())) }).await
    }

    async fn find_kind(&self, gvk: &Gvk, is_usable: fn(&Value) -> bool) -> Result<Option<Resource>, Error> {
        let is_wanted = |resource: &Value| resource["kind"] == gvk.kind && is_usable(resource);
        let versions: Vec<String> = match (gvk.group.as_str(), gvk.version.as_str()) {
            ("", "" | "v1") => vec!["v1".into()],
            ("", _) => Vec::new(),
            (group, "") => {
                let group = self.listing(Url::group(group)).await?;
                items(&group["versions"]).iter().map(|version| text(&version["version"]).into()).collect()
            }
            (_, version) => vec![version.into()],
        };
        for version in versions {
            let api_version = Gvk { version, ..gvk.clone() }.api_version();
            if let Some(found) = self.find_resource(&api_version, is_wanted).await? {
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
            can_be_watched(resource) && names.map(text).any(|known| known.eq_ignore_ascii_case(name))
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
        let listing = self.listing(Url::group(api_version)).await?;
        let is_subresource = |resource: &Value| text(&resource["name"]).contains('/');
        let found = items(&listing["resources"]).iter().find(|found| !is_subresource(found) && is_wanted(found));
        Ok(found.map(|found| Resource {
            gvk: Gvk::new(api_version, text(&found["kind"])),
            plural: text(&found["name"]).into(),
            namespaced: found["namespaced"] == true,
        }))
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

fn can_be_watched(resource: &Value) -> bool {
    items(&resource["verbs"]).contains(&"watch".into())
}
