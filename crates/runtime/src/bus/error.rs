//! The ways in which the bus fails.

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("the bus is not connected")]
    Disconnected,
    #[error("no replica is listening on {0}")]
    NoResponders(String),
    #[error("the replica that took the request has gone silent")]
    Silence,
    #[error("the bus refuses a message: {0}")]
    Refused(String),
}

pub(super) fn refused(error: impl ToString) -> Error {
    Error::Refused(error.to_string())
}
