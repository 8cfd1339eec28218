//! The ways in which a request to the API server fails.

use std::time::Duration;

use serde_json::Value;
use trueup_core::kubernetes::api_error::{ApiError, Category};
use trueup_core::text::line;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("{}", describe_status(*.code, .status))]
    Status { code: u16, status: Value },
    #[error("the cluster does not accept these credentials; {}", way_to_log_in(.renewal_failure.as_deref()))]
    Unauthorized { renewal_failure: Option<String> },
    #[error("cannot reach the cluster at {server}: {why}; check that it is running, with `kubectl cluster-info`")]
    Unreachable { server: String, why: String },
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Status { code, .. } => Some(*code),
            Self::Unauthorized { .. } => Some(401),
            Self::Unreachable { .. } => None,
        }
    }

    /// How long a server that throttles has asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        let Self::Status { code: 429, status } = self else { return None };
        Some(Duration::from_secs(status["details"]["retryAfterSeconds"].as_u64().unwrap_or(1).clamp(1, 60)))
    }

    pub fn to_api_error(&self, confidential: bool) -> ApiError {
        match self {
            Self::Status { code, status } => ApiError::from_status(*code, status, confidential),
            Self::Unauthorized { .. } => ApiError::new(Category::Unavailable, self.to_string()),
            Self::Unreachable { why, .. } => {
                ApiError::new(Category::Unavailable, format!("the API server cannot be reached: {why}"))
            }
        }
    }
}

fn way_to_log_in(renewal_failure: Option<&str>) -> String {
    match renewal_failure {
        Some(why) => format!("they cannot be renewed: {}", line(why, 600)),
        None => "log in again, or correct the kubeconfig".into(),
    }
}

fn describe_status(code: u16, status: &Value) -> String {
    match status["message"].as_str() {
        None if code == 429 => {
            "the API server is overloaded, and throttles these requests (429); try again later".into()
        }
        Some(message) => line(message, 1000),
        None => format!("the API server answered {code}"),
    }
}

/// Says why the collection of Bundles cannot be read, and what to do about it.
pub fn explain_bundle_error(error: &Error) -> String {
    match error.code() {
        Some(404) => "trueup is not installed in this cluster; run `trueup install`".into(),
        Some(403) => {
            format!("{error}; ask an administrator for that RBAC permission, or use another user with --context")
        }
        _ => error.to_string(),
    }
}
