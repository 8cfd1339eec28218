//! The gRPC API. Health and reflection are open to all, since they tell nothing of the cluster.

mod incident;
mod messages;

use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use serde_json::json;
use tonic::server::NamedService;
use tonic::{Request, Response, Status};
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use trueup_core::bundle::ObjectRef;
use trueup_core::events::{BundleName, Record};
use trueup_core::kubernetes::object::ObjectKey;
use trueup_core::protocol::query::{Selection, Start};
use trueup_runtime::Readiness;

use self::messages::count;
use crate::access::Scope;
use crate::auth::{Auth, Caller, authenticate};
use crate::bundles::{self, Detail, page_size};
use crate::events::Follower;
use crate::rights::Rights;
use crate::v1::gateway_service_server::{GatewayService, GatewayServiceServer, SERVICE_NAME};
use crate::v1::*;
use crate::{Gateway, documents};

const LARGEST_REQUEST: usize = 4 << 20;

pub fn routes(gateway: &Arc<Gateway>) -> anyhow::Result<(Router, HealthReporter)> {
    fn path<S: NamedService>(_: &S) -> String {
        format!("/{}/{{method}}", S::NAME)
    }
    let api = GatewayServiceServer::new(Api(gateway.clone())).max_decoding_message_size(LARGEST_REQUEST);
    let (reporter, health) = tonic_health::server::health_reporter();
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(include_bytes!(concat!(env!("OUT_DIR"), "/gateway.bin")))
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let older_reflection = reflection().build_v1alpha()?;
    let reflection = reflection().build_v1()?;
    let routes = Router::new()
        .route_service(&path(&api), api)
        .route_layer(from_fn_with_state(Auth::new(gateway), authenticate))
        .route_service(&path(&health), health)
        .route_service(&path(&reflection), reflection)
        .route_service(&path(&older_reflection), older_reflection);
    Ok((routes, reporter))
}

pub async fn report_health(reporter: HealthReporter, readiness: &Readiness) {
    loop {
        let is_ready = readiness.is_ready();
        for service in ["", SERVICE_NAME] {
            reporter
                .set_service_status(service, if is_ready { ServingStatus::Serving } else { ServingStatus::NotServing })
                .await;
        }
        readiness.changed_from(is_ready).await;
    }
}

struct Api(Arc<Gateway>);

type Reply<T> = Result<Response<T>, Status>;

fn caller_and_message<T>(request: Request<T>) -> Result<(Caller, T), Status> {
    let (_, mut extensions, message) = request.into_parts();
    Ok((extensions.remove().ok_or_else(|| Status::unauthenticated("the caller is not known"))?, message))
}

/// A page token is JSON, which callers are not to rely on.
fn read_token<T: serde::de::DeserializeOwned + Default>(token: &str) -> Result<T, Status> {
    let invalid = |_| Status::invalid_argument("the page token is not from this kind of call; start again without one");
    if token.is_empty() { Ok(T::default()) } else { serde_json::from_str(token).map_err(invalid) }
}

impl Api {
    async fn work<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T, String> + Send + 'static) -> Reply<T> {
        let permit = self.0.workers.clone().acquire_owned().await;
        // The permit is held until the work ends, and the work goes on even if the caller has left.
        let done = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            work()
        })
        .await;
        done.map_err(|_| Status::internal("the work has failed"))?.map(Response::new).map_err(Status::invalid_argument)
    }
}

#[tonic::async_trait]
impl GatewayService for Api {
    async fn list_bundles(&self, request: Request<ListBundlesRequest>) -> Reply<ListBundlesResponse> {
        let (caller, request) = caller_and_message(request)?;
        let (namespace, name) = read_token(&request.page_token)?;
        let mut found = self.0.bundles(&caller.user, request.namespace).await?;
        bundles::filter(&mut found, &request.filter);
        found.retain(|bundle| request.state.is_empty() || incident::word(bundle.state) == request.state);
        found.retain(|bundle| request.repository.is_empty() || bundle.repository() == request.repository);
        let last = BundleName { namespace, name };
        let rest = &found[found.partition_point(|bundle| bundle.name <= last)..];
        let page = &rest[..rest.len().min(page_size(request.page_size as usize))];
        let last = if page.len() < rest.len() { page.last() } else { None };
        Ok(Response::new(ListBundlesResponse {
            bundles: page.iter().map(|bundle| messages::bundle(bundle)).collect(),
            next_page_token: last
                .map(|last| json!([last.name.namespace, last.name.name]).to_string())
                .unwrap_or_default(),
            total_size: count(found.len()),
        }))
    }

    async fn get_bundle(&self, request: Request<GetBundleRequest>) -> Reply<GetBundleResponse> {
        let (caller, GetBundleRequest { namespace, name, filter, page_size: size, page_token, problems_first }) =
            caller_and_message(request)?;
        let (skipped, [group, kind, last_namespace, last_name]): (usize, [String; 4]) = read_token(&page_token)?;
        let start = if problems_first {
            Start::Rank(skipped)
        } else {
            Start::After(ObjectKey { group, kind, namespace: last_namespace, name: last_name })
        };
        let selection = Selection { filter, start, limit: page_size(size as usize) };
        let limit = selection.limit;
        let Detail { bundle, page, complete } =
            self.0.bundle(&caller.user, Scope { namespace, name }, selection).await?;
        if !complete {
            return Err(Status::unavailable(
                "no differ has answered, and the status lists only some objects; try again",
            ));
        }
        // Objects may come and go between pages, so a count tells where the end is only where problems come first.
        let seen = skipped.saturating_add(page.objects.len());
        let has_more = page.objects.len() == limit && (seen < page.total || (!problems_first && skipped > 0));
        let last = if has_more { page.objects.last().map(|last| &last.object) } else { None };
        Ok(Response::new(GetBundleResponse {
            bundle: Some(messages::bundle(&bundle)),
            next_page_token: last
                .map(|last| json!([seen, [last.group, last.kind, last.namespace, last.name]]).to_string())
                .unwrap_or_default(),
            total_size: count(page.total),
            objects: page.objects.into_iter().map(Into::into).collect(),
        }))
    }

    type StreamEventsStream = BoxStream<'static, Result<StreamEventsResponse, Status>>;

    async fn stream_events(&self, request: Request<StreamEventsRequest>) -> Reply<Self::StreamEventsStream> {
        let (caller, StreamEventsRequest { namespace, name, since, history_limit, follow }) =
            caller_and_message(request)?;
        let since = since.map_or(Some(Timestamp::MIN), messages::read_time);
        let since = since.ok_or_else(|| Status::invalid_argument("`since` is not a valid time"))?;
        let limit = history_limit.map_or(usize::MAX, |limit| limit as usize);
        let scope = Scope { namespace, name };
        let rights = Rights::new(self.0.clone(), caller.clone(), scope.clone());
        let (follower, history) = Follower::start(self.0.clone(), caller, scope, since, limit).await?;
        let live = stream::try_unfold(follower, async |mut follower| {
            Ok::<_, Status>(Some((follower.next().await?, follower)))
        });
        let live = stream::select(live, stream::once(rights.lost()).map(Err)).take(if follow { usize::MAX } else { 0 });
        let message =
            |record: Arc<Record>| Ok(StreamEventsResponse { event: Some(Arc::unwrap_or_clone(record).into()) });
        let batches = stream::iter([Ok(history)]).chain(live).map_ok(move |batch| stream::iter(batch).map(message));
        Ok(Response::new(batches.try_flatten().boxed()))
    }

    async fn diff(&self, request: Request<DiffRequest>) -> Reply<DiffResponse> {
        let (_caller, request) = caller_and_message(request)?;
        self.work(|| documents::diff(request)).await
    }

    async fn check_crd(&self, request: Request<CheckCrdRequest>) -> Reply<CheckCrdResponse> {
        let (_caller, request) = caller_and_message(request)?;
        self.work(|| documents::check_crd(request)).await
    }

    async fn get_tree(&self, request: Request<GetTreeRequest>) -> Reply<GetTreeResponse> {
        let (caller, GetTreeRequest { namespace, name }) = caller_and_message(request)?;
        let (tree, unseen) = self.0.delegate(&caller, Scope { namespace, name })?.tree().await?;
        let branches = tree.branches.into_iter().map(Into::into).collect();
        Ok(Response::new(GetTreeResponse { branches, other_objects: count(tree.others), unseen }))
    }

    async fn get_object(&self, request: Request<GetObjectRequest>) -> Reply<GetObjectResponse> {
        let (caller, GetObjectRequest { namespace, name, object }) = caller_and_message(request)?;
        let (inspected, status) =
            self.0.delegate(&caller, Scope { namespace, name })?.object(incident::object_ref(object)?).await?;
        Ok(Response::new(incident::object(inspected, status)))
    }

    async fn get_log(&self, request: Request<GetLogRequest>) -> Reply<GetLogResponse> {
        let (caller, GetLogRequest { namespace, name, pod, container }) = caller_and_message(request)?;
        let pod = ObjectRef { kind: "Pod".into(), ..incident::object_ref(pod)? };
        let log = self.0.delegate(&caller, Scope { namespace, name })?.log(pod, container).await?;
        Ok(Response::new(GetLogResponse { lines: log.lines }))
    }

    async fn list_revisions(&self, request: Request<ListRevisionsRequest>) -> Reply<ListRevisionsResponse> {
        let (caller, ListRevisionsRequest { namespace, name }) = caller_and_message(request)?;
        let entries = self.0.delegate(&caller, Scope { namespace, name })?.revisions().await?;
        Ok(Response::new(ListRevisionsResponse { revisions: entries.into_iter().map(Into::into).collect() }))
    }

    async fn get_changes(&self, request: Request<GetChangesRequest>) -> Reply<GetChangesResponse> {
        let (caller, GetChangesRequest { namespace, name, from_revision, to_revision }) = caller_and_message(request)?;
        if from_revision.is_some() != to_revision.is_some() {
            return Err(Status::invalid_argument("give both revisions, or neither"));
        }
        let changes =
            self.0.delegate(&caller, Scope { namespace, name })?.changes(from_revision.zip(to_revision)).await?;
        Ok(Response::new(GetChangesResponse { changes: Some(changes.into()) }))
    }

    async fn plan_action(&self, request: Request<PlanActionRequest>) -> Reply<PlanActionResponse> {
        let (caller, PlanActionRequest { namespace, name, action }) = caller_and_message(request)?;
        let plan = self.0.delegate(&caller, Scope { namespace, name })?.plan(incident::action(action)?).await?;
        Ok(Response::new(PlanActionResponse {
            summary: plan.summary,
            changes: plan.changes.map(Into::into),
            basis: plan.basis,
        }))
    }

    async fn take_action(&self, request: Request<TakeActionRequest>) -> Reply<TakeActionResponse> {
        let (caller, TakeActionRequest { namespace, name, action, basis }) = caller_and_message(request)?;
        let done = self.0.delegate(&caller, Scope { namespace, name })?.take(incident::action(action)?, basis).await?;
        Ok(Response::new(TakeActionResponse { done }))
    }
}
