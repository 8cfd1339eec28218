//! One object: as declared and as it is, with its Events and its containers.

use anyhow::Context;
use serde::Serialize;
use serde_json::Value;
use trueup_core::bundle::{ObjectRef, ObjectStatus};
use trueup_core::health::tree::{self, Container, Node};
use trueup_core::kubernetes::object::{ObjectKey, map_at, text};
use trueup_core::model::declaration::Content;
use trueup_core::model::live::{LAST_APPLIED, Live, normalize};
use trueup_core::model::side_by_side::{self, MOST_ROWS, Row};
use trueup_core::text::line;
use trueup_runtime::cluster::{Cluster, Error, Request, Url};

use crate::preview::changes::masked;
use crate::{Bundle, Handle, revisions};

const MOST_EVENTS: usize = 50;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Inspected {
    pub is_declared: bool,
    pub exists: bool,
    /// How an object stands that the Bundle does not list, such as a pod.
    pub standing: Option<Node>,
    /// The values of Secrets are hidden.
    pub fields: Vec<Row>,
    /// Newest first.
    pub events: Vec<Occurrence>,
    pub containers: Vec<Container>,
    /// What could not be read, and why.
    pub unseen: Vec<String>,
}

/// A Kubernetes Event.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Occurrence {
    pub time: String,
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
    pub count: u64,
}

/// `status` is what the services say of it, if the Bundle has it. That says nothing unless it `is_known`.
pub async fn inspect(
    handle: &Handle,
    object: &ObjectRef,
    status: Option<&ObjectStatus>,
    is_known: bool,
) -> anyhow::Result<Inspected> {
    let bundle = handle.get().await?;
    let key = ObjectKey::from(object);
    let mut unseen = Vec::new();
    let declared = match status {
        None if is_known => None,
        _ => declaration(handle, &bundle, &key).await.unwrap_or_else(|error| {
            unseen.push(format!("What is declared is not shown: {error:#}"));
            None
        }),
    };
    if declared.is_some() && status.is_none() {
        unseen
            .push("Its drift is not marked, since a status lists only 100 objects and no differ has answered.".into());
    }
    let version = declared.as_ref().map_or("", |it| text(&it["apiVersion"]).rsplit('/').next().unwrap_or_default());
    let live = match handle.cluster.discover(&key.at_version(version)).await? {
        Some(resource) => {
            handle.cluster.find(Url::of(&resource, &key.namespace).join(&key.name)).await?.map(|mut live| {
                normalize(&mut live, &resource.gvk);
                Live::new(masked(live))
            })
        }
        None => None,
    };
    let events = events_of(&handle.cluster, &key).await.unwrap_or_else(|error| {
        unseen.push(format!("Its Events are not shown: {error}"));
        Vec::new()
    });
    let fields = side_by_side::rows(declared.as_ref(), live.as_ref(), status);
    unseen.extend((fields.len() == MOST_ROWS).then(|| format!("Only the first {MOST_ROWS} fields are shown.")));
    let live = live.map(|live| live.object);
    let is_relative = |_: &&Value| {
        tree::KINDS.iter().any(|(api_version, kind, _)| *kind == key.kind && api_version.starts_with(&key.group))
    };
    Ok(Inspected {
        is_declared: declared.is_some(),
        exists: live.is_some(),
        standing: live.as_ref().filter(is_relative).filter(|_| status.is_none()).map(Node::of_live),
        containers: live
            .as_ref()
            .filter(|_| key.group.is_empty() && key.kind == "Pod")
            .map(tree::containers)
            .unwrap_or_default(),
        fields,
        events,
        unseen,
    })
}

async fn declaration(handle: &Handle, bundle: &Bundle, key: &ObjectKey) -> anyhow::Result<Option<Value>> {
    let mut objects = revisions::objects_of(handle, bundle, None).await?;
    objects.retain(|object| String::from_utf8_lossy(&object.0).contains(&key.name));
    let is_it = |other: &ObjectKey| {
        *key == ObjectKey { namespace: key.namespace.clone(), ..other.clone() }
            && (key.namespace.is_empty() || other == key)
    };
    let Some(declaration) =
        Content::read(objects, &handle.namespace, None).declarations.into_iter().find(|it| is_it(&it.key))
    else {
        return Ok(None);
    };
    let mut declared = declaration.body.parse().context("it is nested too deeply")?;
    if key.namespace.is_empty() {
        map_at(&mut declared, &["metadata"]).remove("namespace");
    }
    declared.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut).map(|it| it.remove(LAST_APPLIED));
    Ok(Some(masked(declared)))
}

/// Those of a cluster-scoped object are in `default`.
pub(super) fn events_at(key: &ObjectKey) -> (&str, [(&'static str, &str); 2]) {
    let namespace = if key.namespace.is_empty() { "default" } else { &key.namespace };
    (namespace, [("involvedObject.kind", &key.kind), ("involvedObject.name", &key.name)])
}

async fn events_of(cluster: &Cluster, key: &ObjectKey) -> Result<Vec<Occurrence>, Error> {
    let (namespace, fields) = events_at(key);
    let mut events = Vec::new();
    let url = Url::new("v1", "events", namespace);
    let read = |event: Value| {
        let times = [
            &event["series"]["lastObservedTime"],
            &event["lastTimestamp"],
            &event["eventTime"],
            &event["metadata"]["creationTimestamp"],
        ];
        Occurrence {
            time: times.into_iter().find_map(Value::as_str).unwrap_or_default().into(),
            is_warning: event["type"] == "Warning",
            reason: line(text(&event["reason"]), 128),
            message: line(text(&event["message"]), 1000),
            count: event["series"]["count"].as_u64().or(event["count"].as_u64()).unwrap_or(1),
        }
    };
    cluster
        .scan(Request::get(url).only_with(&fields), 20 * MOST_EVENTS, |item| {
            events.extend(serde_json::from_slice(&item.json).map(read))
        })
        .await?;
    events.sort_by(|one, other| other.time.cmp(&one.time));
    events.truncate(MOST_EVENTS);
    Ok(events)
}
