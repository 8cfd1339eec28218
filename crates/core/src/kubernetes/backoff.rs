//! The delay between tries of anything that failed.

use std::time::Duration;

use crate::kubernetes::api_error::Category;

pub const LONGEST: Duration = Duration::from_secs(60);
/// Nothing announces the end of an outage, so this bounds how long recovery takes.
const LONGEST_IN_OUTAGE: Duration = Duration::from_secs(8);
/// The same for the first tries, since the delay may come on top of the time to notice a silent connection.
const LONGEST_AT_FIRST: Duration = Duration::from_secs(1);
const FIRST_TRIES: u32 = 40;

/// Delays that start at a quarter of a second and double up to [`LONGEST`].
#[derive(Debug, Clone, Copy, Default)]
pub struct Backoff {
    failures: u32,
    /// Failures during an outage. They are counted apart, since a server that is starting may refuse a request or two.
    in_outage: u32,
}

impl Backoff {
    pub fn next_delay(&mut self) -> Duration {
        double(&mut self.failures).min(LONGEST)
    }

    /// The delay after a failed request. It stays short unless the server has really refused the request.
    pub fn delay_after(&mut self, failure: Category) -> Duration {
        match failure {
            Category::Unavailable | Category::Conflict => {
                let longest = if self.in_outage < FIRST_TRIES { LONGEST_AT_FIRST } else { LONGEST_IN_OUTAGE };
                double(&mut self.in_outage).min(longest)
            }
            _ => self.next_delay(),
        }
    }

    /// How many failures were not part of an outage.
    pub fn refusals(&self) -> u32 {
        self.failures
    }

    pub fn failures(&self) -> u32 {
        self.failures.saturating_add(self.in_outage)
    }

    pub fn reset(&mut self) {
        *self = Self::default();
    }
}

fn double(failures: &mut u32) -> Duration {
    let delay = Duration::from_millis(250 << (*failures).min(8));
    *failures = failures.saturating_add(1);
    delay
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_from_a_quarter_second_to_a_minute() {
        let mut backoff = Backoff::default();
        let delays: Vec<_> = (0..10).map(|_| backoff.next_delay().as_millis()).collect();
        assert_eq!(delays, [250, 500, 1000, 2000, 4000, 8000, 16000, 32000, 60000, 60000]);
    }

    #[test]
    fn an_outage_is_retried_within_a_second_and_later_eight_and_slows_no_later_retry() {
        let mut backoff = Backoff::default();
        let delays: Vec<_> = (0..42).map(|_| backoff.delay_after(Category::Unavailable).as_millis()).collect();
        assert_eq!(delays, [&[250, 500][..], &[1000; 38], &[8000; 2]].concat());
        assert_eq!(backoff.delay_after(Category::Forbidden).as_millis(), 250);
    }
}
