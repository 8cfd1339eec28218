//! Shares the machine, so that what is slow or large holds up nothing else.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::task::AbortOnDropHandle;
use trueup_runtime::WeakMap;

/// Lets a few jobs start at a time. One that takes long gives up its place, and goes on.
pub struct Pace {
    places: Arc<Semaphore>,
    longest: Duration,
}

pub type Place = AbortOnDropHandle<()>;

impl Pace {
    pub fn of_network() -> Self {
        Self { places: Arc::new(Semaphore::new(16)), longest: Duration::from_millis(300) }
    }

    pub async fn place(&self) -> Place {
        let permit = self.places.clone().acquire_owned().await;
        let longest = self.longest;
        AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::time::sleep(longest).await;
            drop(permit);
        }))
    }
}

/// A limit for each namespace, within one for all.
struct Limit {
    all: Arc<Semaphore>,
    each: usize,
    namespaces: WeakMap<String, Semaphore>,
}

pub struct Turn {
    _permits: [Option<OwnedSemaphorePermit>; 2],
    _place: Option<Place>,
}

impl Limit {
    fn new(each: usize, all: usize) -> Self {
        Self { all: Arc::new(Semaphore::new(all)), each, namespaces: WeakMap::default() }
    }

    async fn turn(&self, namespace: &str) -> Turn {
        let own = self.namespaces.get_or_make(namespace.into(), || Semaphore::new(self.each));
        let permit = own.clone().acquire_owned().await.ok();
        // A namespace's first never waits for those of others.
        let is_first = own.available_permits() + 1 == self.each;
        let shared = if is_first { None } else { self.all.clone().acquire_owned().await.ok() };
        Turn { _permits: [permit, shared], _place: None }
    }
}

pub struct Turns {
    reads: Limit,
    builds: Limit,
    pace: Pace,
}

impl Default for Turns {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(2, usize::from).clamp(2, 8);
        let pace = Pace { places: Arc::new(Semaphore::new(cores)), longest: Duration::from_millis(500) };
        Self { reads: Limit::new(16, 128), builds: Limit::new(8, 12), pace }
    }
}

impl Turns {
    /// For a whole rendering, which takes a thread.
    pub async fn to_read(&self, namespace: &str) -> Turn {
        self.reads.turn(namespace).await
    }

    /// For one run of a tool.
    pub async fn to_build(&self, namespace: &str) -> Turn {
        let turn = self.builds.turn(namespace).await;
        Turn { _place: Some(self.pace.place().await), ..turn }
    }
}
