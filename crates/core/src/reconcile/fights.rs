//! Notices when a rival keeps changing a field, and backs off for that field alone.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;

use super::after;
use crate::diff::Path;
use crate::kubernetes::backoff::LONGEST;

const REPAIRS: usize = 5;
const WINDOW: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_secs(1);

/// The recent repairs of one object's fields. The root path stands for creating the object again.
#[derive(Debug, Default)]
pub(super) struct Fights(BTreeMap<Path, Fight>);

#[derive(Debug, Default)]
struct Fight {
    repairs: VecDeque<Timestamp>,
    /// Set once the field is contested.
    pause: Option<Duration>,
    rival: Option<String>,
}

impl Fight {
    fn since_last(&self, delay: Duration) -> Timestamp {
        after(self.repairs.back().copied().unwrap_or_default(), delay)
    }
}

impl Fights {
    pub fn record(&mut self, path: Path, rival: Option<String>, now: Timestamp) {
        let fight = self.0.entry(path).or_default();
        fight.repairs.retain(|repair| after(*repair, WINDOW) > now);
        fight.repairs.push_back(now);
        fight.rival = rival.or(fight.rival.take());
        fight.pause = match fight.pause {
            Some(pause) => Some((pause * 2).min(LONGEST)),
            None => (fight.repairs.len() >= REPAIRS).then_some(FIRST_PAUSE),
        };
    }

    /// The fields that are not to be repaired yet.
    pub fn spared(&self, now: Timestamp) -> Vec<Path> {
        let is_paused = |fight: &Fight| fight.pause.is_some_and(|pause| now < fight.since_last(pause));
        self.0.iter().filter(|(_, fight)| is_paused(fight)).map(|(path, _)| path.clone()).collect()
    }

    /// Forgets the fields whose repair has stood, and returns when the next pause or contest ends.
    pub fn review(&mut self, drifted: &[Path], now: Timestamp) -> Option<Timestamp> {
        self.0.retain(|path, fight| drifted.contains(path) || now < fight.since_last(WINDOW));
        let end = |(path, fight): (&Path, &Fight)| {
            fight.pause.map(|pause| fight.since_last(if drifted.contains(path) { pause } else { WINDOW }))
        };
        self.0.iter().filter_map(end).filter(|end| *end > now).min()
    }

    /// Names a contested field, the rival and the way out.
    pub fn contest(&self) -> Option<String> {
        let (path, fight) = self.0.iter().find(|(_, fight)| fight.pause.is_some())?;
        let rival = fight.rival.as_deref().unwrap_or("someone who leaves no trace in managedFields");
        Some(match path.steps() {
            [] => format!(
                "{rival} keeps deleting or replacing it, so repairs are backing off; stop that, or stop declaring the object"
            ),
            _ => format!(
                "{rival} keeps changing {path}, so repairs of it are backing off; stop that, or add the path to `ignore`"
            ),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(milliseconds: i64) -> Timestamp {
        Timestamp::from_millisecond(milliseconds).unwrap()
    }

    #[test]
    fn five_repairs_in_ten_seconds_pause_one_field_until_a_repair_has_stood() {
        let (mut fights, field) = (Fights::default(), Path::parse("/data/a"));
        for repair in 0..5 {
            assert_eq!(fights.contest(), None);
            fights.record(field.clone(), Some("rival".into()), at(repair * 100));
        }
        fights.record(Path::parse("/data/b"), None, at(400));
        assert!(fights.contest().unwrap().starts_with("rival keeps changing /data/a"));
        assert_eq!(fights.spared(at(500)), std::slice::from_ref(&field));
        assert_eq!(fights.review(std::slice::from_ref(&field), at(500)), Some(at(1400)));

        let pauses = (1..=7).map(|turn| {
            let now = turn * 100_000;
            fights.record(field.clone(), None, at(now));
            fights.review(std::slice::from_ref(&field), at(now)).unwrap().as_second() - now / 1000
        });
        assert_eq!(pauses.collect::<Vec<_>>(), [2, 4, 8, 16, 32, 60, 60]);
        assert_eq!(fights.review(&[], at(700_000)), Some(at(710_000)));
        fights.review(&[], at(710_000));
        assert_eq!(fights.contest(), None);
    }

    #[test]
    fn repairs_that_are_spread_out_are_no_fight() {
        let mut fights = Fights::default();
        (0..50).for_each(|repair| fights.record(Path::default(), None, at(repair * 2500)));
        assert_eq!(fights.contest(), None);
    }
}
