//! The page's list of Bundles: its search, filters and counts.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{Query, State};
use axum::{Extension, Json};
use serde_json::{Value, json};
use trueup_core::health::tree;
use trueup_core::protocol::query::Filter;

use super::HttpError;
use crate::Gateway;
use crate::access::missing_right;
use crate::auth::Caller;
use crate::bundles::page_size;
use crate::directory::Summary;

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub struct Search {
    filter: String,
    namespace: String,
    /// A repository, or `-` for none.
    source: String,
    state: String,
    offset: usize,
    limit: usize,
}

fn name_of(state: tree::State) -> String {
    format!("{state:?}").to_lowercase()
}

/// Lower is better. A reason counts only if it is of something wrong, or `health` would find every healthy Bundle.
fn rank(bundle: &Summary, text: &str, filter: &Filter) -> Option<u8> {
    let names = [bundle.name.name.as_str(), &bundle.name.namespace];
    if bundle.name.name.eq_ignore_ascii_case(text) || bundle.name.to_string().eq_ignore_ascii_case(text) {
        return Some(0);
    }
    let wrong = bundle.conditions.iter().filter(|it| it.status != "True").map(|it| it.reason.as_str());
    let is_state = text.trim_end_matches('s').eq_ignore_ascii_case(&name_of(bundle.state));
    match () {
        () if filter.finds(&names[..1]) => Some(1),
        () if filter.finds(&names) => Some(2),
        () => (is_state || filter.finds(&wrong.chain(names).collect::<Vec<_>>())).then_some(3),
    }
}

pub async fn list(
    State(gateway): State<Arc<Gateway>>,
    Extension(caller): Extension<Caller>,
    Query(search): Query<Search>,
) -> Result<Json<Value>, HttpError> {
    let all = gateway.bundles(&caller.user, String::new()).await?;
    let lacks_right = all.is_empty() && !gateway.access.may_read_all(&caller.user).await?;
    let count = |key: fn(&Summary) -> &str| {
        let mut counts = BTreeMap::<&str, usize>::new();
        all.iter().for_each(|bundle| *counts.entry(key(bundle)).or_default() += 1);
        counts
    };
    let namespaces = count(|bundle| &bundle.name.namespace);
    let sources = count(Summary::repository);

    let text = search.filter.trim();
    let filter = Filter::new(&search.filter);
    let is = |wanted: &str, value: &str| wanted.is_empty() || wanted == value;
    let chosen =
        all.iter().filter(|it| is(&search.namespace, &it.name.namespace) && is(&search.source, it.repository()));
    let mut found: Vec<_> =
        chosen.filter_map(|bundle| Some((rank(bundle, text, &filter)?, bundle.state, bundle))).collect();
    let states = [tree::State::Problem, tree::State::Progressing, tree::State::Ready];
    let counts: Value =
        states.into_iter().map(|it| (name_of(it), found.iter().filter(|found| found.1 == it).count())).collect();
    found.retain(|(_, state, _)| is(&search.state, &name_of(*state)));
    found.sort_by_key(|(rank, state, _)| (*rank, *state));
    let page: Vec<_> =
        found.iter().skip(search.offset).take(page_size(search.limit)).map(|(.., bundle)| bundle).collect();
    Ok(Json(json!({
        "total": found.len(),
        "counts": counts,
        "namespaces": namespaces,
        "sources": sources,
        "bundles": page,
        "missingRight": lacks_right.then(|| missing_right(&caller.user, "list", &[]).message().to_owned()),
    })))
}
