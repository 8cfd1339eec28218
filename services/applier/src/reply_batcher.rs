//! Lets the replies of a rollout go back in batches.
//!
//! Waking a process costs more than the work for one object does, and each reply wakes NATS and a differ, whose next
//! command wakes NATS and this process.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::Notify;

const MAX_DELAY: Duration = Duration::from_millis(30);

#[derive(Default)]
pub struct ReplyBatcher {
    /// The requests that have their reply, and wait for others.
    waiting: AtomicUsize,
    flushed: Notify,
}

impl ReplyBatcher {
    /// Waits until a third of the requests that are under way have their reply, which leaves the server the rest to
    /// work on.
    pub async fn wait(&self, under_way: usize) {
        let waiting = self.waiting.fetch_add(1, Ordering::Relaxed) + 1;
        let flushed = self.flushed.notified();
        let is_full = 3 * waiting >= under_way;
        if is_full {
            return self.flush();
        }
        if tokio::time::timeout(MAX_DELAY, flushed).await.is_err() {
            self.flush();
        }
    }

    fn flush(&self) {
        self.waiting.store(0, Ordering::Relaxed);
        self.flushed.notify_waiters();
    }
}
