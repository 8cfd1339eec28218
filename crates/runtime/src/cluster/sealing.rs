//! Follows the key with which the values of Secrets are sealed.

use tokio::sync::watch;
use trueup_core::model::seal::{self, SealingKey};

use super::client::Cluster;
use super::item::Item;
use super::request::Url;
use super::watch::{Event, Watch};
use crate::Readiness;

const NEED: &str = "the sealing key";

/// Keeps `key` up to date, for ever. When its Secret is lost, the last key stays in use and `on_loss` is called.
pub async fn follow_sealing_key<F: Future<Output = ()>>(
    cluster: &Cluster,
    readiness: &Readiness,
    key: watch::Sender<Option<SealingKey>>,
    on_loss: impl Fn() -> F,
) {
    let read = |item: &Item| SealingKey::from_secret(&serde_json::from_slice(&item.json).ok()?);
    let mut secrets = Watch::new(cluster, Url::secrets(seal::NAMESPACE)).only_named(seal::SECRET);
    let mut stored = None;
    loop {
        match secrets.next().await {
            Event::Listing => {
                stored = None;
                continue;
            }
            Event::Deleted(_) => stored = None,
            Event::Found(item) | Event::Changed(item) => stored = read(&item),
            Event::Listed(_) | Event::Resumed => {}
            Event::Failing(error) => {
                readiness.lacks(NEED, error.to_string());
                continue;
            }
        }
        if stored.is_some() {
            key.send_if_modified(|key| {
                let changed = *key != stored;
                key.clone_from(&stored);
                changed
            });
        }
        if key.borrow().is_some() {
            readiness.has(NEED);
        } else {
            readiness.lacks(
                NEED,
                format!("the Secret {}/{} holds no sealing key; run `trueup install`", seal::NAMESPACE, seal::SECRET),
            );
        }
        if stored.is_none() {
            on_loss().await;
        }
    }
}
