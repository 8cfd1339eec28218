//! Limits the requests that one lane has under way, and lets the replies of a rollout go back in groups.
//!
//! Waking a process costs more than the work for one object does, and each reply wakes NATS and a differ, whose next
//! command wakes NATS and this process.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::{Notify, Semaphore, SemaphorePermit};
use trueup_core::protocol::message::Lane;

const CONCURRENCY: usize = 32;
const LONGEST_WAIT: Duration = Duration::from_millis(30);

pub struct Turns {
    lane: Lane,
    free: Semaphore,
    /// The requests that have their reply, and wait for others.
    waiting: AtomicUsize,
    departure: Notify,
}

impl Turns {
    pub fn new(lane: Lane) -> Self {
        Self { lane, free: Semaphore::new(CONCURRENCY), waiting: AtomicUsize::new(0), departure: Notify::new() }
    }

    pub async fn take(&self) -> Option<SemaphorePermit<'_>> {
        self.free.acquire().await.ok()
    }

    /// Waits until a third of the requests that have a turn are answered, which leaves the server the rest to work on.
    /// A repair does not wait.
    pub async fn gather(&self) {
        let (waiting, departure) = (self.waiting.fetch_add(1, Ordering::Relaxed) + 1, self.departure.notified());
        let waits = self.lane == Lane::Bulk && 3 * waiting < CONCURRENCY - self.free.available_permits();
        if !waits || tokio::time::timeout(LONGEST_WAIT, departure).await.is_err() {
            self.waiting.store(0, Ordering::Relaxed);
            self.departure.notify_waiters();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use futures::poll;

    use super::*;

    #[tokio::test]
    async fn only_the_replies_of_a_busy_rollout_wait_and_none_for_ever() {
        for (lane, under_way, group) in [(Lane::Repair, 24, 1), (Lane::Bulk, 3, 1), (Lane::Bulk, 24, 8)] {
            let turns = Turns::new(lane);
            let _taken = join_all((0..under_way).map(|_| turns.take())).await;
            let mut early: Vec<_> = (1..group).map(|_| Box::pin(turns.gather())).collect();
            for reply in &mut early {
                assert!(poll!(reply).is_pending());
            }
            for reply in std::iter::once(Box::pin(turns.gather())).chain(early) {
                assert!(poll!(reply).is_ready());
            }
            turns.gather().await;
        }
    }
}
