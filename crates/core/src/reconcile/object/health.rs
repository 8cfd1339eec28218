//! Picks the rule by which a declared object's health is read.

use crate::bundle::{Facts, HealthReason};
use crate::health::{self, Health, Past};
use crate::kubernetes::kinds;
use crate::model::kind::Kind;
use crate::model::live::Live;
use crate::reconcile::bundle_state::BundleState;

pub fn assess(bundle: &BundleState, kind: &Kind, live: Option<&Live>, facts: &Facts) -> Health {
    let Some(live) = live else { return Health::new(HealthReason::Progressing, "it does not exist") };
    let gvk = &kind.resource.gvk;
    if live.is_terminating() {
        let is_finished_job = kinds::traits(&gvk.key("", "")).expires && health::finished_at(&live.object).is_some();
        if !is_finished_job {
            return Health::new(HealthReason::Progressing, "it is terminating");
        }
    }
    let own_rule = bundle.health_rules().iter().find(|compiled| kinds::is_named(&compiled.kind, &gvk.group, &gvk.kind));
    match (own_rule.map(|compiled| &compiled.rule), &kind.crd) {
        (Some(Ok(rule)), _) => rule.assess(&live.object),
        (Some(Err(_)), _) => Health::new(HealthReason::Progressing, "the Bundle's health rule for it is not valid"),
        (None, Some(crd)) => {
            let past = if facts.had_status { Past::HadStatus } else { health::past(&live.owners) };
            health::custom_with_past(&live.object, crd, past)
        }
        (None, None) => health::builtin(&live.object),
    }
}
