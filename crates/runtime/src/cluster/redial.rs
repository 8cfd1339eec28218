//! Opens a second connection beside one that is slow to open, and uses whichever opens first.
//!
//! A connection that goes silent in its handshake then costs a short wait, and a slow link keeps all of its timeout.

use std::time::Duration;

use http::Uri;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Service, ServiceExt, service_fn};

const REDIAL_AFTER: Duration = Duration::from_secs(2);

pub(super) type Redialing<C> = BoxCloneSyncService<Uri, <C as Service<Uri>>::Response, BoxError>;

pub(super) fn redialing<C>(connector: C) -> Redialing<C>
where
    C: Service<Uri, Response: Send, Error = BoxError, Future: Send> + Clone + Send + Sync + 'static,
{
    BoxCloneSyncService::new(service_fn(move |uri: Uri| {
        let first = connector.clone().oneshot(uri.clone());
        let connector = connector.clone();
        let second = async move {
            tokio::time::sleep(REDIAL_AFTER).await;
            connector.oneshot(uri).await
        };
        async move {
            tokio::select! {
                outcome = first => outcome,
                Ok(connection) = second => Ok(connection),
            }
        }
    }))
}
