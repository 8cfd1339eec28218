//! Delays the events of objects that a rollout has just created, to publish them in one message.
//!
//! The differ has the server's reply for each already. Any other event flushes the batch first, so nothing changes its
//! order, and no edit waits.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

const MAX_BATCH: usize = 32;
const MAX_DELAY: Duration = Duration::from_millis(50);

pub struct CreateBatcher<T> {
    /// Each event with the uid of its object.
    batch: Vec<(String, T)>,
    /// Until then, a creation counts as part of a rollout.
    window_end: Option<Instant>,
}

impl<T> CreateBatcher<T> {
    pub fn new() -> Self {
        Self { batch: Vec::new(), window_end: None }
    }

    /// Takes an event that shows the new object `uid`. Gives it back if it is to be handled at once, after the batch.
    pub fn offer(&mut self, event: T, uid: String, now: Instant) -> Option<T> {
        // The index has not seen the batch yet, so it takes an edit of one of those objects for a creation.
        let is_edit = self.batch.iter().any(|(batched, _)| *batched == uid);
        if is_edit {
            return Some(event);
        }
        if self.batch.len() < MAX_BATCH && self.window_end.is_some_and(|end| now < end) {
            self.batch.push((uid, event));
            return None;
        }
        self.window_end = Some(now + MAX_DELAY);
        Some(event)
    }

    /// Returns when the batch has waited long enough, and never while it is empty.
    pub async fn due(&mut self) {
        match self.window_end {
            Some(end) if !self.batch.is_empty() => sleep_until(end).await,
            _ => std::future::pending().await,
        }
        self.window_end = Some(Instant::now() + MAX_DELAY);
    }

    pub fn take_batch(&mut self) -> impl Iterator<Item = T> {
        self.batch.drain(..).map(|(_, event)| event)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The messages that come of some events, each of which has a time in milliseconds and may show a new object.
    fn messages(events: impl IntoIterator<Item = (u64, Option<usize>)>) -> Vec<Vec<usize>> {
        let mut batcher = CreateBatcher::new();
        let start = Instant::now();
        let mut messages = Vec::new();
        for (number, (time, created)) in events.into_iter().enumerate() {
            let urgent = match created {
                Some(uid) => batcher.offer(number, uid.to_string(), start + Duration::from_millis(time)),
                None => Some(number),
            };
            if let Some(urgent) = urgent {
                messages.push(batcher.take_batch().chain([urgent]).collect());
            }
        }
        messages
    }

    #[test]
    fn only_a_run_of_creations_is_batched_and_nothing_overtakes_it() {
        assert_eq!(messages([(0, Some(1)), (60, Some(2)), (61, None)]), [[0], [1], [2]]);
        for edit in [None, Some(2)] {
            assert_eq!(messages([(0, Some(1)), (1, Some(2)), (2, Some(3)), (3, edit)]), [vec![0], vec![1, 2, 3]]);
        }
        let flood = messages((0..100).map(|uid| (0, Some(uid))));
        assert_eq!(flood.iter().map(Vec::len).collect::<Vec<_>>(), [1, MAX_BATCH + 1, MAX_BATCH + 1, MAX_BATCH + 1]);
    }
}
