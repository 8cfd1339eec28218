//! Waits for a new declaration to take effect, and says what came of it.

use std::collections::{BTreeMap, HashSet};

use serde_json::json;
use tokio::time::Instant;
use trueup_client::{Bundle, Handle};
use trueup_core::bundle::{HealthReason, SyncReason};
use trueup_core::kubernetes::object::{Document, ObjectKey};
use trueup_core::model::declaration::{flatten, is_deletable};
use trueup_core::text::counted;

use super::revisions;
use crate::Ending;
use crate::arguments::Global;
use crate::output::{self, bad, dim, good, notable, plain, styled};
use crate::wait::{Until, Waited, Waiting, wait};

const MOST_LINES: usize = 20;

pub struct Release {
    pub before: Option<Bundle>,
    pub written: Bundle,
    /// What was declared before, if that could be read.
    pub earlier: Option<Vec<Document>>,
    pub objects: Vec<Document>,
}

/// The objects by which one declaration differs from the one before.
#[derive(Default, serde::Serialize)]
struct Difference {
    added: Vec<String>,
    changed: Vec<String>,
    removed: Vec<String>,
    /// No longer declared, and not deleted.
    kept: Vec<String>,
}

impl Release {
    pub async fn conclude(
        self,
        global: &Global,
        handle: &Handle,
        waiting: Waiting,
        started: Instant,
    ) -> anyhow::Result<Ending> {
        let is_new = self.before.as_ref().is_none_or(|before| before.revision() != self.written.revision());
        if is_new && let Err(error) = revisions::clean_up(handle, self.before.as_ref(), &self.written).await {
            output::note(format_args!("warning: the Secrets of old revisions were not cleaned up: {error:#}"));
        }
        let difference = if is_new { self.difference() } else { Difference::default() };
        let was_synced = self
            .before
            .as_ref()
            .is_some_and(|before| before.status.is(trueup_core::bundle::SYNCED, self.written.metadata.generation));
        let revision = self.written.revision().map_or(0, |current| current.revision);
        let Waited { bundle, failure } = match waiting.wait.goal() {
            Some(goal) => wait(handle, self.written, goal, waiting.timeout).await?,
            None => Waited { bundle: self.written, failure: None },
        };
        let changes =
            Some(bundle.status.changes.clone()).filter(|_| bundle.is_observed() && !was_synced).unwrap_or_default();
        changes.adopted_from.iter().filter_map(|tool| how_to_detach(tool)).for_each(output::note);

        if global.is_json() {
            let mut summary = bundle.summary();
            (summary["newRevision"], summary["declaration"], summary["changes"]) =
                (is_new.into(), json!(difference), json!(changes));
            summary["failure"] = json!(failure);
            output::json(&summary);
            return Ok(Ending::fine_if(failure.is_none()));
        }
        let subject = format!("{handle} revision {revision}{}", if is_new { "" } else { " (unchanged)" });
        if let Some(failure) = failure {
            print_problems(&bundle, waiting.wait, &failure);
            output::note(format_args!("error: {subject} did not get there: {failure}"));
            return Ok(Ending::NotFine);
        }
        difference.print();
        let state = match waiting.wait {
            Until::None => {
                plain(format_args!("{subject} is declared, with {}.", counted(self.objects.len(), "object"))).print();
                return Ok(Ending::Fine);
            }
            Until::Synced => "InSync",
            Until::Ready => "Ready",
        };
        let adopted = if changes.adopted > 0 { format!("{} adopted, ", changes.adopted) } else { String::new() };
        let counts =
            format!("{} created, {adopted}{} changed, {} pruned", changes.created, changes.changed, changes.pruned);
        let (objects, seconds) = (counted(bundle.status.counts.objects, "object"), started.elapsed().as_secs_f32());
        plain(format_args!("{subject} is "))
            .styled(good(), state)
            .plain(format_args!(" with {objects}: {counts} ({seconds:.1} s)."))
            .print();
        Ok(Ending::Fine)
    }

    fn difference(&self) -> Difference {
        let Some(earlier) = &self.earlier else { return Difference::default() };
        let (old, new) = (self.unmatched(earlier, &self.objects), self.unmatched(&self.objects, earlier));
        let mut difference = Difference::default();
        for (key, (name, _)) in &new {
            if old.contains_key(key) { &mut difference.changed } else { &mut difference.added }.push(name.clone());
        }
        for (_, (name, deletable)) in old.into_iter().filter(|(key, _)| !new.contains_key(key)) {
            if deletable && self.written.spec.options.prune { &mut difference.removed } else { &mut difference.kept }
                .push(name);
        }
        difference
    }

    /// The objects that are not in `others` just as they are, each with its name as written and whether it may be deleted.
    fn unmatched(&self, documents: &[Document], others: &[Document]) -> BTreeMap<ObjectKey, (String, bool)> {
        let others: HashSet<_> = others.iter().map(|other| &other.0[..]).collect();
        let unmatched = documents.iter().filter(|document| !others.contains(&document.0[..]));
        let entry = |object| {
            let mut key = ObjectKey::of(&object);
            let facts = (key.to_string(), is_deletable(&key, &object));
            if key.namespace.is_empty() {
                key.namespace.clone_from(&self.written.metadata.namespace);
            }
            (key, facts)
        };
        unmatched.filter_map(|document| document.parse().ok()).flat_map(flatten).map(entry).collect()
    }
}

impl Difference {
    fn print(&self) {
        let sorts = [
            (good(), '+', &self.added, ""),
            (notable(), '~', &self.changed, ""),
            (bad(), '-', &self.removed, ""),
            (dim(), '=', &self.kept, " is no longer declared, and is not deleted"),
        ];
        if sorts.iter().any(|(_, _, names, _)| !names.is_empty()) {
            plain("In the declaration:").print();
        }
        for (style, sign, names, remark) in sorts {
            names
                .iter()
                .take(MOST_LINES)
                .for_each(|name| styled(style.clone(), format_args!("{sign} {name}{remark}")).print());
            if names.len() > MOST_LINES {
                styled(dim(), format_args!("{sign} and {} more", names.len() - MOST_LINES)).print();
            }
        }
    }
}

/// Lists the objects that are in the way, besides the one that `failure` names.
fn print_problems(bundle: &Bundle, until: Until, failure: &str) {
    let objects = bundle
        .status
        .objects
        .iter()
        .filter(|object| bundle.is_observed() && !failure.contains(&object.object.to_string()));
    let problem = |object: &trueup_core::bundle::ObjectStatus| match (object.sync, object.health) {
        (SyncReason::InSync, Some(health)) if until == Until::Ready && health != HealthReason::Healthy => {
            Some(health.to_string())
        }
        (SyncReason::InSync, _) => None,
        (sync, _) => Some(sync.to_string()),
    };
    for (object, reason) in objects.filter_map(|object| Some((object, problem(object)?))).take(MOST_LINES) {
        output::note(format_args!("{reason}: {}: {}", object.object, object.message));
    }
}

fn how_to_detach(tool: &str) -> Option<&'static str> {
    Some(match tool {
        "Helm" => {
            "Objects were adopted from Helm. Do not run `helm uninstall`, which deletes them. To make Helm forget the release: \
             kubectl delete secret -n NAMESPACE -l owner=helm,name=RELEASE"
        }
        "Argo CD" => {
            "Objects were adopted from Argo CD. To detach it without deleting them: argocd app delete APP --cascade=false, \
             or remove the Application's finalizers before you delete it."
        }
        "Flux" => {
            "Objects were adopted from Flux. To detach it without deleting them, suspend first: flux suspend kustomization NAME \
             (or helmrelease NAME), and only then delete that resource."
        }
        _ => return None,
    })
}
