//! The kinds that a chart is told of: the cluster's, and those that the chart itself brings.

use serde_json::{Value, json};

use super::cluster::ClusterView;
use crate::kubernetes::kinds::CRD_KIND;
use crate::kubernetes::object::{Gvk, as_map, items, text};

/// The aggregated discovery of the core group, and of the others.
#[derive(Clone)]
pub struct Discovery([Value; 2]);

impl Discovery {
    /// A group whose server is down for the moment still counts, or what a chart declares for it would be pruned.
    pub fn of(view: &ClusterView) -> Self {
        Self(view.discovery.each_ref().map(|document| {
            let mut document: Value = serde_json::from_str(document.get()).unwrap_or_default();
            for version in list_at(&mut document, "items").iter_mut().flat_map(|group| list_at(group, "versions")) {
                as_map(version).insert("freshness".into(), "Current".into());
            }
            document
        }))
    }

    fn resources(&self, api_version: &str) -> Option<&[Value]> {
        let Gvk { group, version, .. } = Gvk::new(api_version, "");
        let mut groups = self.0.iter().flat_map(|document| items(&document["items"]));
        let versions = items(&groups.find(|it| text(&it["metadata"]["name"]) == group)?["versions"]);
        Some(items(&versions.iter().find(|it| it["version"] == version)?["resources"]))
    }

    /// A kind's name in paths, and whether it has a namespace.
    pub fn resource(&self, gvk: &Gvk) -> Option<(&str, bool)> {
        let found = self.resources(&gvk.api_version())?.iter().find(|it| it["responseKind"]["kind"] == gvk.kind)?;
        Some((text(&found["resource"]), found["scope"] == "Namespaced"))
    }

    /// Adds a kind, and says whether that is new.
    pub fn add(&mut self, gvk: &Gvk, plural: &str, scope: &str) -> bool {
        if gvk.group.is_empty() || self.resource(gvk).is_some() {
            return false;
        }
        let groups = list_at(&mut self.0[1], "items");
        let group =
            found_or_added(groups, |it| it["metadata"]["name"] == gvk.group, json!({"metadata": {"name": gvk.group}}));
        let new = json!({"version": gvk.version, "freshness": "Current"});
        let version = found_or_added(list_at(group, "versions"), |it| it["version"] == gvk.version, new);
        list_at(version, "resources").push(json!({
            "resource": plural,
            "singularResource": gvk.kind.to_ascii_lowercase(),
            "responseKind": {"group": gvk.group, "version": gvk.version, "kind": gvk.kind},
            "scope": scope,
            "verbs": ["create", "delete", "get", "list", "patch", "update", "watch"],
        }));
        true
    }

    /// Adds what an object defines if it is a CRD, and says whether any of that is new.
    pub fn add_definition(&mut self, object: &Value) -> bool {
        let plural = text(&object["spec"]["names"]["plural"]);
        let scope = text(&object["spec"]["scope"]);
        defined_by(object).iter().filter(|gvk| self.add(gvk, plural, scope)).count() > 0
    }

    /// The document at a path, and whether it is one of aggregated discovery.
    pub fn answer(&self, path: &str) -> Option<(Value, bool)> {
        let api_version = match path {
            "/api" => return Some((self.0[0].clone(), true)),
            "/apis" => return Some((self.0[1].clone(), true)),
            "/api/v1" => "v1",
            _ => path.strip_prefix("/apis/").filter(|rest| rest.contains('/'))?,
        };
        let describe = |it: &Value| {
            let kind = &it["responseKind"]["kind"];
            let is_namespaced = it["scope"] == "Namespaced";
            json!({"name": it["resource"], "kind": kind, "namespaced": is_namespaced, "verbs": it["verbs"]})
        };
        let resources: Vec<Value> = self.resources(api_version)?.iter().map(describe).collect();
        Some((
            json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api_version, "resources": resources}),
            false,
        ))
    }
}

/// The kinds that an object serves, if it is a CRD.
pub fn defined_by(object: &Value) -> Vec<Gvk> {
    let spec = &object["spec"];
    let served = items(&spec["versions"]).iter().filter(|it| object["kind"] == CRD_KIND && it["served"] == true);
    let group = text(&spec["group"]);
    let kind = text(&spec["names"]["kind"]);
    served.map(|it| Gvk { group: group.into(), kind: kind.into(), version: text(&it["name"]).into() }).collect()
}

fn list_at<'a>(value: &'a mut Value, name: &str) -> &'a mut Vec<Value> {
    let field = as_map(value).entry(name).or_insert(Value::Null);
    if !field.is_array() {
        *field = json!([]);
    }
    field.as_array_mut().expect("it has just been made a list")
}

fn found_or_added(list: &mut Vec<Value>, is_wanted: impl Fn(&Value) -> bool, new: Value) -> &mut Value {
    let index = list.iter().position(is_wanted).unwrap_or_else(|| {
        list.push(new);
        list.len() - 1
    });
    &mut list[index]
}
