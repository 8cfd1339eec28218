//! The health of a declared object, which for a Job outlasts the object.

use jiff::SignedDuration;

use super::context::Context;
use super::decide::Look;
use super::entry::{Entry, Seen};
use crate::bundle::{HealthReason, JobRecord};
use crate::health::{self, Health};
use crate::kubernetes::kinds;
use crate::model::declaration::Declaration;
use crate::model::kind::Kind;
use crate::model::live::Live;

/// How far the clock of the controller that expires Jobs may be ahead of ours.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(5);

pub(super) fn assess(context: &Context, kind: &Kind, live: Option<&Live>) -> Health {
    let Some(live) = live else { return Health::new(HealthReason::Progressing, "it does not exist") };
    let rule = context.rules.iter().find(|(name, _)| name.eq_ignore_ascii_case(&kind.resource.gvk.kind));
    let health = match (rule, &kind.crd) {
        (Some((_, Ok(rule))), _) => rule.assess(&live.object),
        (Some((_, Err(_))), _) => {
            Health::new(HealthReason::Progressing, "the Bundle's health rule for it is not valid")
        }
        (None, Some(crd)) => health::custom_with_crd(&live.object, crd),
        (None, None) => health::builtin(&live.object),
    };
    let is_finished_job =
        health::finished_at(&live.object).is_some() && kinds::traits(&kind.resource.gvk.key("", "")).expires;
    if live.is_terminating() && !is_finished_job {
        Health::new(HealthReason::Progressing, "it is terminating")
    } else {
        health
    }
}

impl Entry {
    /// Keeps the record of a Job with a time to live, and returns its last health once that time has removed it.
    pub(super) fn expired_job(
        &self,
        look: &mut Look,
        declaration: &Declaration,
        kind: &Kind,
        live: Option<&Live>,
    ) -> Option<Health> {
        look.job.take_if(|job| job.digest != declaration.digest);
        if !kinds::traits(&self.key).expires {
            return None;
        }
        let deleted = if let Seen::Deleted(last) = &self.seen { Live::parse(&last.object()).ok() } else { None };
        let last = live.or(deleted.as_ref());
        let is_ours = |job: &&Live| {
            job.tracked_by(&look.context.bundle.uid).is_some_and(|tracking| tracking.digest == declaration.digest)
        };
        if let Some(job) = last.filter(is_ours) {
            // Admission may be what gave it a time to live.
            let ttl = job.object["spec"]["ttlSecondsAfterFinished"].as_i64().map(SignedDuration::from_secs);
            look.job = ttl.map(|ttl| JobRecord {
                object: (&*self.key).into(),
                digest: declaration.digest.clone(),
                health: assess(look.context, kind, Some(job)).reason,
                expires_at: health::finished_at(&job.object).and_then(|finished| finished.checked_add(ttl).ok()),
            });
        }
        let record = look.job.as_ref().filter(|_| live.is_none_or(Live::is_terminating))?;
        // A Job that vanished unseen may have finished, and running it twice is the greater harm.
        let expired =
            record.expires_at.map_or(last.is_none(), |expires| look.now.duration_until(expires) <= CLOCK_SKEW);
        if !expired {
            look.job = None;
            return None;
        }
        let message = match record.health {
            HealthReason::Healthy => "",
            HealthReason::Degraded => {
                "it failed, and its time to live removed it; change its declaration to run it again"
            }
            _ => "it was removed before its outcome was seen; change its declaration to run it again",
        };
        Some(Health::new(record.health, message))
    }
}
