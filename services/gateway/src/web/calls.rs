//! The page's calls about one Bundle.

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::{Value, json};
use trueup_client::actions::Action;
use trueup_core::bundle::ObjectRef;
use trueup_core::protocol::query::{Selection, Start};

use super::HttpError;
use crate::Gateway;
use crate::access::Scope;
use crate::auth::Caller;
use crate::bundles::{Detail, page_size};

type Shared = State<Arc<Gateway>>;
type Reply = Result<Json<Value>, HttpError>;

pub async fn session(State(gateway): Shared, Extension(caller): Extension<Caller>) -> Json<Value> {
    Json(hello(&gateway, &caller))
}

pub fn hello(gateway: &Gateway, caller: &Caller) -> Value {
    json!({
        "user": caller.user.name(),
        "version": env!("CARGO_PKG_VERSION"),
        "traceUrl": gateway.trace_url,
        "hearsServices": gateway.bus.is_some(),
    })
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Paging {
    filter: String,
    offset: usize,
    limit: usize,
}

pub async fn detail(
    State(gateway): Shared,
    Extension(caller): Extension<Caller>,
    Path(scope): Path<Scope>,
    Query(Paging { filter, offset, limit }): Query<Paging>,
) -> Reply {
    let selection = Selection { filter, start: Start::Rank(offset), limit: page_size(limit) };
    let Detail { bundle, page, complete } = gateway.bundle(&caller.user, scope, selection).await?;
    let dependencies = gateway.dependencies(&caller.user, &bundle).await;
    let dependencies: Vec<_> =
        dependencies.iter().map(|(name, state)| json!({"bundle": name, "state": state})).collect();
    Ok(Json(json!({
        "bundle": bundle,
        "details": bundle.details,
        "dependencies": dependencies,
        "total": page.total,
        "complete": complete,
        "objects": page.objects,
    })))
}

pub async fn object(
    State(gateway): Shared,
    Extension(caller): Extension<Caller>,
    Path(scope): Path<Scope>,
    Query(object): Query<ObjectRef>,
) -> Reply {
    let (inspected, status) = gateway.delegate(&caller, scope)?.object(object).await?;
    let mut reply = json!(inspected);
    reply["status"] = json!(status);
    Ok(Json(reply))
}

#[derive(Deserialize)]
pub struct Container {
    namespace: String,
    pod: String,
    container: String,
}

pub async fn log(
    State(gateway): Shared,
    Extension(caller): Extension<Caller>,
    Path(scope): Path<Scope>,
    Query(of): Query<Container>,
) -> Reply {
    let pod = ObjectRef { group: String::new(), kind: "Pod".into(), namespace: of.namespace, name: of.pod };
    Ok(Json(json!(gateway.delegate(&caller, scope)?.log(pod, of.container).await?)))
}

pub async fn revisions(
    State(gateway): Shared,
    Extension(caller): Extension<Caller>,
    Path(scope): Path<Scope>,
) -> Reply {
    Ok(Json(json!(gateway.delegate(&caller, scope)?.revisions().await?)))
}

#[derive(Deserialize)]
pub struct Between {
    from: Option<u64>,
    to: Option<u64>,
}

pub async fn changes(
    State(gateway): Shared,
    Extension(caller): Extension<Caller>,
    Path(scope): Path<Scope>,
    Query(between): Query<Between>,
) -> Reply {
    Ok(Json(json!(gateway.delegate(&caller, scope)?.changes(between.from.zip(between.to)).await?)))
}

#[derive(Deserialize)]
pub struct Order {
    action: Action,
    basis: Option<String>,
}

pub async fn plan(
    State(gateway): Shared,
    Extension(caller): Extension<Caller>,
    Path(scope): Path<Scope>,
    Json(order): Json<Order>,
) -> Reply {
    Ok(Json(json!(gateway.delegate(&caller, scope)?.plan(order.action).await?)))
}

pub async fn take(
    State(gateway): Shared,
    Extension(caller): Extension<Caller>,
    Path(scope): Path<Scope>,
    Json(order): Json<Order>,
) -> Reply {
    Ok(Json(json!({"done": gateway.delegate(&caller, scope)?.take(order.action, order.basis).await?})))
}
