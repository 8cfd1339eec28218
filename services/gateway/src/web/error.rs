//! A gRPC status as the reply to a request of the web page.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tonic::{Code, Status};

pub struct HttpError(pub Status);

impl From<Status> for HttpError {
    fn from(status: Status) -> Self {
        Self(status)
    }
}

impl HttpError {
    fn code(&self) -> StatusCode {
        match self.0.code() {
            Code::InvalidArgument => StatusCode::BAD_REQUEST,
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::FailedPrecondition => StatusCode::CONFLICT,
            Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    pub fn body(&self) -> Value {
        json!({"error": self.0.message(), "status": self.code().as_u16()})
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        (self.code(), [("grpc-status", i32::from(self.0.code()).to_string())], Json(self.body())).into_response()
    }
}
