//! `trueup apply`.

use std::time::Duration;

use anyhow::ensure;
use jiff::Timestamp;
use serde_json::{Map, Value, json};
use tokio::time::Instant;
use trueup_client::{Bundle, Handle, packed_spec};
use trueup_core::bundle::DEFAULT_ACCOUNT;
use trueup_core::kubernetes::object::Document;
use trueup_core::model::revision;
use trueup_runtime::cluster::{Request, Url};

use super::options::OptionFlags;
use super::release::Release;
use super::revisions;
use crate::arguments::Global;
use crate::input::Sources;
use crate::wait::{Until, Waiting};
use crate::{Ending, output};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("input").args(["files", "kustomize"]).multiple(true).required(true))]
pub struct Arguments {
    /// The Bundle
    name: String,
    #[command(flatten)]
    sources: Sources,
    /// Accept input with no objects, which prunes all that the Bundle has
    #[arg(long)]
    allow_empty: bool,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    options: OptionFlags,
}

pub async fn run(
    global: &Global,
    Arguments { name, sources, allow_empty, mut waiting, options }: Arguments,
) -> anyhow::Result<Ending> {
    let (started, objects, spec) = (Instant::now(), sources.read()?, options.spec()?);
    ensure!(
        allow_empty || !objects.is_empty(),
        "there are no objects in the input (in a folder, only .yaml, .yml and .json files are read); to declare nothing and prune all, pass --allow-empty"
    );
    let handle = global.bundle(&name).await?;
    let seen = handle.find().await?;
    if seen.is_none() {
        // This finds a missing namespace or right, or a bad option, while nothing has been written.
        handle.try_write(None, &with(json!({"resources": []}), &spec), true).await?;
        let (account, asked) = (options.service_account.as_deref().unwrap_or(DEFAULT_ACCOUNT), Instant::now());
        if waiting.wait != Until::None
            && let Some(why) = await_account(&handle, account, waiting.timeout).await
        {
            output::result(
                global,
                &json!({"namespace": handle.namespace, "name": name, "failure": why}),
                format_args!("{handle} was not applied. {why}"),
            );
            return Ok(Ending::NotFine);
        }
        waiting.timeout = waiting.timeout.saturating_sub(Duration::from_secs(asked.elapsed().as_secs()));
    }
    declare(&handle, seen, objects, &spec).await?.conclude(global, &handle, waiting, started).await
}

fn with(mut spec: Value, options: &Map<String, Value>) -> Value {
    trueup_core::kubernetes::object::as_map(&mut spec).extend(options.clone());
    spec
}

/// Makes `objects` the Bundle's content. The Bundle changes in one write, so no revision is ever mixed with another.
pub async fn declare(
    handle: &Handle,
    seen: Option<Bundle>,
    objects: Vec<Document>,
    options: &Map<String, Value>,
) -> anyhow::Result<Release> {
    let not_deleting = |bundle: Option<&Bundle>| {
        ensure!(
            bundle.is_none_or(|bundle| bundle.metadata.deletion_timestamp.is_none()),
            "the Bundle {handle} is being deleted; apply it once it is gone"
        );
        Ok(())
    };
    not_deleting(seen.as_ref())?;
    let earlier = match &seen {
        Some(seen) => handle.content(seen).await?.ok(),
        None => Some(Vec::new()),
    };
    if let Some(seen) = seen.as_ref().filter(|seen| {
        seen.revision().is_some() && earlier.as_deref().is_some_and(|earlier| same_objects(earlier, &objects))
    }) {
        let written =
            if options.is_empty() { seen.clone() } else { handle.update(|_| Ok(options.clone().into())).await? };
        if written.revision() == seen.revision() {
            return Ok(Release { before: Some(seen.clone()), written, earlier, objects });
        }
    }

    let upload = revision::pack(&handle.name, &objects, rand::random(), Timestamp::now().round(jiff::Unit::Second)?)?;
    let spec = |bundle: Option<&Bundle>| {
        with(
            packed_spec(&revision::advance(
                bundle.and_then(|bundle| bundle.spec.packed.as_ref()),
                upload.revision.clone(),
            )),
            options,
        )
    };
    if seen.is_some() {
        handle.try_write(seen.as_ref(), &spec(seen.as_ref()), true).await?;
    }
    if let Err(error) = revisions::store(handle, &upload, seen.as_ref()).await {
        revisions::remove(handle, &upload.revision.secrets).await;
        return Err(error);
    }
    // If this fails, the write may still have happened, so the Secrets are left for a later apply to clean up.
    let (before, written) = handle.write(async |bundle| not_deleting(bundle).map(|()| spec(bundle))).await?;
    let is_owned = seen.is_some_and(|seen| seen.metadata.uid == written.metadata.uid);
    if !is_owned && let Err(error) = revisions::adopt(handle, &upload.revision.secrets, &written).await {
        output::note(format_args!(
            "warning: the Secrets of this revision will not be deleted along with the Bundle: {error:#}"
        ));
    }
    Ok(Release { before, written, earlier, objects })
}

fn same_objects(left: &[Document], right: &[Document]) -> bool {
    let sorted = |documents: &[Document]| {
        let mut texts: Vec<_> = documents.iter().map(|document| document.0.clone()).collect();
        texts.sort_unstable();
        texts
    };
    sorted(left) == sorted(right)
}

/// Holds back a new Bundle whose account is certain to be refused. Returns why, if that is still so at the timeout.
async fn await_account(handle: &Handle, account: &str, timeout: Duration) -> Option<String> {
    let Handle { cluster, namespace, .. } = handle;
    let user = format!("system:serviceaccount:{namespace}:{account}");
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SubjectAccessReview",
        "spec": {"user": user, "resourceAttributes": {"namespace": namespace, "verb": "patch", "resource": "configmaps"}},
    });
    let review =
        Request::create(Url::new("authorization.k8s.io/v1", "subjectaccessreviews", ""), Document::new(&review));
    // Rights can be bound to an account that does not exist, so its absence alone proves nothing.
    let is_missing = async || {
        matches!(cluster.find(Url::new("v1", "serviceaccounts", namespace).join(account)).await, Ok(None))
            && cluster.json(review.clone()).await.is_ok_and(|answer| answer["status"]["allowed"] == false)
    };
    let way_out = match account {
        DEFAULT_ACCOUNT => {
            format!("run `trueup grant -n {namespace}`, with --cluster if there are objects outside that namespace")
        }
        _ => format!("make it with `kubectl create serviceaccount {account} -n {namespace}`, and bind roles to it"),
    };
    let why = format!(
        "Forbidden: the account {namespace}/{account}, as which the Bundle would write, does not exist; {way_out}"
    );
    let (deadline, mut said) = (Instant::now() + timeout, false);
    while is_missing().await {
        if Instant::now() >= deadline {
            return Some(why);
        }
        if !std::mem::replace(&mut said, true) {
            output::note(format_args!("{why}. Waiting for that; nothing has been written."));
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    None
}
