//! Whether a replica's clock agrees with those of another service, as the deadlines of commands need.

use std::collections::HashMap;
use std::time::Duration;

use jiff::SignedDuration;

/// It is less than a command's deadline, so that a skew is reported before it stops all writes.
const TOLERANCE: SignedDuration = SignedDuration::from_secs(4);
/// A message that was held up looks like a slow clock, so a disagreement has to last.
const LASTING: Duration = Duration::from_millis(2500);
const GONE_AFTER: Duration = Duration::from_millis(3500);

/// Its times are those of a monotonic clock.
#[derive(Default)]
pub struct Clocks(HashMap<u64, Peer>);

struct Peer {
    heard_at: Duration,
    lead: SignedDuration,
    disagrees_since: Option<Duration>,
}

impl Clocks {
    /// Notes by how much this replica's clock is ahead of the time that another has just announced.
    pub fn note(&mut self, peer: u64, lead: SignedDuration, now: Duration) {
        self.0.retain(|_, peer| now < peer.heard_at + GONE_AFTER);
        let before = self.0.get(&peer).and_then(|peer| peer.disagrees_since);
        let disagrees_since = (lead.abs() > TOLERANCE).then(|| before.unwrap_or(now));
        self.0.insert(peer, Peer { heard_at: now, lead, disagrees_since });
    }

    /// This clock's lead, if it agrees with none of the others. If it agrees with one, it is the rest that are wrong.
    pub fn skew(&self, now: Duration) -> Option<SignedDuration> {
        let present = || self.0.values().filter(|peer| now < peer.heard_at + GONE_AFTER);
        let disagrees = |peer: &Peer| peer.disagrees_since.is_some_and(|since| since + LASTING <= peer.heard_at);
        if present().any(|peer| peer.disagrees_since.is_none()) {
            return None;
        }
        present().filter(|peer| disagrees(peer)).map(|peer| peer.lead).min_by_key(|lead| lead.abs())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_is_skewed_when_it_has_disagreed_with_all_others_for_a_while() {
        // Each row has the leads that each peer shows, second by second.
        let table: [(&[&[i64]], Option<i64>); 6] = [
            (&[], None),
            (&[&[-7, -7, -7, -7]], Some(-7)),
            (&[&[3, -3, 3, -3]], None),
            (&[&[0, 0, 9, 9]], None),
            (&[&[7, 7, 7, 7], &[0, 0, 0, 0]], None),
            (&[&[7, 7, 7, 7, 7, 7], &[0]], Some(7)),
        ];
        for (peers, expected) in table {
            let mut clocks = Clocks::default();
            let seconds = peers.first().map_or(1, |leads| leads.len());
            for second in 0..seconds {
                for (peer, leads) in peers.iter().enumerate().filter(|(_, leads)| second < leads.len()) {
                    clocks.note(
                        peer as u64,
                        SignedDuration::from_secs(leads[second]),
                        Duration::from_secs(second as u64),
                    );
                }
            }
            let skew = clocks.skew(Duration::from_secs(seconds as u64 - 1));
            assert_eq!(skew.map(|lead| lead.as_secs()), expected, "{peers:?}");
        }
    }
}
