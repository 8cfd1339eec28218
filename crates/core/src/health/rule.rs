//! Health by a user's CEL expressions.

use serde_json::Value;

use super::condition::Condition;
use super::expression::{Expression, Failure};
use super::verdict::{Health, Verdict};
use crate::bundle::HealthReason::{Degraded, Healthy, Progressing};

/// A pair of CEL expressions over an object as `self`, which replace every built-in rule.
///
/// ```
/// use serde_json::json;
/// use trueup_core::health::{HealthReason, Rule};
///
/// let rule = Rule::compile("self.status.degrees >= self.spec.degrees", None)?;
/// assert_eq!(rule.assess(&json!({"spec": {"degrees": 900}})).reason, HealthReason::Progressing);
/// assert_eq!(rule.assess(&json!({"spec": {"degrees": 900}, "status": {"degrees": 950}})).reason, HealthReason::Healthy);
/// # Ok::<(), String>(())
/// ```
#[derive(Debug, Clone)]
pub struct Rule {
    healthy: Expression,
    degraded: Option<Expression>,
}

impl Rule {
    /// The error says what is wrong with which expression.
    pub fn compile(healthy: &str, degraded: Option<&str>) -> Result<Self, String> {
        let healthy = Expression::compile(healthy).map_err(|why| format!("`healthy` {why}"))?;
        let degraded = degraded.map(Expression::compile).transpose().map_err(|why| format!("`degraded` {why}"))?;
        Ok(Self { healthy, degraded })
    }

    pub fn assess(&self, object: &Value) -> Health {
        let degraded = self.degraded.as_ref().map_or(Ok(false), |degraded| degraded.holds(object));
        let because = |why: &str| match Condition::first_false(object) {
            Some(condition) => format!("{why}; {}", condition.describe()),
            None => why.into(),
        };
        let (reason, message) = match (degraded, self.healthy.holds(object)) {
            (Ok(true), _) => (Degraded, because("the Bundle's `degraded` rule is true")),
            (Err(Failure::TooCostly), _) | (_, Err(Failure::TooCostly)) => {
                (Degraded, "the Bundle's health rule is over its cost limit; make it read less".into())
            }
            (_, Ok(true)) => (Healthy, String::new()),
            (_, Ok(false)) => (Progressing, because("the Bundle's `healthy` rule is not true yet")),
            (_, Err(failure)) => (Progressing, format!("the Bundle's `healthy` rule {failure}")),
        };
        Health::of(object, Verdict::new(reason, "", message))
    }
}
