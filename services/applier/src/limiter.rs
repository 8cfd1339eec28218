//! Limits the requests that one lane has under way.

use tokio::sync::{Semaphore, SemaphorePermit};
use trueup_core::protocol::message::Lane;

use crate::reply_batcher::ReplyBatcher;

const MAX_REQUESTS: usize = 32;

pub struct Limiter {
    lane: Lane,
    permits: Semaphore,
    replies: ReplyBatcher,
}

impl Limiter {
    pub fn new(lane: Lane) -> Self {
        Self { lane, permits: Semaphore::new(MAX_REQUESTS), replies: ReplyBatcher::default() }
    }

    /// Waits until one more request may start. The semaphore is never closed, so this always gives a permit.
    pub async fn acquire(&self) -> Option<SemaphorePermit<'_>> {
        self.permits.acquire().await.ok()
    }

    /// Has a reply of a rollout wait for others. A repair does not wait.
    pub async fn batch_reply(&self) {
        match self.lane {
            Lane::Repair => {}
            Lane::Bulk => self.replies.wait(MAX_REQUESTS - self.permits.available_permits()).await,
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
        for (lane, under_way, batch) in [(Lane::Repair, 24, 1), (Lane::Bulk, 3, 1), (Lane::Bulk, 24, 8)] {
            let limiter = Limiter::new(lane);
            let _permits = join_all((0..under_way).map(|_| limiter.acquire())).await;
            let mut early: Vec<_> = (1..batch).map(|_| Box::pin(limiter.batch_reply())).collect();
            for reply in &mut early {
                assert!(poll!(reply).is_pending());
            }
            for reply in std::iter::once(Box::pin(limiter.batch_reply())).chain(early) {
                assert!(poll!(reply).is_ready());
            }
            limiter.batch_reply().await;
        }
    }
}
