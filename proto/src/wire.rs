//! What it takes to be a message on the bus.

use bytes::Bytes;

use crate::v1;

#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error("a message on the bus is not valid protobuf: {0}")]
    Protobuf(#[from] prost::DecodeError),
    #[error("a message on the bus holds JSON that is not valid, at column {}", .0.column())]
    Json(#[from] serde_json::Error),
    #[error("a message on the bus lacks its {0}; are all services of one version?")]
    Missing(&'static str),
}

/// Something that is sent as one message.
pub trait Wire: Sized {
    fn encode(self) -> Bytes;
    fn decode(bytes: Bytes) -> Result<Self, Malformed>;
}

impl Wire for v1::Presence {
    fn encode(self) -> Bytes {
        prost::Message::encode_to_vec(&self).into()
    }

    fn decode(bytes: Bytes) -> Result<Self, Malformed> {
        Ok(prost::Message::decode(bytes)?)
    }
}
