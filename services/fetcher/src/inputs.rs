//! Keeps the Secrets and ConfigMaps that sources name.
//!
//! Each is read as the Bundle's ServiceAccount. The fetcher itself watches only its metadata, to learn when to read again.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use trueup_client::source::Input;
use trueup_core::source::credentials::Data;
use trueup_core::source::order::Moment;
use trueup_runtime::WeakMap;
use trueup_runtime::cluster::{Cluster, Event, Watch};

use crate::clock;

/// Nothing announces a new permission, so what was refused is asked for again after this.
/// The same goes for what is not being watched.
pub const REFUSAL_LASTS: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Inputs(WeakMap<(String, String, Input), Shared>);

struct Shared {
    /// Its resourceVersion, which is empty while it does not exist. It is absent while the watch does not work.
    version: watch::Receiver<Option<String>>,
    last_read: Mutex<Option<Read>>,
    _task: AbortOnDropHandle<()>,
}

struct Read {
    began: Moment,
    at: Instant,
    /// What the watch had seen by then.
    version: Option<String>,
    data: Result<Data, String>,
}

/// One follower's use of an input.
pub struct Followed {
    pub input: Input,
    namespace: String,
    account: String,
    shared: Arc<Shared>,
    version: watch::Receiver<Option<String>>,
}

impl Inputs {
    pub fn follow(&self, cluster: &Cluster, namespace: &str, account: &str, input: Input) -> Followed {
        let shared = self.0.get_or_make((namespace.into(), account.into(), input.clone()), || {
            let (sender, version) = watch::channel(None);
            let watch = Watch::new(cluster, input.collection(namespace)).only_named(&input.name).metadata_only();
            Shared {
                version,
                last_read: Mutex::default(),
                _task: AbortOnDropHandle::new(tokio::spawn(follow(watch, sender))),
            }
        });
        Followed {
            input,
            namespace: namespace.into(),
            account: account.into(),
            version: shared.version.clone(),
            shared,
        }
    }
}

async fn follow(mut watch: Watch, versions: watch::Sender<Option<String>>) {
    let mut version = String::new();
    loop {
        let event = watch.next().await;
        match &event {
            Event::Listing | Event::Deleted(_) => version.clear(),
            Event::Found(item) | Event::Changed(item) => version.clone_from(&item.metadata.resource_version),
            Event::Failing(error) if error.code() == Some(403) => {
                tracing::warn!("a Secret or ConfigMap cannot be watched, and is read at each poll: {error}");
            }
            Event::Listed(_) | Event::Resumed | Event::Failing(_) => {}
        }
        if !matches!(event, Event::Listing | Event::Found(_)) {
            let seen = (!matches!(event, Event::Failing(_))).then(|| version.clone());
            versions.send_if_modified(|known| std::mem::replace(known, seen) != *known);
        }
    }
}

impl Followed {
    /// What it holds, as read after `moment`. The inner error is why it cannot be had; the outer one may pass.
    pub async fn read(&mut self, cluster: &Cluster, moment: Moment) -> anyhow::Result<Result<Data, String>> {
        let mut last_read = self.shared.last_read.lock().await;
        let version = self.version.borrow_and_update().clone();
        let is_fresh = |read: &&Read| match &read.data {
            _ if read.began < moment => false,
            _ if version.is_none() => read.at.elapsed() < REFUSAL_LASTS,
            Ok(data) => read.version == version || version.as_ref() == Some(&data.resource_version),
            Err(_) => read.version == version && (version == Some(String::new()) || read.at.elapsed() < REFUSAL_LASTS),
        };
        if let Some(read) = last_read.as_ref().filter(is_fresh) {
            return Ok(read.data.clone());
        }
        let began = clock::now();
        let at = Instant::now();
        let data = self.input.read(cluster, &self.namespace, Some(&self.account)).await?;
        *last_read = Some(Read { began, at, version, data: data.clone() });
        Ok(data)
    }

    /// Whether it does not exist. The watch then tells when it does.
    pub fn is_absent(&self) -> bool {
        self.version.borrow().as_deref() == Some("")
    }

    pub async fn changed(&mut self) {
        if self.version.changed().await.is_err() {
            std::future::pending().await
        }
    }
}
