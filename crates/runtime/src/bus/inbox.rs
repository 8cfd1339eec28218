//! A subscription that takes the replies to one request after another.

use std::time::Duration;

use async_nats::Subscriber;
use futures::StreamExt;
use tokio::time::timeout;

use super::error::Error;

/// How long NATS, or the replica that has a request, may be silent before it counts as lost.
pub(super) const SILENCE: Duration = Duration::from_secs(4);

pub(super) struct Inbox {
    prefix: String,
    uses: u64,
    subscriber: Subscriber,
}

impl Inbox {
    /// `subscriber` must take every subject below `prefix`.
    pub fn new(prefix: String, subscriber: Subscriber) -> Self {
        Self { prefix, uses: 0, subscriber }
    }

    /// A new subject, so that a late or second reply to an earlier request is not taken for an answer.
    pub fn new_address(&mut self) -> String {
        self.uses += 1;
        format!("{}.{}", self.prefix, self.uses)
    }

    pub async fn next(&mut self, address: &str) -> Result<async_nats::Message, Error> {
        loop {
            let message = timeout(SILENCE, self.subscriber.next()).await.ok().flatten().ok_or(Error::Silence)?;
            if *message.subject == *address {
                return Ok(message);
            }
        }
    }
}
