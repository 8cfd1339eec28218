//! Divides the commands that a partition may have in flight among namespaces.

use std::collections::{HashMap, VecDeque};

/// How far the reserves of all namespaces together may go past the shared limit.
const ALL_RESERVES: usize = 32;

/// A limit that all namespaces share, and a reserve for each, which those whose requests hang cannot take from it.
pub(super) struct Shares<T> {
    limit: usize,
    reserve: usize,
    total: usize,
    in_flight: HashMap<String, usize>,
    /// What waits for room. Namespaces take turns, and none has an empty queue here.
    queues: VecDeque<(String, VecDeque<T>)>,
}

impl<T> Shares<T> {
    pub fn new(limit: usize, reserve: usize) -> Self {
        Self { limit, reserve, total: 0, in_flight: HashMap::new(), queues: VecDeque::new() }
    }

    /// What is in flight beyond a lower limit runs to its end.
    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
    }

    pub fn is_anything_in_flight(&self) -> bool {
        self.total > 0
    }

    /// How many more commands a namespace may send.
    pub fn room(&self, namespace: &str) -> usize {
        let reserved = self.reserve.saturating_sub(self.in_flight.get(namespace).copied().unwrap_or_default());
        let left_of_reserves = (self.limit + ALL_RESERVES).saturating_sub(self.total);
        self.limit.saturating_sub(self.total).max(reserved.min(left_of_reserves))
    }

    pub fn start(&mut self, namespace: &str) {
        self.total += 1;
        *self.in_flight.entry(namespace.into()).or_default() += 1;
    }

    pub fn finish(&mut self, namespace: &str) {
        let Some(count) = self.in_flight.get_mut(namespace) else { return };
        self.total -= 1;
        *count -= 1;
        if *count == 0 {
            self.in_flight.remove(namespace);
        }
    }

    pub fn is_anything_queued(&self) -> bool {
        !self.queues.is_empty()
    }

    pub fn enqueue(&mut self, namespace: &str, item: T) {
        match self.queues.iter_mut().find(|(name, _)| name == namespace) {
            Some((_, queue)) => queue.push_back(item),
            None => self.queues.push_back((namespace.into(), VecDeque::from([item]))),
        }
    }

    /// The first item of the first namespace that has room, which then goes to the back.
    pub fn dequeue(&mut self) -> Option<T> {
        let turn = self.queues.iter().position(|(namespace, _)| self.room(namespace) > 0)?;
        let (namespace, mut queue) = self.queues.remove(turn)?;
        let item = queue.pop_front();
        if !queue.is_empty() {
            self.queues.push_back((namespace, queue));
        }
        item
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn send_all(shares: &mut Shares<&'static str>) -> String {
        std::iter::from_fn(|| shares.dequeue().inspect(|namespace| shares.start(namespace))).collect()
    }

    #[test]
    fn a_namespace_that_holds_the_whole_limit_leaves_each_other_its_reserve_and_its_turn() {
        let mut shares = Shares::new(4, 1);
        (0..9).for_each(|_| shares.enqueue("a", "a"));
        assert_eq!(send_all(&mut shares), "aaaa");
        (0..3).for_each(|_| shares.enqueue("b", "b"));
        assert_eq!(send_all(&mut shares), "b");
        ["a", "a", "a", "a", "b"].into_iter().for_each(|namespace| shares.finish(namespace));
        assert_eq!(send_all(&mut shares), "abab");
    }

    #[test]
    fn all_reserves_together_are_bounded() {
        let mut shares = Shares::new(4, 1);
        (0..100).for_each(|number| shares.enqueue(&number.to_string(), number.to_string()));
        let sent = std::iter::from_fn(|| shares.dequeue().inspect(|namespace| shares.start(namespace)));
        assert_eq!(sent.count(), 4 + ALL_RESERVES);
    }
}
