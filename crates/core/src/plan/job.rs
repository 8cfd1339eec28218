//! Decides whether a Job that its time to live has removed has run, and so is not created again.

use jiff::{SignedDuration, Timestamp};

use crate::bundle::{HealthReason, JobRecord};
use crate::health;
use crate::model::declaration::Declaration;
use crate::model::live::Live;

/// How far the clock of the controller that expires Jobs may be ahead of ours.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(5);

/// How a Job was last seen.
#[derive(Clone, Copy)]
pub enum Sighting<'a> {
    Present(&'a Live),
    /// Its last state, from the event of its deletion.
    Deleted(&'a Live),
    /// It is missing, and nobody saw it go.
    Missing,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    /// It has run, and its time to live has removed it.
    HasRun(JobRecord),
    /// It exists, and has a time to live.
    Started(JobRecord),
    /// It is treated as any other object is.
    Ordinary,
}

/// `stored` is the Job's record in the Bundle's status.
pub fn verdict(
    declaration: &Declaration,
    bundle_uid: &str,
    stored: Option<&JobRecord>,
    sighting: Sighting,
    assess: impl Fn(&Live) -> HealthReason,
    now: Timestamp,
) -> Verdict {
    let is_of_declaration =
        |job: &Live| job.tracked_by(bundle_uid).is_some_and(|tracking| tracking.digest == declaration.digest);
    let record = match sighting {
        Sighting::Present(job) | Sighting::Deleted(job) if is_of_declaration(job) => {
            record_of(declaration, job, assess(job))
        }
        _ => stored.filter(|record| record.digest == declaration.digest).cloned(),
    };
    let Some(record) = record else { return Verdict::Ordinary };
    if matches!(sighting, Sighting::Present(job) if !job.is_terminating()) {
        return Verdict::Started(record);
    }
    let has_expired = match record.expires_at {
        Some(expires_at) => now.duration_until(expires_at) <= CLOCK_SKEW,
        // A Job that vanished unseen may have finished, and running it twice is the greater harm.
        None => matches!(sighting, Sighting::Missing),
    };
    if has_expired { Verdict::HasRun(record) } else { Verdict::Ordinary }
}

/// The time to live is read from the live Job, since admission may be what set it.
fn record_of(declaration: &Declaration, job: &Live, health: HealthReason) -> Option<JobRecord> {
    let time_to_live = SignedDuration::from_secs(job.object["spec"]["ttlSecondsAfterFinished"].as_i64()?);
    Some(JobRecord {
        object: (&declaration.key).into(),
        digest: declaration.digest.clone(),
        health,
        expires_at: health::finished_at(&job.object).and_then(|finished| finished.checked_add(time_to_live).ok()),
    })
}
