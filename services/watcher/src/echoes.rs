//! Holds back the events of objects that a rollout has just created, to pass them on in one message.
//!
//! The differ has the server's reply for each already. Any other event takes those that are held along with it, so
//! nothing changes its order, and no edit waits.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

const MOST: usize = 32;
const LONGEST_WAIT: Duration = Duration::from_millis(50);

pub struct Echoes<T> {
    /// Each with the uid of its object.
    held: Vec<(String, T)>,
    /// Until then, an echo counts as part of a rollout.
    due: Option<Instant>,
}

impl<T> Echoes<T> {
    pub fn new() -> Self {
        Self { held: Vec::new(), due: None }
    }

    /// Takes an event, with the uid of its object if that is new. Gives back one that is to be handled at once.
    pub fn hold(&mut self, event: T, created: Option<String>, now: Instant) -> Option<T> {
        let Some(uid) = created.filter(|uid| self.held.iter().all(|(held, _)| held != uid)) else { return Some(event) };
        if self.held.len() < MOST && self.due.is_some_and(|due| now < due) {
            self.held.push((uid, event));
            return None;
        }
        self.due = Some(now + LONGEST_WAIT);
        Some(event)
    }

    /// Returns when those that are held have waited long enough.
    pub async fn due(&mut self) {
        let Some(due) = self.due.filter(|_| !self.held.is_empty()) else { return std::future::pending().await };
        sleep_until(due).await;
        self.due = Some(Instant::now() + LONGEST_WAIT);
    }

    pub fn release(&mut self) -> impl Iterator<Item = T> {
        self.held.drain(..).map(|(_, event)| event)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The messages that come of some events, each of which has a time in milliseconds and may show a new object.
    fn messages(events: impl IntoIterator<Item = (u64, Option<usize>)>) -> Vec<Vec<usize>> {
        let (mut echoes, start, mut messages) = (Echoes::new(), Instant::now(), Vec::new());
        for (number, (time, created)) in events.into_iter().enumerate() {
            let next = echoes.hold(number, created.map(|uid| uid.to_string()), start + Duration::from_millis(time));
            messages.extend(next.map(|next| echoes.release().chain([next]).collect()));
        }
        messages
    }

    #[test]
    fn only_a_run_of_creations_is_held_and_nothing_overtakes_it() {
        assert_eq!(messages([(0, Some(1)), (60, Some(2)), (61, None)]), [[0], [1], [2]]);
        for edit in [None, Some(2)] {
            assert_eq!(messages([(0, Some(1)), (1, Some(2)), (2, Some(3)), (3, edit)]), [vec![0], vec![1, 2, 3]]);
        }
        let flood = messages((0..100).map(|uid| (0, Some(uid))));
        assert_eq!(flood.iter().map(Vec::len).collect::<Vec<_>>(), [1, MOST + 1, MOST + 1, MOST + 1]);
    }
}
