//! Reads why a workload's pods do not run, as the Bundle's ServiceAccount.

use serde_json::Value;
use trueup_core::health::cause::{Search, Workload};
use trueup_core::kubernetes::object::Document;
use trueup_core::model::live::Snapshot;
use trueup_core::protocol::message::Outcome;
use trueup_runtime::cluster::{Cluster, Item, Request, Url};

const MOST_PODS: usize = 2000;
const MOST_EVENTS: usize = 250;

pub async fn find_cause(cluster: &Cluster, workload: &Workload, (namespace, account): (&str, &str)) -> Outcome {
    let list = |plural| Request::get(Url::new("v1", plural, &workload.namespace)).as_account(namespace, account);
    let parse = |item: Item| serde_json::from_slice::<Value>(&item.json).unwrap_or_default();
    let answer = |cause: Option<String>| Ok(Snapshot { object: Document::new(&cause), ..Snapshot::default() });
    let mut search = Search::new(workload);

    let pods = list("pods").with("labelSelector", &workload.selector).with("fieldSelector", "status.phase!=Succeeded");
    match cluster.scan(pods, MOST_PODS, |pod| search.take_pod(&parse(pod))).await {
        Ok(()) => {}
        Err(error) if error.code() == Some(403) => {
            return answer(Some(format!("its pods may say why, but the ServiceAccount {account} may not list them")));
        }
        Err(error) => return Err(error.to_api_error(false)),
    }
    if let Some(name) = search.events_of() {
        let events = list("events").with("fieldSelector", format!("involvedObject.name={name},type=Warning"));
        match cluster.scan(events, MOST_EVENTS, |event| search.take_event(&parse(event))).await {
            Err(error) if error.code() != Some(403) => return Err(error.to_api_error(false)),
            // What the pods say is worth telling without the Events.
            Ok(()) | Err(_) => {}
        }
    }
    answer(search.cause())
}
