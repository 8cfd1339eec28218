//! Checks again and again that the caller of an open stream may still read what it is about.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tonic::{Code, Status};

use crate::Gateway;
use crate::access::{REMEMBERED_FOR, Scope, missing_right};
use crate::auth::Caller;

const PATIENCE: Duration = Duration::from_secs(4);

pub struct Rights {
    gateway: Arc<Gateway>,
    caller: Caller,
    scope: Scope,
    /// The namespaces that the caller could read at some check.
    had: BTreeSet<String>,
    pub readable: BTreeSet<String>,
}

impl Rights {
    pub fn new(gateway: Arc<Gateway>, caller: Caller, scope: Scope) -> Self {
        Self { gateway, caller, scope, had: BTreeSet::new(), readable: BTreeSet::new() }
    }

    /// Waits until the answers of the last check have expired.
    pub async fn pause() {
        tokio::time::sleep(REMEMBERED_FOR).await;
    }

    /// Fails with `PermissionDenied` if the caller cannot read all that it could, and with `Unavailable` if that is not known.
    pub async fn check(&mut self) -> Result<(), Status> {
        let Gateway { access, directory, .. } = &*self.gateway;
        let namespaces = directory.namespaces()?;
        let ask = async {
            let user = access.identify(&self.caller.token).await?;
            access.readable_again(&user, &self.scope, namespaces.clone(), &self.had).await
        };
        let silent = |_| Status::unavailable("the cluster does not answer, so the state of the Bundles is not known");
        self.readable = tokio::time::timeout(PATIENCE, ask).await.map_err(silent)??;
        self.had.retain(|namespace| namespaces.contains(namespace));
        self.had.extend(self.readable.iter().cloned());
        let lost: Vec<&str> = self.had.difference(&self.readable).map(String::as_str).collect();
        if lost.is_empty() { Ok(()) } else { Err(missing_right(&self.caller.user, "list", &lost)) }
    }

    /// Returns once the token or a permission is gone. An outage of the cluster is waited out.
    pub async fn lost(mut self) -> Status {
        loop {
            match self.check().await {
                Err(status) if matches!(status.code(), Code::Unauthenticated | Code::PermissionDenied) => {
                    return status;
                }
                _ => Self::pause().await,
            }
        }
    }
}
