//! Keeps a service's copy of a collection up to date. The service is not ready while the collection cannot be read.

use super::client::Cluster;
use super::error::{Error, explain_bundle_error};
use super::item::Item;
use super::request::{Request, Url};
use super::watch::{Event, Watch};
use crate::Readiness;

/// A collection that a service needs.
#[derive(Clone, Copy)]
pub struct Need {
    pub name: &'static str,
    explain: fn(&Error) -> String,
}

/// What a copy has to take in.
pub enum Mirrored<T> {
    /// A complete list, which replaces it.
    All(Vec<T>),
    Put(T),
    Remove(Box<Item>),
}

impl Need {
    pub const BUNDLES: Self = Self { name: "Bundles", explain: explain_bundle_error };
    pub const CRDS: Self = Self { name: "CRDs", explain: Error::to_string };
    pub const NAMESPACES: Self = Self { name: "namespaces", explain: Error::to_string };

    /// Notes what an event of the collection's watch says about readiness.
    pub fn note(self, event: &Event, readiness: &Readiness) {
        match event {
            Event::Failing(error) => readiness.lacks(self.name, (self.explain)(error)),
            Event::Listed(_) | Event::Resumed => readiness.has(self.name),
            _ => {}
        }
    }

    /// Notes whether the collection could be read, for a service that does not watch it at present.
    pub async fn probe(self, cluster: &Cluster, collection: Url, readiness: &Readiness) {
        match cluster.send(Request::get(collection).with("limit", "1").metadata_list()).await {
            Ok(_) => readiness.has(self.name),
            Err(error) => readiness.lacks(self.name, (self.explain)(&error)),
        }
    }

    /// Runs for ever. Of each object it holds only what `read` makes of it.
    pub async fn mirror<T, F: Future<Output = ()>>(
        self,
        mut watch: Watch,
        readiness: &Readiness,
        mut read: impl FnMut(&Item) -> T,
        mut apply: impl FnMut(Mirrored<T>) -> F,
    ) {
        let mut listed = Vec::new();
        loop {
            let event = watch.next().await;
            match &event {
                Event::Listing => listed.clear(),
                Event::Found(item) => listed.push(read(item)),
                Event::Listed(_) => apply(Mirrored::All(std::mem::take(&mut listed))).await,
                Event::Changed(item) => apply(Mirrored::Put(read(item))).await,
                Event::Deleted(item) => apply(Mirrored::Remove(Box::new(item.clone()))).await,
                Event::Failing(_) | Event::Resumed => {}
            }
            self.note(&event, readiness);
        }
    }
}
