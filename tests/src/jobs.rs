//! Stands in for the Job controller and the kubelet, which the control plane lacks.

use anyhow::Result;
use serde_json::{Value, json};
use trueup_core::kubernetes::object::{items, text};
use trueup_runtime::cluster::{Cluster, Event, Request, Url, Watch};

use crate::churn::insist;

/// A Job whose image has this in its name fails.
pub const CRASH: &str = "crash";

pub fn job(name: &str, image: &str, annotations: Value) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "run", "image": image}]});
    let metadata = json!({"name": name, "annotations": annotations});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": pod}}})
}

pub fn url(namespace: &str) -> Url {
    Url::new("batch/v1", "jobs", namespace)
}

pub fn has_finished(job: &Value) -> bool {
    !items(&job["status"]["conditions"]).is_empty()
}

/// The write of a Job's outcome, which holds for that very Job alone.
pub fn finishing(job: &Value) -> Request {
    let condition = |name: &str| json!({"type": name, "status": "True", "reason": "BackoffLimitExceeded"});
    let mut status = json!({"startTime": "2024-03-01T10:00:00Z"});
    if text(&job["spec"]["template"]["spec"]["containers"][0]["image"]).contains(CRASH) {
        status["conditions"] = json!([condition("FailureTarget"), condition("Failed")]);
    } else {
        status["conditions"] =
            json!(["SuccessCriteriaMet", "Complete"].map(|name| json!({"type": name, "status": "True"})));
        status["completionTime"] = "2024-03-01T10:01:00Z".into();
    }
    let metadata = &job["metadata"];
    let url = url(text(&metadata["namespace"])).join(text(&metadata["name"])).join("status");
    Request::merge_patch(url, &json!({"metadata": {"uid": metadata["uid"]}, "status": status}))
}

pub async fn finish(cluster: &Cluster, job: &Value) -> Result<()> {
    insist(cluster, finishing(job)).await
}

/// Runs `work` while every Job of a namespace finishes as soon as it is there.
pub async fn while_they_finish<T>(
    cluster: &Cluster,
    namespace: &str,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let controller = async {
        let mut watch = Watch::new(cluster, url(namespace));
        loop {
            if let Event::Found(item) | Event::Changed(item) = watch.next().await {
                let job: Value = serde_json::from_slice(&item.json)?;
                if !has_finished(&job) {
                    // It may have been deleted meanwhile.
                    let _ = cluster.send(finishing(&job)).await;
                }
            }
        }
    };
    tokio::select! {
        result = work => result,
        result = controller => result,
    }
}
