//! Notices when a rival keeps changing a field, and backs off for that field alone.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;

use crate::diff::Path;
use crate::kubernetes::backoff::LONGEST;
use crate::plan::reason::{Contest, Reason};
use crate::reconcile::after;

const REPAIRS: usize = 5;
const WINDOW: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_secs(1);

/// The recent repairs of one object's fields. The root path stands for creating the object again.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Contention(BTreeMap<Path, FieldRepairs>);

#[derive(Debug, Clone, Default, PartialEq)]
struct FieldRepairs {
    times: VecDeque<Timestamp>,
    /// Set once the field is contested.
    pause: Option<Duration>,
    rival: Option<String>,
}

impl FieldRepairs {
    fn since_last(&self, delay: Duration) -> Timestamp {
        after(self.times.back().copied().unwrap_or_default(), delay)
    }
}

impl Contention {
    pub fn record(&mut self, path: Path, rival: Option<String>, now: Timestamp) {
        let field = self.0.entry(path).or_default();
        field.times.retain(|repair| after(*repair, WINDOW) > now);
        field.times.push_back(now);
        field.rival = rival.or(field.rival.take());
        field.pause = match field.pause {
            Some(pause) => Some((pause * 2).min(LONGEST)),
            None => (field.times.len() >= REPAIRS).then_some(FIRST_PAUSE),
        };
    }

    /// The fields that are not to be repaired yet.
    pub fn paused(&self, now: Timestamp) -> Vec<Path> {
        let is_paused = |field: &FieldRepairs| field.pause.is_some_and(|pause| now < field.since_last(pause));
        self.0.iter().filter(|(_, field)| is_paused(field)).map(|(path, _)| path.clone()).collect()
    }

    /// Forgets the fields whose repair has stood, and returns when the next pause or contest ends.
    pub fn review(&mut self, drifted: &[Path], now: Timestamp) -> Option<Timestamp> {
        self.0.retain(|path, field| drifted.contains(path) || now < field.since_last(WINDOW));
        let end = |(path, field): (&Path, &FieldRepairs)| {
            field.pause.map(|pause| field.since_last(if drifted.contains(path) { pause } else { WINDOW }))
        };
        self.0.iter().filter_map(end).filter(|end| *end > now).min()
    }

    /// A contested field and its rival, if there is one.
    pub fn contest(&self) -> Option<Reason> {
        let (path, repairs) = self.0.iter().find(|(_, repairs)| repairs.pause.is_some())?;
        Some(Reason::Contested(Box::new(Contest { path: path.clone(), rival: repairs.rival.clone() })))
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
        let mut contention = Contention::default();
        let field = Path::parse("/data/a");
        for repair in 0..5 {
            assert_eq!(contention.contest(), None);
            contention.record(field.clone(), Some("rival".into()), at(repair * 100));
        }
        contention.record(Path::parse("/data/b"), None, at(400));
        assert!(contention.contest().unwrap().to_string().starts_with("rival keeps changing /data/a"));
        assert_eq!(contention.paused(at(500)), std::slice::from_ref(&field));
        assert_eq!(contention.review(std::slice::from_ref(&field), at(500)), Some(at(1400)));

        let pauses = (1..=7).map(|round| {
            let now = round * 100_000;
            contention.record(field.clone(), None, at(now));
            contention.review(std::slice::from_ref(&field), at(now)).unwrap().as_second() - now / 1000
        });
        assert_eq!(pauses.collect::<Vec<_>>(), [2, 4, 8, 16, 32, 60, 60]);
        assert_eq!(contention.review(&[], at(700_000)), Some(at(710_000)));
        contention.review(&[], at(710_000));
        assert_eq!(contention.contest(), None);
    }

    #[test]
    fn repairs_that_are_spread_out_are_no_contest() {
        let mut contention = Contention::default();
        for repair in 0..50 {
            contention.record(Path::default(), None, at(repair * 2500));
        }
        assert_eq!(contention.contest(), None);
    }
}
