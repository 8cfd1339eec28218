//! Answers for Bundles and their objects.

use std::sync::Arc;

use tonic::Status;
use trueup_core::events::BundleName;
use trueup_core::health::tree::State;
use trueup_core::protocol::query::{Answer, Filter, LARGEST_PAGE, Page, Query, Selection};
use trueup_proto::{Wire, subject};
use trueup_runtime::bus::Bus;

use crate::Gateway;
use crate::access::{Scope, User};
use crate::directory::Summary;

const LONGEST_FILTER: usize = 1024;
const MOST_DEPENDENCIES: usize = 50;

pub struct Detail {
    pub bundle: Arc<Summary>,
    pub page: Page,
    /// False where no differ answered, and the page comes from a status that does not list every object.
    pub complete: bool,
}

pub fn page_size(asked: usize) -> usize {
    if asked == 0 { 100 } else { asked.min(LARGEST_PAGE) }
}

/// Keeps the Bundles that pass a filter.
pub fn filter(bundles: &mut Vec<Arc<Summary>>, filter: &str) {
    let filter = Filter::new(filter);
    bundles.retain(|bundle| {
        let reasons = bundle.conditions.iter().map(|condition| condition.reason.as_str());
        filter.finds(&reasons.chain([bundle.name.namespace.as_str(), &bundle.name.name]).collect::<Vec<_>>())
    });
}

/// Asks the differ that has a partition.
pub async fn ask_differ(bus: &Bus, partition: usize, query: Query) -> Option<Answer> {
    Answer::decode(bus.request(&subject::query(partition), query.encode()).await.ok()?).ok()
}

impl Gateway {
    /// The Bundles that the user may list, by namespace and name.
    pub async fn bundles(&self, user: &User, namespace: String) -> Result<Vec<Arc<Summary>>, Status> {
        let scope = Scope { namespace, name: String::new() };
        let covered = |bundle: &&Arc<Summary>| scope.covers(&bundle.name.namespace, &bundle.name.name);
        let mut bundles: Vec<_> = self.directory.read(|all| all.values().filter(covered).cloned().collect())?;
        let namespaces = bundles.iter().map(|bundle| bundle.name.namespace.clone()).collect();
        let readable = self.access.readable(user, &scope, namespaces).await?;
        bundles.retain(|bundle| readable.contains(&bundle.name.namespace));
        Ok(bundles)
    }

    /// Each with its state, if it exists and the user may read it.
    pub async fn dependencies(&self, user: &User, bundle: &Summary) -> Vec<(BundleName, Option<State>)> {
        let mut dependencies = Vec::new();
        for name in bundle.details.depends_on.iter().take(MOST_DEPENDENCIES) {
            let scope = Scope { namespace: name.namespace.clone(), name: name.name.clone() };
            let may_read = self.access.check(user, &scope).await.is_ok();
            dependencies.push((name.clone(), self.directory.get(name).filter(|_| may_read).map(|other| other.state)));
        }
        dependencies
    }

    pub async fn bundle(&self, user: &User, scope: Scope, selection: Selection) -> Result<Detail, Status> {
        if scope.name.is_empty() || selection.filter.len() > LONGEST_FILTER {
            return Err(Status::invalid_argument(format!(
                "give a Bundle's name, and a filter of at most {LONGEST_FILTER} bytes"
            )));
        }
        self.access.check(user, &scope).await?;
        let name = BundleName { namespace: scope.namespace, name: scope.name };
        let bundle = self.directory.read(|all| all.get(&name).cloned())?;
        let bundle = bundle.ok_or_else(|| Status::not_found(format!("there is no Bundle {name}")))?;
        let id = bundle.id();
        let answer =
            async { ask_differ(self.bus.as_ref()?, id.partition(), Query::Objects(id, selection.clone())).await };
        Ok(match answer.await {
            Some(Answer::Objects(page)) => Detail { bundle, page, complete: true },
            _ => Detail {
                page: selection.of_status(&bundle.objects),
                complete: bundle.objects.len() >= bundle.counts.objects,
                bundle,
            },
        })
    }
}
