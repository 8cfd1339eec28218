//! Checks a command and makes its request.

use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::watch;
use trueup_core::bundle::{self, CRD_NAME, MANAGER};
use trueup_core::kubernetes::api_error::{ApiError, Category};
use trueup_core::kubernetes::kinds;
use trueup_core::kubernetes::object::{Document, ObjectKey, Resource};
use trueup_core::model::live;
use trueup_core::model::live::Snapshot;
use trueup_core::model::seal::SealingKey;
use trueup_core::protocol::guard;
use trueup_core::protocol::message::{Action, Command, Outcome, Write};
use trueup_runtime::cluster::{Cluster, Error, Item, Request, Url};

use crate::bundles::Bundles;
use crate::fresh::FreshReads;
use crate::turns::Turns;

/// In seconds.
const LONGEST_THROTTLE: u64 = 4;
/// A larger reply, in bytes, is read on another thread, since it would hold up the other commands of its lane.
const LARGE_REPLY: usize = 64 << 10;

pub struct Applier {
    pub cluster: Cluster,
    pub bundles: Bundles,
    pub reads: FreshReads,
    pub key: watch::Receiver<Option<SealingKey>>,
}

fn stale(why: &str) -> ApiError {
    ApiError::new(Category::Conflict, why)
}

impl Applier {
    /// `turns` limits the requests that are under way. The checks come after the wait for one.
    pub async fn execute(&self, command: Command, turns: &Turns) -> Outcome {
        let id = &command.bundle;
        self.bundles.get(id, command.generation).await.ok_or_else(|| stale("the Bundle is gone"))?;
        let _turn = turns.take().await;
        let bundle = self.bundles.get(id, command.generation).await.ok_or_else(|| stale("the Bundle is gone"))?;
        guard::check_view(&command, bundle.generation, bundle.writes)?;
        if guard::needs_fresh_read(&command) {
            self.confirm(&command).await?;
        }
        guard::check_deadline(&command, Timestamp::now())?;

        let url = Url::bundles(&id.namespace).join(&id.name);
        match command.action {
            Action::Object { resource, namespace, name, write, dry_run } => {
                self.write_object(
                    &resource,
                    resource.gvk.key(&namespace, &name),
                    write,
                    dry_run,
                    (&id.namespace, &bundle.account),
                    turns,
                )
                .await
            }
            Action::Status { resource_version, status } => {
                let patch = json!([
                    {"op": "replace", "path": "/metadata/resourceVersion", "value": resource_version},
                    {"op": "add", "path": "/status", "value": status},
                ]);
                self.write_bundle(Request::json_patch(url.join("status"), Document::new(&patch)), &resource_version)
                    .await
            }
            Action::Finalizers { resource_version, finalizers } => {
                let patch = json!({"metadata": {"resourceVersion": resource_version, "finalizers": finalizers}});
                self.write_bundle(Request::merge_patch(url, &patch), &resource_version).await
            }
            Action::Event { mut record, left_out } => {
                (record.bundle, record.bundle_uid) = (id.into(), id.uid.clone());
                let event = Document::new(&record.to_event(left_out));
                let request = Request::create(Url::new("v1", "events", &id.namespace), event).metadata_only();
                let reply = self.send(request.manager(MANAGER)).await;
                reply.map(|_| Snapshot::default()).map_err(|error| error.refusal(false))
            }
        }
    }

    /// A watch may be behind, so this asks the server itself.
    async fn confirm(&self, command: &Command) -> Result<(), ApiError> {
        let unconfirmed = |error: Error| {
            ApiError::new(Category::Unavailable, format!("the Bundle cannot be read before this write: {error}"))
        };
        let bundle = self.reads.bundle(&self.cluster, &command.bundle).await.map_err(unconfirmed)?;
        let stored = bundle.as_ref().map(|bundle| (bundle.metadata.uid.as_str(), bundle.metadata.generation));
        guard::check_fresh_read(command, stored)?;
        let goes_with_bundle = guard::is_delete(command) && bundle.is_some_and(|bundle| bundle.is_deleting());
        // The CRD is marked before any Bundle is, so this cannot miss that they go only because it does.
        if goes_with_bundle && !self.is_installed().await.map_err(unconfirmed)? {
            return Err(stale("trueup is being uninstalled, which deletes no object"));
        }
        Ok(())
    }

    pub async fn is_installed(&self) -> Result<bool, Error> {
        Ok(self.cluster.find_metadata(Url::crds().join(CRD_NAME)).await?.is_some_and(|crd| !crd.is_deleting()))
    }

    /// A request that is throttled keeps its turn for as long as the server asks, so that fewer are made meanwhile.
    async fn send(&self, request: Request) -> Result<Bytes, Error> {
        let reply = self.cluster.send(request).await;
        if let Err(Error::Status { code: 429, status }) = &reply {
            let seconds = status["details"]["retryAfterSeconds"].as_u64().unwrap_or(1);
            tokio::time::sleep(Duration::from_secs(seconds.min(LONGEST_THROTTLE))).await;
        }
        reply
    }

    async fn write_bundle(&self, request: Request, guard: &str) -> Outcome {
        if guard.is_empty() {
            return Err(stale("a write to a Bundle has no guard"));
        }
        let reply = self.send(request.manager(MANAGER).metadata_only()).await.map_err(|error| {
            let refusal = error.refusal(false);
            if !matches!(refusal.category, Category::Conflict | Category::NotFound) {
                tracing::warn!("cannot write to a Bundle: {}", refusal.message);
            }
            refusal
        })?;
        let resource_version = Item::new(reply).map(|item| item.metadata.resource_version).unwrap_or_default();
        Ok(Snapshot { resource_version, ..Snapshot::default() })
    }

    async fn write_object(
        &self,
        resource: &Resource,
        key: ObjectKey,
        write: Write,
        dry_run: bool,
        account: (&str, &str),
        turns: &Turns,
    ) -> Outcome {
        let sealing = self
            .key
            .borrow()
            .clone()
            .ok_or_else(|| ApiError::new(Category::Unavailable, "the applier has no sealing key"))?;
        let confidential = kinds::is_confidential(&key);
        // Sealing goes by the kind and the request by the plural, so a command must not be able to part the two.
        let holds_secrets =
            matches!((key.group.as_str(), resource.plural.as_str()), ("", "secrets") | (bundle::GROUP, bundle::PLURAL));
        if (holds_secrets && !confidential) || key.name.is_empty() {
            return Err(ApiError::new(Category::Denied, "the command names no one object"));
        }
        let open = |document: Document| {
            if !confidential {
                return Ok(document);
            }
            let mut value = document.parse().unwrap_or_default();
            let opened =
                if value.is_array() { sealing.open_patch(&key, &mut value) } else { sealing.open(&key, &mut value) };
            opened.map(|()| Document::new(&value)).map_err(|_| stale("the sealing key has changed"))
        };
        let collection = Url::of(resource, &key.namespace);
        let url = collection.clone().join(&key.name);
        let is_delete = matches!(write, Write::Delete { .. });
        let request = match write {
            // An apply refuses unknown fields anyway. Validation would only parse the body again, for duplicate keys.
            Write::Apply(body) => Request::apply(url, open(body)?).manager(MANAGER).with("fieldValidation", "Ignore"),
            Write::Patch(patch) => {
                Request::json_patch(url, open(patch)?).manager(MANAGER).with("fieldValidation", "Strict")
            }
            Write::Create(body) => Request::create(collection, open(body)?).manager(MANAGER),
            Write::Delete { .. } if dry_run => return Err(ApiError::new(Category::Denied, "a delete has no dry run")),
            Write::Delete { uid, resource_version } => {
                Request::delete(url, json!({"uid": uid, "resourceVersion": resource_version}))
            }
        };
        let request = if dry_run { request.dry_run() } else { request }.as_account(account.0, account.1);
        let reply = self.send(request).await.map_err(|error| error.refusal(confidential))?;
        turns.gather().await;
        if is_delete {
            return Ok(Snapshot::default());
        }
        let (is_large, gvk) = (reply.len() > LARGE_REPLY, resource.gvk.clone());
        // The differ takes a reply with no object for one that cannot be read.
        let read = move || live::for_bus(&reply, &gvk, &sealing).unwrap_or_default();
        Ok(if is_large { tokio::task::spawn_blocking(read).await.unwrap_or_default() } else { read() })
    }
}
