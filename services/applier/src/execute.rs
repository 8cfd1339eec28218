//! Checks a command and makes its request.

use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::watch;
use trueup_core::bundle::{self, CRD_NAME, MANAGER};
use trueup_core::events::Record;
use trueup_core::kubernetes::api_error::{ApiError, Category};
use trueup_core::kubernetes::kinds;
use trueup_core::kubernetes::object::{Document, Gvk, ObjectKey, Resource};
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::live::{self, Snapshot};
use trueup_core::model::seal::SealingKey;
use trueup_core::protocol::guard;
use trueup_core::protocol::message::{Action, Command, Outcome, Write};
use trueup_runtime::cluster::{Cluster, Error, Item, Request, Url};

use crate::bundles::{Bundle, Bundles};
use crate::fresh_reads::FreshReads;
use crate::limiter::Limiter;
use crate::owners;

const MAX_THROTTLE_SECONDS: u64 = 4;
/// A larger reply is parsed on another thread, since it would hold up the other commands of its lane.
const LARGE_REPLY_BYTES: usize = 64 << 10;

pub struct Applier {
    pub cluster: Cluster,
    pub bundles: Bundles,
    pub fresh_reads: FreshReads,
    pub sealing_key: watch::Receiver<Option<SealingKey>>,
}

struct ObjectWrite<'a> {
    resource: Resource,
    key: ObjectKey,
    write: Write,
    dry_run: bool,
    /// The namespace and name of the ServiceAccount to impersonate.
    service_account: (&'a str, &'a str),
}

impl Applier {
    pub async fn execute(&self, command: Command, limiter: &Limiter) -> Outcome {
        // A command whose Bundle the watch has not reached yet waits for it here, where it holds no permit.
        self.watched_bundle(&command).await?;
        let _permit = limiter.acquire().await;

        // The checks come after the wait for a permit, since that may be long.
        let bundle = self.watched_bundle(&command).await?;
        guard::check_watched_bundle(&command, bundle.generation, bundle.writes)?;
        if guard::needs_fresh_read(&command) {
            self.check_stored_bundle(&command).await?;
        }
        owners::check(&self.cluster, &command, &bundle.service_account).await?;
        guard::check_deadline(&command, Timestamp::now())?;

        let id = &command.bundle;
        let bundle_url = || Url::bundles(&id.namespace).join(&id.name);
        match command.action {
            Action::Object { resource, namespace, name, write, dry_run } => {
                let key = resource.gvk.key(&namespace, &name);
                let service_account = (id.namespace.as_str(), bundle.service_account.as_str());
                self.write_object(ObjectWrite { resource, key, write, dry_run, service_account }, limiter).await
            }
            Action::Status { resource_version, status } => {
                let patch = json!([
                    {"op": "replace", "path": "/metadata/resourceVersion", "value": resource_version},
                    {"op": "add", "path": "/status", "value": status},
                ]);
                let request = Request::json_patch(bundle_url().join("status"), Document::new(&patch));
                self.write_bundle(request, &resource_version).await
            }
            Action::Finalizers { resource_version, finalizers } => {
                let patch = json!({"metadata": {"resourceVersion": resource_version, "finalizers": finalizers}});
                self.write_bundle(Request::merge_patch(bundle_url(), &patch), &resource_version).await
            }
            Action::Event { record, left_out } => self.write_event(id, record, left_out).await,
        }
    }

    async fn watched_bundle(&self, command: &Command) -> Result<Bundle, ApiError> {
        self.bundles.get(&command.bundle, command.generation).await.ok_or_else(|| stale("the Bundle is gone"))
    }

    /// A watch may be behind, so this asks the server itself.
    async fn check_stored_bundle(&self, command: &Command) -> Result<(), ApiError> {
        let unreadable = |error: Error| {
            ApiError::new(Category::Unavailable, format!("the Bundle cannot be read before this write: {error}"))
        };
        let bundle = self.fresh_reads.bundle(&self.cluster, &command.bundle).await.map_err(unreadable)?;
        let stored = bundle.as_ref().map(|bundle| (bundle.metadata.uid.as_str(), bundle.metadata.generation));
        guard::check_fresh_read(command, stored)?;
        let goes_with_bundle = guard::is_delete(command) && bundle.is_some_and(|bundle| bundle.is_deleting());
        // The CRD is marked before any Bundle is, so this cannot miss that they go only because it does.
        if goes_with_bundle && !self.is_installed().await.map_err(unreadable)? {
            return Err(stale("trueup is being uninstalled, which deletes no object"));
        }
        Ok(())
    }

    pub async fn is_installed(&self) -> Result<bool, Error> {
        let crd = self.cluster.find_metadata(Url::crds().join(CRD_NAME)).await?;
        Ok(crd.is_some_and(|crd| !crd.is_deleting()))
    }

    async fn write_object(&self, object_write: ObjectWrite<'_>, limiter: &Limiter) -> Outcome {
        let ObjectWrite { resource, key, write, dry_run, service_account: (namespace, name) } = object_write;
        let Some(sealing_key) = self.sealing_key.borrow().clone() else {
            return Err(ApiError::new(Category::Unavailable, "the applier has no sealing key"));
        };
        let is_confidential = kinds::is_confidential(&key);
        // Sealing goes by the kind and the request by the plural, so a command must not be able to part the two.
        let holds_secrets =
            matches!((key.group.as_str(), resource.plural.as_str()), ("", "secrets") | (bundle::GROUP, bundle::PLURAL));
        if (holds_secrets && !is_confidential) || key.name.is_empty() {
            return Err(ApiError::new(Category::Denied, "the command names no one object"));
        }
        let is_delete = matches!(write, Write::Delete { .. });
        if is_delete && dry_run {
            return Err(ApiError::new(Category::Denied, "a delete has no dry run"));
        }

        let mut request = request_for(&resource, &key, write, &sealing_key)?;
        if dry_run {
            request = request.dry_run();
        }
        let reply = self.send(request.as_account(namespace, name)).await;
        let reply = reply.map_err(|error| error.to_api_error(is_confidential))?;
        limiter.batch_reply().await;
        if is_delete {
            return Ok(Snapshot::default());
        }
        Ok(parse_reply(reply, resource.gvk, sealing_key).await)
    }

    async fn write_bundle(&self, request: Request, required_version: &str) -> Outcome {
        if required_version.is_empty() {
            return Err(stale("a write to a Bundle has no guard"));
        }
        match self.send(request.manager(MANAGER).metadata_only()).await {
            Ok(reply) => {
                let resource_version = Item::new(reply).map(|item| item.metadata.resource_version).unwrap_or_default();
                Ok(Snapshot { resource_version, ..Snapshot::default() })
            }
            Err(error) => {
                let error = error.to_api_error(false);
                if !matches!(error.category, Category::Conflict | Category::NotFound) {
                    tracing::warn!("cannot write to a Bundle: {}", error.message);
                }
                Err(error)
            }
        }
    }

    async fn write_event(&self, id: &BundleId, mut record: Box<Record>, left_out: u64) -> Outcome {
        // The Event goes on the Bundle that was checked, whichever the record names.
        record.bundle = id.into();
        record.bundle_uid = id.uid.clone();
        let event = Document::new(&record.to_event(left_out));
        let request = Request::create(Url::new("v1", "events", &id.namespace), event).metadata_only();
        match self.send(request.manager(MANAGER)).await {
            Ok(_) => Ok(Snapshot::default()),
            Err(error) => Err(error.to_api_error(false)),
        }
    }

    /// A request that is throttled keeps its permit for as long as the server asks, so that fewer are made meanwhile.
    async fn send(&self, request: Request) -> Result<Bytes, Error> {
        let reply = self.cluster.send(request).await;
        if let Err(Error::Status { code: 429, status }) = &reply {
            let seconds = status["details"]["retryAfterSeconds"].as_u64().unwrap_or(1);
            tokio::time::sleep(Duration::from_secs(seconds.min(MAX_THROTTLE_SECONDS))).await;
        }
        reply
    }
}

fn request_for(
    resource: &Resource,
    key: &ObjectKey,
    write: Write,
    sealing_key: &SealingKey,
) -> Result<Request, ApiError> {
    let collection = Url::of(resource, &key.namespace);
    let url = collection.clone().join(&key.name);
    Ok(match write {
        // An apply refuses unknown fields anyway. Validation would only parse the body again, for duplicate keys.
        Write::Apply(body) => {
            Request::apply(url, unseal(body, key, sealing_key)?).manager(MANAGER).with("fieldValidation", "Ignore")
        }
        Write::Patch(patch) => Request::json_patch(url, unseal(patch, key, sealing_key)?)
            .manager(MANAGER)
            .with("fieldValidation", "Strict"),
        Write::Create(body) => Request::create(collection, unseal(body, key, sealing_key)?).manager(MANAGER),
        Write::Delete { uid, resource_version, orphan } => {
            let preconditions = json!({"uid": uid, "resourceVersion": resource_version});
            if orphan { Request::delete_alone(url, preconditions) } else { Request::delete(url, preconditions) }
        }
    })
}

/// Opens the sealed values of an object or of a patch to it.
fn unseal(document: Document, key: &ObjectKey, sealing_key: &SealingKey) -> Result<Document, ApiError> {
    if !kinds::is_confidential(key) {
        return Ok(document);
    }
    let mut value = document.parse().unwrap_or_default();
    let is_patch = value.is_array();
    let opened = if is_patch { sealing_key.open_patch(key, &mut value) } else { sealing_key.open(key, &mut value) };
    opened.map_err(|_| stale("the sealing key has changed"))?;
    Ok(Document::new(&value))
}

/// A reply that cannot be parsed gives a snapshot with no object, which the differ reports as unreadable.
async fn parse_reply(reply: Bytes, gvk: Gvk, sealing_key: SealingKey) -> Snapshot {
    let is_large = reply.len() > LARGE_REPLY_BYTES;
    let parse = move || live::for_bus(&reply, &gvk, &sealing_key).unwrap_or_default();
    if is_large { tokio::task::spawn_blocking(parse).await.unwrap_or_default() } else { parse() }
}

fn stale(why: &str) -> ApiError {
    ApiError::new(Category::Conflict, why)
}
