//! The page's stream: one line of JSON for each event, change or doubt, until the first failure.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use futures::stream;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Code, Status};
use trueup_client::inspect::{Pulse, Relatives};
use trueup_core::bundle::ObjectRef;
use trueup_core::events::{EventType, Record};

use super::HttpError;
use super::calls::hello;
use crate::Gateway;
use crate::access::Scope;
use crate::auth::Caller;
use crate::doubts::Doubt;
use crate::events::Follower;
use crate::rights::Rights;

/// Of each type, so that a flood of one hides no other.
const TIMELINE: usize = 200;
const BETWEEN_CHANGES: Duration = Duration::from_millis(500);

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub struct Wish {
    namespace: String,
    name: String,
    tree: bool,
    /// An object's name, as JSON.
    object: Option<String>,
}

struct Feed {
    gateway: Arc<Gateway>,
    caller: Caller,
    scope: Scope,
    lines: mpsc::Sender<String>,
}

pub async fn follow(
    State(gateway): State<Arc<Gateway>>,
    Extension(caller): Extension<Caller>,
    Query(Wish { namespace, name, tree, object }): Query<Wish>,
) -> Result<Response, HttpError> {
    let scope = Scope { namespace, name };
    let object = object.map(|object| serde_json::from_str(&object)).transpose();
    let object = object.map_err(|_| Status::invalid_argument("`object` does not name an object"))?;
    let (follower, history) =
        Follower::start(gateway.clone(), caller.clone(), scope.clone(), Timestamp::MIN, usize::MAX).await?;
    let (lines, receiver) = mpsc::channel(4);
    let feed = Feed { gateway, caller, scope, lines };
    let task = AbortOnDropHandle::new(tokio::spawn(async move {
        let Err(status) = feed.run(follower, history, tree, object).await;
        feed.send(HttpError(status).body()).await;
    }));
    let lines = stream::unfold((receiver, task), async |(mut receiver, task)| {
        Some((Ok::<_, Infallible>(receiver.recv().await?), (receiver, task)))
    });
    // A proxy that buffers would hold the lines back.
    Ok(([("content-type", "application/x-ndjson"), ("x-accel-buffering", "no")], Body::from_stream(lines))
        .into_response())
}

fn newest_of_each_type(mut history: Vec<Arc<Record>>) -> Vec<Arc<Record>> {
    let mut counts: HashMap<EventType, usize> = HashMap::new();
    history.reverse();
    history.retain(|record| *counts.entry(record.what).and_modify(|count| *count += 1).or_default() < TIMELINE);
    history.reverse();
    history
}

impl Feed {
    async fn send(&self, line: Value) {
        let _ = self.lines.send(format!("{line}\n")).await;
    }

    async fn send_events(&self, records: Vec<Arc<Record>>) {
        let _ = self.lines.send(records.iter().map(|record| format!("{}\n", json!({"event": record}))).collect()).await;
    }

    async fn run(
        &self,
        mut follower: Follower,
        history: Vec<Arc<Record>>,
        tree: bool,
        object: Option<ObjectRef>,
    ) -> Result<Infallible, Status> {
        let subscription = follower.subscription.clone();
        let mut changes = self.gateway.directory.changes.subscribe();
        self.send(json!({"hello": hello(&self.gateway, &self.caller)})).await;
        self.send_events(newest_of_each_type(history)).await;
        self.send(json!({"live": true})).await;
        let events = async {
            loop {
                self.send_events(follower.next().await?).await;
            }
        };
        let changes = async {
            loop {
                subscription.changed(&mut changes).await?;
                self.send(json!({"changed": true})).await;
                sleep(BETWEEN_CHANGES).await;
            }
        };
        tokio::select! {
            ended = events => ended,
            ended = changes => ended,
            ended = self.doubts() => ended,
            ended = self.tree(), if tree => ended,
            Some(ended) = async { Some(self.object(object?).await) } => ended,
        }
    }

    /// It also keeps the connection alive.
    async fn doubts(&self) -> Result<Infallible, Status> {
        let mut rights = Rights::new(self.gateway.clone(), self.caller.clone(), self.scope.clone());
        let mut own = Vec::new();
        loop {
            let before = rights.readable.clone();
            let message = match rights.check().await {
                Err(status) if status.code() == Code::Unauthenticated => return Err(status),
                Err(status) if status.code() == Code::PermissionDenied && !self.scope.namespace.is_empty() => {
                    return Err(status);
                }
                checked => checked.err().map(|status| (status.message().to_owned(), Duration::ZERO)),
            };
            own = Doubt::renewed(&own, message);
            let doubts = [self.gateway.doubts.borrow().as_slice(), &own].concat();
            let attendance = if doubts.is_empty() { "attended" } else { "unattended" };
            self.send(json!({"attendance": attendance, "doubts": doubts})).await;
            if self.scope.name.is_empty() && before != rights.readable {
                self.send(json!({"changed": true})).await;
            }
            Rights::pause().await;
        }
    }

    async fn tree(&self) -> Result<Infallible, Status> {
        let delegate = self.gateway.delegate(&self.caller, self.scope.clone())?;
        let mut relatives = Relatives::new(delegate.handle.cluster.clone());
        let mut sent = Value::Null;
        let mut changes = self.gateway.directory.changes.subscribe();
        loop {
            let (objects, total) = match delegate.objects().await {
                Err(status) if status.code() == Code::NotFound => Default::default(),
                found => found?,
            };
            let (tree, unseen) = relatives.tree(&objects, total).await;
            let line = json!({"tree": tree, "unseen": unseen});
            if line != sent {
                self.send(line.clone()).await;
                sent = line;
            }
            sleep(BETWEEN_CHANGES).await;
            let is_own =
                async { while changes.recv().await.is_ok_and(|it| !self.scope.covers(&it.namespace, &it.name)) {} };
            // A differ that was away may know more than the status, and no change tells of that.
            tokio::select! {
                () = relatives.changed() => {}
                () = is_own => {}
                () = Rights::pause() => {}
            }
        }
    }

    async fn object(&self, object: ObjectRef) -> Result<Infallible, Status> {
        let cluster = self.gateway.access.cluster_of(&self.caller.token)?;
        let mut pulse = Pulse::of(&cluster, &object).await.map_err(|error| Status::unavailable(error.to_string()))?;
        loop {
            let unseen = pulse.next().await;
            self.send(json!({"touched": true, "unseen": unseen})).await;
            sleep(BETWEEN_CHANGES).await;
        }
    }
}
