//! `trueup hold`.

use std::time::Duration;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde_json::json;
use trueup_client::{Bundle, Handle};
use trueup_core::bundle::Hold;
use trueup_core::kubernetes::object::annotation;
use trueup_core::model::tracking::{self, Tracking};
use trueup_runtime::cluster::Url;

use super::suspend::confirm;
use crate::Ending;
use crate::arguments::{Global, duration};

#[derive(clap::Args)]
pub struct Arguments {
    /// The object, as kubectl names it, in the namespace that -n gives
    #[arg(value_name = "KIND/NAME")]
    object: String,
    /// How long the hold lasts
    #[arg(long = "for", default_value = "30m", value_parser = duration, value_name = "DURATION")]
    length: Duration,
    /// End the hold now
    #[arg(long, conflicts_with = "length")]
    release: bool,
    /// The Bundle, for an object that does not exist [default: the one that the object's tracking names]
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    bundle: Option<String>,
    /// How long to wait until it is in force
    #[arg(long, default_value = "30s", value_parser = duration, value_name = "DURATION")]
    timeout: Duration,
}

pub async fn run(
    global: &Global,
    Arguments { object, length, release, bundle, timeout }: Arguments,
) -> anyhow::Result<Ending> {
    let (kind, name) = object
        .split_once('/')
        .filter(|(_, name)| !name.is_empty())
        .context("name the object as KIND/NAME, such as deployment/web")?;
    let cluster = global.connect().await?;
    let resource = cluster
        .resolve(kind)
        .await?
        .with_context(|| format!("the cluster has no kind {kind}; `kubectl api-resources` lists them"))?;
    let namespace = global.namespace(&cluster);
    let key = resource.gvk.key(if resource.namespaced { &namespace } else { "" }, name);

    let (owner, uid) = match bundle {
        Some(named) => (named, None),
        None => {
            let live = cluster.find(Url::of(&resource, &namespace).join(name)).await?;
            let live = live.with_context(|| {
                format!("there is no {key}; give its namespace with -n, or name its Bundle with --bundle")
            })?;
            let tracking =
                annotation(&live, tracking::ANNOTATION).and_then(|annotation| Tracking::parse(annotation, &key));
            tracking
                .map(|tracking| (tracking.bundle, Some(tracking.uid)))
                .with_context(|| format!("no Bundle has {key}, so trueup does not write to it"))?
        }
    };
    let (home, owner) = owner.split_once('/').unwrap_or((&namespace, &owner));
    let handle = Handle { cluster, namespace: home.into(), name: owner.into() };

    let now = Timestamp::now();
    let until =
        (now + length).round(jiff::TimestampRound::new().smallest(jiff::Unit::Second).mode(jiff::RoundMode::Ceil))?;
    let hold = Hold {
        kind: key.kind.clone(),
        name: name.into(),
        namespace: resource.namespaced.then_some(namespace.clone()),
        until,
    };
    let change = |bundle: &Bundle| {
        ensure!(
            uid.as_ref().is_none_or(|uid| *uid == bundle.metadata.uid),
            "no Bundle has {key}, so trueup does not write to it"
        );
        let others = bundle.spec.options.holds.iter().filter(|other| other.until > now && !other.covers(&key));
        Ok(json!({"holds": others.chain((!release).then_some(&hold)).collect::<Vec<_>>()}))
    };
    let written = handle.update(change).await?;
    let done = if release {
        format!("{key} is no longer held.")
    } else {
        format!("{key} is held until {until}. After that, {handle} undoes what is not declared.")
    };
    confirm(global, &handle, written, timeout, done).await
}
