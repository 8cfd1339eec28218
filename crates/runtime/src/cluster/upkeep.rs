//! Gets a service its cluster, and tells its readiness of the credentials.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{sleep, timeout};

use super::client::Cluster;
use super::config::Settings;
use super::request::{Request, Url};
use crate::Readiness;

const CONFIGURATION: &str = "the cluster";
const CREDENTIALS: &str = "credentials";
const PAUSE: Duration = Duration::from_secs(1);
/// A plugin may take longer, but the service is not ready meanwhile.
const RENEWAL_TIME: Duration = Duration::from_secs(8);

impl Cluster {
    /// Waits until there is a configuration that can be used.
    pub(crate) async fn await_config(settings: &Settings, user_agent: &'static str, readiness: &Readiness) -> Self {
        readiness.needs(CONFIGURATION);
        loop {
            match Self::new(settings, user_agent).await {
                Ok(cluster) => {
                    readiness.has(CONFIGURATION);
                    return cluster;
                }
                Err(error) => readiness.lacks(CONFIGURATION, format!("{error:#}")),
            }
            sleep(PAUSE).await;
        }
    }

    /// Runs for ever. It makes requests only while the credentials are refused, or past their end.
    pub async fn keep_credentials(&self, readiness: &Readiness) {
        loop {
            let session = self.sessions.current();
            let has_expired = || self.sessions.current().expires.is_some_and(|end| end <= Timestamp::now());
            if has_expired() {
                let mut renewal = std::pin::pin!(self.sessions.renew(&session));
                if timeout(RENEWAL_TIME, &mut renewal).await.is_err() {
                    readiness.lacks(CREDENTIALS, "they have expired, and the credential plugin does not answer".into());
                    let _ = renewal.await;
                }
            }
            if has_expired() || self.refusal.borrow().is_some() {
                // Its outcome is in `refusal`.
                let _ = self.send(Request::get(Url::root("api"))).await;
            }
            match self.refusal.borrow().clone() {
                Some(why) => readiness.lacks(CREDENTIALS, why),
                None => readiness.has(CREDENTIALS),
            }
            sleep(PAUSE).await;
        }
    }
}
