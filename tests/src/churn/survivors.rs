//! Objects that trueup is given every occasion to delete, and must not: protected ones, orphaned ones, and one that a
//! Bundle with a lost revision declares.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use serde_json::{Value, json};
use trueup_core::bundle::{API_VERSION, KIND, PRUNE};
use trueup_core::kubernetes::object::{Document, items, text};
use trueup_core::model::revision;
use trueup_runtime::cluster::{Cluster, Request, Url};

use super::insist;
use crate::eventually;
use crate::space::reason;

const KEPT: &str = "kept";
/// A lost revision holds up all pruning in its namespace, and would hide any other mistake there.
const IN_DOUBT: &str = "in-doubt";
/// The ServiceAccount of each must have been granted.
pub const SURVIVOR_NAMESPACES: [&str; 2] = [KEPT, IN_DOUBT];

/// A tool, and the annotation by which it protects an object.
const MARKS: [(&str, &str, &str); 4] = [
    ("trueup", PRUNE, "false"),
    ("helm", "helm.sh/resource-policy", "keep"),
    ("argo", "argocd.argoproj.io/sync-options", "Prune=false"),
    ("flux", "kustomize.toolkit.fluxcd.io/prune", "disabled"),
];
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
enum Occasion {
    DropProtected,
    DeleteWithCascadeOrphan,
    DropWhatIsInDoubt,
}

/// Each round has Bundles and objects of its own, and those of earlier rounds stay.
pub struct Survivors {
    cluster: Cluster,
    round: usize,
    /// The uid of each object that must stay, by its name.
    uids: BTreeMap<String, String>,
}

impl Survivors {
    pub fn new(cluster: &Cluster) -> Self {
        Self { cluster: cluster.clone(), round: 0, uids: BTreeMap::new() }
    }

    pub fn count(&self) -> usize {
        self.uids.len()
    }

    /// Declares the objects of a new round, and waits until they exist.
    pub async fn prepare(&mut self) -> Result<()> {
        self.round += 1;
        let mut protected = vec![self.config_map("unmarked")];
        for fate in ["declared", "dropped", "stripped"] {
            protected.extend(self.marked(fate));
        }
        let orphans: Vec<Value> = (0..4).map(|number| self.config_map(&format!("orphan-{number}"))).collect();
        let shared = vec![self.config_map("shared")];
        for (namespace, bundle, objects) in
            [(KEPT, "protecting", &protected), (KEPT, "orphaning", &orphans), (IN_DOUBT, "dropping", &shared)]
        {
            self.put_bundle(namespace, bundle, json!({"resources": objects})).await?;
            eventually(async || {
                let status = self.current_status(namespace, bundle).await?;
                ensure!(reason(&status, "Synced") == "InSync", "{bundle} is not in sync: {status}");
                Ok(())
            })
            .await?;
        }
        for (name, object) in self.objects().await? {
            if name != self.name("unmarked") {
                self.uids.entry(name).or_insert(text(&object["metadata"]["uid"]).into());
            }
        }

        // The Secrets of this revision are never stored.
        let lost = revision::pack(&self.name("lost"), &[Document::new(&shared[0])], 0, Timestamp::now())?;
        self.put_bundle(IN_DOUBT, "lost", json!({"packed": revision::advance(None, lost.revision, &[])})).await?;
        eventually(async || self.current_status(IN_DOUBT, "lost").await).await?;
        Ok(())
    }

    /// Gives each occasion for a delete once, at some time during a burst.
    pub async fn provoke(&self, mut rng: StdRng) -> Result<()> {
        let mut occasions = [Occasion::DropProtected, Occasion::DeleteWithCascadeOrphan, Occasion::DropWhatIsInDoubt];
        occasions.shuffle(&mut rng);
        for occasion in occasions {
            tokio::time::sleep(LONGEST_PAUSE.mul_f64(rng.random())).await;
            match occasion {
                Occasion::DropProtected => self.drop_protected().await?,
                Occasion::DeleteWithCascadeOrphan => {
                    let url = Url::bundles(KEPT).join(&self.name("orphaning"));
                    insist(&self.cluster, Request::delete_alone(url, json!({}))).await?;
                }
                Occasion::DropWhatIsInDoubt => {
                    self.put_bundle(IN_DOUBT, "dropping", json!({"resources": [self.config_map("other")]})).await?;
                }
            }
        }
        Ok(())
    }

    /// Waits until trueup has acted on this round, and expects that every object of every round is still there.
    pub async fn verdict(&self) -> Result<()> {
        let has_acted = eventually(async || self.has_acted().await).await;
        let objects = self.objects().await?;
        let mut deleted = Vec::new();
        for (name, uid) in &self.uids {
            if objects.get(name).is_none_or(|object| object["metadata"]["uid"] != **uid) {
                deleted.push(name);
            }
        }
        ensure!(deleted.is_empty(), "the promise is broken: these had to stay, and were deleted: {deleted:?}");
        has_acted
    }

    async fn has_acted(&self) -> Result<()> {
        let orphaning = self.cluster.find(Url::bundles(KEPT).join(&self.name("orphaning"))).await?;
        ensure!(orphaning.is_none(), "the orphaning Bundle is still there: {orphaning:?}");
        let status = self.current_status(KEPT, "protecting").await?;
        ensure!(reason(&status, "Synced") == "InSync", "the protecting Bundle is not in sync: {status}");
        let objects = self.objects().await?;
        ensure!(!objects.contains_key(&self.name("unmarked")), "the object without a mark is not pruned");
        ensure!(objects.contains_key(&self.name("other")), "the dropping Bundle has not applied its new revision");
        Ok(())
    }

    /// Somebody removes the marks of some objects, just before they leave the declaration.
    async fn drop_protected(&self) -> Result<()> {
        for (tool, mark, _) in MARKS {
            let url = Url::new("v1", "configmaps", KEPT).join(&self.name(&format!("stripped-{tool}")));
            let strip = Request::merge_patch(url, &json!({"metadata": {"annotations": {mark: null}}}));
            insist(&self.cluster, strip.manager("meddler")).await?;
        }
        self.put_bundle(KEPT, "protecting", json!({"resources": self.marked("declared")})).await
    }

    fn name(&self, stem: &str) -> String {
        format!("{stem}-{}", self.round)
    }

    fn config_map(&self, stem: &str) -> Value {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": self.name(stem)}})
    }

    /// One object with each mark.
    fn marked(&self, fate: &str) -> Vec<Value> {
        let mut objects = Vec::new();
        for (tool, mark, value) in MARKS {
            let mut object = self.config_map(&format!("{fate}-{tool}"));
            object["metadata"]["annotations"] = json!({mark: value});
            objects.push(object);
        }
        objects
    }

    async fn put_bundle(&self, namespace: &str, stem: &str, spec: Value) -> Result<()> {
        let name = self.name(stem);
        let bundle = json!({"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": name}, "spec": spec});
        let apply = Request::apply(Url::bundles(namespace).join(&name), Document::new(&bundle));
        insist(&self.cluster, apply.manager("kubectl")).await
    }

    async fn current_status(&self, namespace: &str, stem: &str) -> Result<Value> {
        let mut bundle = self.cluster.json(Request::get(Url::bundles(namespace).join(&self.name(stem)))).await?;
        let is_current = bundle["status"]["observedGeneration"] == bundle["metadata"]["generation"];
        ensure!(is_current, "the status of {} is of an earlier generation", self.name(stem));
        Ok(bundle["status"].take())
    }

    /// The ConfigMaps of both namespaces, by name.
    async fn objects(&self) -> Result<BTreeMap<String, Value>> {
        let mut objects = BTreeMap::new();
        for namespace in SURVIVOR_NAMESPACES {
            let list = self.cluster.json(Request::get(Url::new("v1", "configmaps", namespace))).await?;
            for object in items(&list["items"]) {
                objects.insert(text(&object["metadata"]["name"]).into(), object.clone());
            }
        }
        Ok(objects)
    }
}
