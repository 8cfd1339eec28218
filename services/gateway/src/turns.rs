//! Limits the delegated calls that are under way, so that one user's slow previews hold up no other, and no action.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const READS: usize = 12;
const READS_OF_ONE_USER: usize = 4;
const ACTIONS: usize = 4;

pub type Turn = Vec<OwnedSemaphorePermit>;

pub struct Turns {
    reads: Arc<Semaphore>,
    actions: Arc<Semaphore>,
    by_user: Mutex<HashMap<String, Arc<Semaphore>>>,
}

impl Turns {
    pub fn new() -> Self {
        let [reads, actions] = [READS, ACTIONS].map(|permits| Arc::new(Semaphore::new(permits)));
        Self { reads, actions, by_user: Mutex::default() }
    }

    pub async fn to_read(&self, user: &str) -> Turn {
        let own = {
            let mut by_user = self.by_user.lock().unwrap_or_else(PoisonError::into_inner);
            by_user.retain(|_, own| Arc::strong_count(own) > 1);
            by_user.entry(user.into()).or_insert_with(|| Arc::new(Semaphore::new(READS_OF_ONE_USER))).clone()
        };
        [own.acquire_owned().await, self.reads.clone().acquire_owned().await].into_iter().flatten().collect()
    }

    pub async fn to_act(&self) -> Turn {
        self.actions.clone().acquire_owned().await.into_iter().collect()
    }
}
