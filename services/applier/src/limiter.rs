//! Limits the requests that one lane has under way, so that no namespace can keep another's from starting.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use trueup_core::kubernetes::api_error::{ApiError, Category};
use trueup_core::protocol::message::Lane;

use crate::reply_batcher::ReplyBatcher;

/// The requests for which all namespaces compete.
const SHARED: usize = 30;
/// The requests that each namespace may make besides, however long the others' take.
const RESERVE: usize = 2;
const ALL_RESERVES: usize = 128;
/// The commands of one namespace that a lane holds. More would crowd out the others'.
const MOST_COMMANDS: usize = 1024;

/// A Bundle's status has a reserve of its own, so that it can tell of the objects whose writes hang.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Subject {
    Object,
    Bundle,
}

pub struct Limiter {
    lane: Lane,
    shared: Semaphore,
    all_reserves: Semaphore,
    /// Each command that waits or runs holds its namespace's.
    reserves: Mutex<HashMap<(String, Subject), Weak<Reserve>>>,
    replies: ReplyBatcher,
}

struct Reserve(Arc<Semaphore>);

/// The right to make one request at a time.
pub struct Permit<'a> {
    limiter: &'a Limiter,
    reserve: Arc<Reserve>,
    _held: (SemaphorePermit<'a>, Option<OwnedSemaphorePermit>),
}

impl Limiter {
    pub fn new(lane: Lane) -> Self {
        Self {
            lane,
            shared: Semaphore::new(SHARED),
            all_reserves: Semaphore::new(ALL_RESERVES),
            reserves: Mutex::default(),
            replies: ReplyBatcher::default(),
        }
    }

    /// Waits until one more request may start.
    pub async fn acquire(&self, namespace: &str, subject: Subject) -> Result<Permit<'_>, ApiError> {
        let busy = || ApiError::new(Category::Unavailable, "its namespace has too many requests waiting");
        let reserve = self.reserve_of(namespace, subject);
        if Arc::strong_count(&reserve) > MOST_COMMANDS {
            return Err(busy());
        }
        let reserved = async {
            let own = reserve.0.clone().acquire_owned().await?;
            self.all_reserves.acquire().await.map(|of_all| (of_all, Some(own)))
        };
        let held = tokio::select! {
            biased;
            shared = self.shared.acquire() => shared.map(|shared| (shared, None)),
            reserved = reserved => reserved,
        };
        Ok(Permit { limiter: self, _held: held.map_err(|_| busy())?, reserve })
    }

    fn reserve_of(&self, namespace: &str, subject: Subject) -> Arc<Reserve> {
        let mut reserves = self.reserves.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (namespace.to_owned(), subject);
        if let Some(reserve) = reserves.get(&key).and_then(Weak::upgrade) {
            return reserve;
        }
        reserves.retain(|_, reserve| reserve.strong_count() > 0);
        let reserve = Arc::new(Reserve(Arc::new(Semaphore::new(RESERVE))));
        reserves.insert(key, Arc::downgrade(&reserve));
        reserve
    }
}

impl Permit<'_> {
    /// Has a reply of a busy rollout wait for others. A repair does not wait, nor a namespace that has little under way.
    pub async fn batch_reply(&self) {
        let Limiter { lane, shared, replies, .. } = self.limiter;
        if *lane == Lane::Bulk && Arc::strong_count(&self.reserve) > RESERVE {
            replies.wait(SHARED - shared.available_permits()).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::task::Poll;

    use futures::future::try_join_all;
    use futures::{FutureExt, poll};

    use super::*;

    async fn permits<'a>(limiter: &'a Limiter, namespace: &str, count: usize) -> Vec<Permit<'a>> {
        try_join_all((0..count).map(|_| limiter.acquire(namespace, Subject::Object))).await.unwrap()
    }

    #[tokio::test]
    async fn only_the_replies_of_a_busy_rollout_wait_and_none_for_ever() {
        for (lane, under_way, batch) in [(Lane::Repair, 24, 1), (Lane::Bulk, 3, 1), (Lane::Bulk, 24, 8)] {
            let limiter = Limiter::new(lane);
            let permits = permits(&limiter, "a", under_way).await;
            let mut early: Vec<_> = (1..batch).map(|_| Box::pin(permits[0].batch_reply())).collect();
            for reply in &mut early {
                assert!(poll!(reply).is_pending());
            }
            for reply in std::iter::once(Box::pin(permits[0].batch_reply())).chain(early) {
                assert!(poll!(reply).is_ready());
            }
            permits[0].batch_reply().await;
        }
    }

    #[tokio::test]
    async fn a_namespace_whose_requests_hang_holds_up_only_its_own_objects() {
        tokio::task::unconstrained(async {
            let limiter = Limiter::new(Lane::Bulk);
            let hanging = permits(&limiter, "a", SHARED + RESERVE).await;
            let mut waiting: Vec<_> =
                (hanging.len()..=MOST_COMMANDS).map(|_| Box::pin(limiter.acquire("a", Subject::Object))).collect();
            let mut one_too_many = waiting.pop().unwrap();
            for command in &mut waiting {
                assert!(poll!(command).is_pending());
            }
            assert!(matches!(poll!(&mut one_too_many), Poll::Ready(Err(_))));
            for (namespace, subject) in [("a", Subject::Bundle), ("b", Subject::Object)] {
                let permit = limiter.acquire(namespace, subject).now_or_never().unwrap().unwrap();
                assert!(permit.batch_reply().now_or_never().is_some());
            }
        })
        .await;
    }
}
