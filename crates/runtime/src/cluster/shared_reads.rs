//! Lets callers that want the same thing at the same time share one request, with no loss of freshness.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Instant;

/// The last read of one thing, with when it began. It is locked while the next is under way.
type LastRead<T> = tokio::sync::Mutex<Option<(Instant, T)>>;

pub struct SharedReads<K, T>(Mutex<HashMap<K, Weak<LastRead<T>>>>);

impl<K, T> Default for SharedReads<K, T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, T: Clone> SharedReads<K, T> {
    /// The result of a read of `key` that begins after this call: `read`, or that of a call which overlaps this one.
    pub async fn get(&self, key: K, read: impl Future<Output = T>) -> T {
        let called_at = Instant::now();
        let last_read = self.last_read_of(key);
        let mut last_read = last_read.lock().await;
        if let Some((began, result)) = &*last_read
            && *began > called_at
        {
            return result.clone();
        }
        let began = Instant::now();
        let result = read.await;
        *last_read = Some((began, result.clone()));
        result
    }

    fn last_read_of(&self, key: K) -> Arc<LastRead<T>> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, last_read| last_read.strong_count() > 0);
        let last_read = all.get(&key).and_then(Weak::upgrade).unwrap_or_default();
        all.insert(key, Arc::downgrade(&last_read));
        last_read
    }
}
