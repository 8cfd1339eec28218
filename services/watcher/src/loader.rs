//! Loads what Bundles declare, within each namespace's share of requests and of memory.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::Semaphore;
use trueup_core::bundle::{Packed, Revision};
use trueup_core::kubernetes::api_error::Category;
use trueup_core::kubernetes::backoff::Backoff;
use trueup_core::kubernetes::object::Document;
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::declaration::Content;
use trueup_core::model::revision;
use trueup_core::model::seal::SealingKey;
use trueup_runtime::WeakMap;
use trueup_runtime::cluster::Cluster;
use trueup_runtime::compute::size_of;

use crate::Settings;
use crate::spec::Source;

/// The revisions that are fetched at once, for one namespace and for all.
const FETCHES_PER_NAMESPACE: usize = 8;
const ALL_FETCHES: usize = 128;

pub struct Loader {
    cluster: Cluster,
    sealing_key: SealingKey,
    settings: Settings,
    fetches: Semaphore,
    namespaces: WeakMap<String, Namespace>,
}

struct Namespace {
    fetches: Semaphore,
    /// It is locked while one of the namespace's Bundles is being parsed, which takes several times its size.
    parsing: tokio::sync::Mutex<()>,
    /// The bytes that each of its Bundles declares. They count for as long as the Bundle's [`Charge`] lives.
    charges: Mutex<HashMap<BundleId, Weak<usize>>>,
}

/// A Bundle's part of its namespace's memory.
pub struct Charge {
    _bytes: Arc<usize>,
    _namespace: Arc<Namespace>,
}

pub struct Loaded {
    pub content: Content,
    pub charge: Option<Charge>,
    /// Whether the same source may give more on a later try.
    pub may_change: bool,
}

impl Loaded {
    fn unreadable(why: String, may_change: bool) -> Self {
        Self { content: Content::unreadable(why), charge: None, may_change }
    }

    fn unreadable_revision(revision: &Revision, why: &str) -> Self {
        let number = revision.revision;
        let flaw = format!("revision {number} cannot be read: {why}; run `trueup apply` again, or `trueup rollback`");
        Self::unreadable(flaw, true)
    }
}

impl Loader {
    pub fn new(cluster: Cluster, sealing_key: SealingKey, settings: Settings) -> Self {
        Self { cluster, sealing_key, settings, fetches: Semaphore::new(ALL_FETCHES), namespaces: WeakMap::default() }
    }

    pub async fn load(&self, id: &BundleId, source: Source) -> Loaded {
        let namespace = self.namespace(&id.namespace);
        let _turn = namespace.fetches.acquire().await;
        match source {
            Source::Unknown(why) => Loaded::unreadable(why, false),
            Source::Inline(entries) => self
                .parse(id, &namespace, |room| Ok(Some(entries).filter(|entries| size_of(entries) <= room)))
                .await
                .unwrap_or_else(|why| Loaded::unreadable(why, false)),
            Source::Packed(Packed { current: revision, .. }) => {
                let packed = match self.fetch(id, &revision).await {
                    Ok(packed) => packed,
                    Err(unreadable) => return unreadable,
                };
                let named = revision.clone();
                self.parse(id, &namespace, move |room| revision::unpack_within(&named, &packed, room))
                    .await
                    .unwrap_or_else(|why| Loaded::unreadable_revision(&revision, &why))
            }
        }
    }

    /// What earlier revisions declare. One that cannot be read, or for which there is no room, is not defended.
    pub async fn load_earlier(&self, id: &BundleId, revisions: Vec<Revision>) -> Vec<Content> {
        let mut contents = Vec::new();
        for current in revisions {
            contents.push(self.load(id, Source::Packed(Packed { current, earlier: Vec::new() })).await.content);
        }
        contents
    }

    /// A request that fails is tried a few times first, since an unreadable revision makes `trueup apply` fail.
    ///
    /// While the server is down, no other Bundle can be read either, so that is waited out.
    async fn fetch(&self, id: &BundleId, revision: &Revision) -> Result<Vec<u8>, Loaded> {
        let mut backoff = Backoff::default();
        loop {
            let turn = self.fetches.acquire().await;
            let error = match self.cluster.fetch_revision(&id.namespace, &id.name, revision).await {
                Ok(fetched) => return fetched.map_err(|why| Loaded::unreadable_revision(revision, &why)),
                Err(error) => error,
            };
            drop(turn);
            let is_down = matches!(error.code(), None | Some(401 | 429 | 502..=504));
            if !is_down && backoff.failures() >= 3 {
                let mut unreadable = Loaded::unreadable_revision(revision, &error.to_string());
                unreadable.content.is_outage = true;
                return Err(unreadable);
            }
            let delay = backoff.delay_after(Category::Unavailable);
            tokio::time::sleep(delay.max(error.retry_after().unwrap_or_default())).await;
        }
    }

    /// `entries` gets the bytes for which the namespace has room, and gives nothing if that is too little.
    async fn parse(
        &self,
        id: &BundleId,
        namespace: &Arc<Namespace>,
        entries: impl FnOnce(usize) -> Result<Option<Vec<Document>>, String> + Send + 'static,
    ) -> Result<Loaded, String> {
        let _parsing = namespace.parsing.lock().await;
        let limit = self.settings.namespace_mib;
        let room = (limit as usize).saturating_mul(1 << 20).saturating_sub(namespace.used_by_others_than(id));
        let name = id.namespace.clone();
        let key = self.sealing_key.clone();
        let read =
            move || Ok(entries(room)?.map(|entries| (size_of(&entries), Content::read(entries, &name, Some(&key)))));
        let read: Result<_, String> = tokio::task::spawn_blocking(read).await.map_err(|error| error.to_string())?;
        let Some((bytes, content)) = read? else {
            let why = format!(
                "with it, the Bundles of its namespace would declare over {limit} MiB; \
                 declare less in this or another of them, or raise the watcher's TRUEUP_NAMESPACE_MIB"
            );
            return Ok(Loaded::unreadable(why, true));
        };
        let bytes = Arc::new(bytes);
        namespace.charges.lock().unwrap_or_else(PoisonError::into_inner).insert(id.clone(), Arc::downgrade(&bytes));
        Ok(Loaded { content, charge: Some(Charge { _bytes: bytes, _namespace: namespace.clone() }), may_change: false })
    }

    fn namespace(&self, name: &str) -> Arc<Namespace> {
        self.namespaces.get_or_make(name.into(), || Namespace {
            fetches: Semaphore::new(FETCHES_PER_NAMESPACE),
            parsing: Default::default(),
            charges: Mutex::default(),
        })
    }
}

impl Namespace {
    fn used_by_others_than(&self, id: &BundleId) -> usize {
        let mut charges = self.charges.lock().unwrap_or_else(PoisonError::into_inner);
        charges.retain(|_, bytes| bytes.strong_count() > 0);
        charges
            .iter()
            .filter(|(other, _)| *other != id)
            .filter_map(|(_, bytes)| bytes.upgrade())
            .map(|bytes| *bytes)
            .sum()
    }
}
