//! Limits how many Kubernetes Events are written.

use std::time::Duration;

use jiff::Timestamp;

/// A token bucket. It never defers anything, so no Event is written while nothing happens.
#[derive(Debug, Clone, Copy)]
pub struct TokenBucket {
    burst: u32,
    interval: Duration,
    /// When the bucket will be full again.
    full_at: Timestamp,
}

impl TokenBucket {
    /// Allows `burst` at once, and then one for each `interval`.
    pub fn new(burst: u32, interval: Duration) -> Self {
        Self { burst, interval, full_at: Timestamp::MIN }
    }

    pub fn take(&mut self, now: Timestamp) -> bool {
        let Ok(full_at) = self.full_at.max(now).checked_add(self.interval) else { return false };
        let is_allowed = now.duration_until(full_at).unsigned_abs() <= self.interval * self.burst;
        if is_allowed {
            self.full_at = full_at;
        }
        is_allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_and_then_one_for_each_interval_however_long_it_has_rested() {
        let mut bucket = TokenBucket::new(3, Duration::from_secs(5));
        let mut taken_at = |second| (0..9).filter(|_| bucket.take(Timestamp::from_second(second).unwrap())).count();
        assert_eq!([0, 4, 5, 15, 9000].map(&mut taken_at), [3, 0, 1, 2, 3]);
    }
}
