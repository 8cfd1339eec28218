//! The ways in which a request to the API server fails.

use serde_json::Value;
use trueup_core::kubernetes::api_error::{ApiError, Category};
use trueup_core::text::line;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("{}", describe_status(*.code, .status))]
    Status { code: u16, status: Value },
    #[error("cannot reach the cluster at {server}: {why}; check that it is running, with `kubectl cluster-info`")]
    Unreachable { server: String, why: String },
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        if let Self::Status { code, .. } = self { Some(*code) } else { None }
    }

    pub fn to_api_error(&self, confidential: bool) -> ApiError {
        match self {
            Self::Status { code, status } => ApiError::from_status(*code, status, confidential),
            Self::Unreachable { why, .. } => {
                ApiError::new(Category::Unavailable, format!("the API server cannot be reached: {why}"))
            }
        }
    }
}

fn describe_status(code: u16, status: &Value) -> String {
    if code == 401 {
        return "the cluster does not accept these credentials; log in again, or correct the kubeconfig".into();
    }
    match status["message"].as_str() {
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
