//! Reads the last lines that a container has logged, as the user.

use std::time::Duration;

use serde_json::Value;
use trueup_core::bundle::ObjectRef;
use trueup_core::health::cause::Workload;
use trueup_core::kubernetes::object::{ObjectKey, items, text};
use trueup_runtime::cluster::{Cluster, Error, Request, Url};

const LINES: usize = 20;
/// On average.
const LINE_BYTES: usize = 1000;
const MOST_PODS: usize = 50;
/// A node that is gone must not hold up the error.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, serde::Serialize)]
pub struct Log {
    pub pod: String,
    pub container: String,
    pub lines: Vec<String>,
}

/// The log of the container that has failed last. There is none if the object has no such container.
pub async fn of_failed(cluster: &Cluster, object: &ObjectRef) -> Result<Option<Log>, String> {
    match tokio::time::timeout(PATIENCE, read(cluster, &object.into())).await {
        Ok(read) => read.map_err(|error| error.to_string()),
        Err(_) => Err(format!("there was no answer within {PATIENCE:?}")),
    }
}

async fn read(cluster: &Cluster, key: &ObjectKey) -> Result<Option<Log>, Error> {
    let mut pods = pods_of(cluster, key).await?;
    pods.sort_by(|one, other| created(other).cmp(created(one)));
    let Some((pod, (container, is_previous))) = pods.iter().find_map(|pod| Some((pod, failed_container(pod)?))) else {
        return Ok(None);
    };
    let log = tail(cluster, pod, container, is_previous, LINES).await?;
    Ok(Some(log).filter(|log| !log.lines.is_empty()))
}

/// While a container waits to be started again, this is the log of its last run.
pub async fn of_container(cluster: &Cluster, namespace: &str, pod: &str, container: &str) -> anyhow::Result<Log> {
    let pod = cluster.json(Request::get(Url::new("v1", "pods", namespace).join(pod))).await?;
    let mut statuses =
        ["initContainerStatuses", "containerStatuses"].into_iter().flat_map(|list| items(&pod["status"][list]));
    let is_previous = statuses.any(|it| {
        it["name"] == container && it["state"]["waiting"].is_object() && it["lastState"]["terminated"].is_object()
    });
    let read = tokio::time::timeout(PATIENCE, tail(cluster, &pod, container, is_previous, 5 * LINES)).await;
    Ok(read.map_err(|_| anyhow::anyhow!("the pod's node has not answered within {PATIENCE:?}"))??)
}

async fn tail(
    cluster: &Cluster,
    pod: &Value,
    container: &str,
    is_previous: bool,
    most_lines: usize,
) -> Result<Log, Error> {
    let name = text(&pod["metadata"]["name"]);
    let most_bytes = most_lines * LINE_BYTES;
    let request = Request::get(Url::new("v1", "pods", text(&pod["metadata"]["namespace"])).join(name).join("log"))
        .with("container", container)
        .with("previous", is_previous.to_string())
        .with("limitBytes", most_bytes.to_string());
    // The limit cuts off the end, which is what matters most.
    let mut wanted = most_lines;
    let mut log = cluster.send(request.clone().with("tailLines", most_lines.to_string())).await?;
    while log.len() >= most_bytes && wanted > 1 {
        wanted = wanted.div_ceil(5);
        log = cluster.send(request.clone().with("tailLines", wanted.to_string())).await?;
    }
    let lines: Vec<String> = String::from_utf8_lossy(&log).lines().map(Into::into).collect();
    let lines = lines[lines.len().saturating_sub(most_lines)..].to_vec();
    Ok(Log { pod: name.into(), container: container.into(), lines })
}

fn created(pod: &Value) -> &str {
    text(&pod["metadata"]["creationTimestamp"])
}

async fn pods_of(cluster: &Cluster, key: &ObjectKey) -> Result<Vec<Value>, Error> {
    let is_workload = matches!(key.group.as_str(), "apps" | "batch") || (key.group.is_empty() && key.kind == "Pod");
    let resource = if is_workload { cluster.discover(&key.at_version("")).await? } else { None };
    let Some(resource) = resource else { return Ok(Vec::new()) };
    let object = cluster.find(Url::of(&resource, &key.namespace).join(&key.name)).await?;
    if key.kind == "Pod" {
        return Ok(Vec::from_iter(object));
    }
    let selector = match object.as_ref().and_then(Workload::of) {
        // The pods of a Job that its delete policy has removed may still be there.
        _ if key.kind == "Job" => format!("job-name={}", key.name),
        Some(workload) => workload.selector,
        None => return Ok(Vec::new()),
    };
    let mut pods = Vec::new();
    let list = Request::get(Url::new("v1", "pods", &key.namespace)).with("labelSelector", selector);
    cluster.scan(list, MOST_PODS, |pod| pods.extend(serde_json::from_slice(&pod.json).ok())).await?;
    Ok(pods)
}

/// Its name, and whether it is its run before the present one that has failed.
fn failed_container(pod: &Value) -> Option<(&str, bool)> {
    let status = &pod["status"];
    let has_failed = |state: &Value| state["terminated"]["exitCode"].as_i64().is_some_and(|code| code != 0);
    let mut containers = items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
    let failed = containers.find(|container| has_failed(&container["state"]) || has_failed(&container["lastState"]));
    match failed {
        Some(container) => Some((text(&container["name"]), !has_failed(&container["state"]))),
        None if status["phase"] == "Failed" => Some((text(&pod["spec"]["containers"][0]["name"]), false)),
        None => None,
    }
}
