//! The reads and actions that go to the API server with the caller's own token. The gateway adds no right to those.

use std::time::Duration;

use tonic::Status;
use trueup_client::actions::{Action, Plan};
use trueup_client::history::{self, Changes, Entry};
use trueup_client::inspect::{self, Inspected, Relatives};
use trueup_client::logs::{self, Log};
use trueup_client::{Handle, cluster_error};
use trueup_core::bundle::{ObjectRef, ObjectStatus};
use trueup_core::health::tree::Tree;
use trueup_core::kubernetes::object::Gvk;
use trueup_core::model::declaration::check_identity;
use trueup_core::protocol::query::{LARGEST_PAGE, Selection, Start};

use crate::Gateway;
use crate::access::Scope;
use crate::auth::Caller;
use crate::bundles::Detail;
use crate::turns::Turn;

const LONGEST_CALL: Duration = Duration::from_secs(60);

/// One caller's access to one Bundle.
pub struct Delegate<'a> {
    gateway: &'a Gateway,
    caller: &'a Caller,
    scope: Scope,
    pub handle: Handle,
}

/// The API server's own words name the user, the verb, the resource and the namespace.
fn status_of(error: &anyhow::Error) -> Status {
    let message = trueup_core::text::line(&format!("{error:#}"), 2000);
    match cluster_error(error).map(|cause| (cause.code(), cause)) {
        Some((Some(403), cause)) => {
            Status::permission_denied(format!("{cause}; ask for a role with that RBAC permission"))
        }
        Some((Some(404), _)) => Status::not_found(message),
        // A caller's token has just been accepted, so a 401 is about the kubeconfig of `trueup open`.
        Some((None | Some(401 | 429 | 500..), _)) => Status::unavailable(message),
        _ if message.starts_with("there is no") => Status::not_found(message),
        _ => Status::failed_precondition(message),
    }
}

fn check_object(object: &ObjectRef) -> Result<(), Status> {
    let api_version = Gvk { group: object.group.clone(), kind: String::new(), version: "v1".into() }.api_version();
    let metadata = serde_json::json!({"name": object.name, "namespace": object.namespace});
    let named = serde_json::json!({"apiVersion": api_version, "kind": object.kind, "metadata": metadata});
    check_identity(&named).map_err(|why| Status::invalid_argument(format!("the object {why}")))
}

impl Gateway {
    pub fn delegate<'a>(&'a self, caller: &'a Caller, scope: Scope) -> Result<Delegate<'a>, Status> {
        let names = Handle::check_name(&scope.namespace).and(Handle::check_name(&scope.name));
        names.map_err(|_| Status::invalid_argument("give a Bundle's namespace and name"))?;
        let namespace = scope.namespace.clone();
        let name = scope.name.clone();
        Ok(Delegate {
            gateway: self,
            caller,
            scope,
            handle: Handle { cluster: self.access.cluster_of(&caller.token)?, namespace, name },
        })
    }
}

impl Delegate<'_> {
    /// Waits for its turn among the reads, of which no user can take all.
    async fn work<T: Send + 'static>(
        &self,
        work: impl AsyncFnOnce(Handle) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, Status> {
        self.work_with(self.gateway.turns.to_read(self.caller.user.name()).await, work).await
    }

    /// It has a thread, as it may parse a large revision. So an action is also finished if the caller leaves.
    async fn work_with<T: Send + 'static>(
        &self,
        turn: Turn,
        work: impl AsyncFnOnce(Handle) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, Status> {
        let handle = self.handle.clone();
        let runtime = tokio::runtime::Handle::current();
        let done = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            runtime.block_on(async { tokio::time::timeout(LONGEST_CALL, work(handle)).await })
        });
        match done.await.map_err(|_| Status::internal("the work has failed"))? {
            Ok(result) => result.map_err(|error| status_of(&error)),
            Err(_) => Err(Status::unavailable("the cluster has not answered in time")),
        }
    }

    async fn detail(&self, filter: String) -> Result<Detail, Status> {
        let selection = Selection { filter, start: Start::Rank(0), limit: LARGEST_PAGE };
        self.gateway.bundle(&self.caller.user, self.scope.clone(), selection).await
    }

    /// The first objects, with problems first, and how many there are.
    pub async fn objects(&self) -> Result<(Vec<ObjectStatus>, usize), Status> {
        let detail = self.detail(String::new()).await?;
        Ok((detail.page.objects, detail.bundle.counts.objects))
    }

    pub async fn tree(&self) -> Result<(Tree, Vec<String>), Status> {
        self.work(async |handle| handle.get().await).await?;
        let (objects, total) = self.objects().await?;
        Ok(Relatives::new(self.handle.cluster.clone()).tree(&objects, total).await)
    }

    /// With what the services say of it, if the Bundle has it.
    pub async fn object(&self, object: ObjectRef) -> Result<(Inspected, Option<ObjectStatus>), Status> {
        check_object(&object)?;
        let Detail { page, complete, .. } =
            self.detail(format!("{} {} {}", object.name, object.kind, object.namespace)).await?;
        let status = page.objects.into_iter().find(|status| status.object == object);
        self.work(async move |handle| {
            Ok((inspect::inspect(&handle, &object, status.as_ref(), complete).await?, status))
        })
        .await
    }

    pub async fn log(&self, pod: ObjectRef, container: String) -> Result<Log, Status> {
        check_object(&pod)?;
        self.work(async move |handle| logs::of_container(&handle.cluster, &pod.namespace, &pod.name, &container).await)
            .await
    }

    pub async fn revisions(&self) -> Result<Vec<Entry>, Status> {
        self.work(async |handle| history::entries(&handle.get().await?)).await
    }

    /// From one revision to another, or with none from the cluster to what is declared.
    pub async fn changes(&self, revisions: Option<(u64, u64)>) -> Result<Changes, Status> {
        self.work(async move |handle| match (handle.get().await?, revisions) {
            (bundle, Some((from, to))) => history::between(&handle, &bundle, from, to).await,
            (bundle, None) => history::to_cluster(&handle, &bundle, None).await,
        })
        .await
    }

    pub async fn plan(&self, action: Action) -> Result<Plan, Status> {
        self.work(async move |handle| action.plan(&handle).await).await
    }

    pub async fn take(&self, action: Action, basis: Option<String>) -> Result<String, Status> {
        if let Action::Hold { object, .. } | Action::EndHold { object } = &action {
            check_object(object)?;
        }
        self.work_with(self.gateway.turns.to_act().await, async move |handle| {
            action.take(&handle, basis.as_deref()).await
        })
        .await
    }
}
