//! Reads what a chart is shown of the cluster.

use anyhow::{Context, bail};
use futures::{StreamExt, stream};
use serde_json::value::RawValue;
use trueup_core::bundle::{Dependency, READY, SourceReason};
use trueup_core::kubernetes::kinds::{CRD_GROUP, CRD_KIND};
use trueup_core::kubernetes::object::{Gvk, items};
use trueup_core::model::tracking::Tracking;
use trueup_core::source::Problem;
use trueup_core::source::chart::cluster::{Answer, ClusterView, Lookup, MOST_LOOKUPS, MOST_VIEW_BYTES};
use trueup_core::source::renderer_api::Recipe;
use trueup_runtime::cluster::{Cluster, Item, Request, Url};

use crate::Bundle;

const AT_ONCE: usize = 8;

pub struct Observer {
    cluster: Cluster,
    /// The namespace and the name of the ServiceAccount as which it reads.
    account: Option<(String, String)>,
    bundle_uid: Option<String>,
    reader: Reader,
    has_applied: bool,
    /// The Bundles that must be Ready before a release is first rendered.
    awaited: Vec<Dependency>,
}

#[derive(PartialEq)]
enum Reader {
    Service,
    /// A user makes do with their own permissions, or with no cluster at all.
    User,
}

impl Observer {
    pub fn for_bundle(cluster: &Cluster, bundle: &Bundle) -> Self {
        let options = &bundle.spec.options;
        let awaited = if options.writes() { options.depends_on.clone() } else { Vec::new() };
        Self { reader: Reader::Service, awaited, ..Self::for_user(cluster, Some(bundle)) }
    }

    pub fn for_user(cluster: &Cluster, bundle: Option<&Bundle>) -> Self {
        Self {
            cluster: cluster.clone(),
            account: bundle.map(|it| (it.metadata.namespace.clone(), it.spec.options.service_account_name.clone())),
            bundle_uid: bundle.map(|bundle| bundle.metadata.uid.clone()),
            reader: Reader::User,
            has_applied: bundle.and_then(|it| it.status.rollouts()).is_some_and(|it| it.in_force.is_some()),
            awaited: Vec::new(),
        }
    }

    fn get(&self, url: Url) -> Request {
        match &self.account {
            Some((namespace, name)) => Request::get(url).as_account(namespace, name),
            None => Request::get(url),
        }
    }

    /// Says whether there is a cluster to look at.
    pub(super) async fn reach(&mut self) -> bool {
        if self.reader == Reader::Service {
            return true;
        }
        match self.cluster.send(self.get(Url::root("version"))).await {
            Err(error) if error.code().is_none() => return false,
            Err(_) => self.account = None,
            Ok(_) => {}
        }
        true
    }

    /// The inner error is the source's; the outer one may pass.
    pub(super) async fn view(
        &self,
        recipe: &Recipe,
        lookups: Vec<Lookup>,
    ) -> anyhow::Result<Result<ClusterView, Problem>> {
        let read = async |request| -> anyhow::Result<Box<RawValue>> {
            let reply = self.cluster.send(request).await.context("cannot read the cluster's version and kinds")?;
            Ok(serde_json::from_slice(&reply)?)
        };
        let (version, core, groups, is_upgrade, answers) = futures::try_join!(
            read(self.get(Url::root("version"))),
            read(self.get(Url::root("api")).aggregated()),
            read(self.get(Url::groups()).aggregated()),
            self.is_upgrade(recipe),
            self.answers(lookups, MOST_VIEW_BYTES),
        )?;
        if !is_upgrade && let Some(problem) = self.unready_dependency(&recipe.namespace).await? {
            return Ok(Err(problem));
        }
        let answers = answers.map(|answers| answers.into_iter().collect());
        Ok(answers.map(|answers| ClusterView { version, discovery: [core, groups], is_upgrade, answers }))
    }

    pub(super) async fn extend(
        &self,
        view: &mut ClusterView,
        lookups: Vec<Lookup>,
    ) -> anyhow::Result<Result<(), Problem>> {
        if view.answers.len() + lookups.len() > MOST_LOOKUPS {
            return Ok(Err(Problem::render_failed(format!("the chart has or looks up over {MOST_LOOKUPS} objects"))));
        }
        let room = MOST_VIEW_BYTES.saturating_sub(view.answers.values().map(Answer::size).sum());
        Ok(self.answers(lookups, room).await?.map(|answers| view.answers.extend(answers)))
    }

    async fn answers(
        &self,
        lookups: Vec<Lookup>,
        mut room: usize,
    ) -> anyhow::Result<Result<Vec<(Lookup, Answer)>, Problem>> {
        let most_bytes = room;
        let read = |lookup: Lookup| async move {
            let url = Url::new(&lookup.api_version, &lookup.plural, &lookup.namespace);
            let url = if lookup.name.is_empty() { url } else { url.join(&lookup.name) };
            (lookup, self.cluster.read_within(self.get(url), most_bytes).await)
        };
        let mut replies = stream::iter(lookups).map(read).buffered(AT_ONCE);
        let mut answers = Vec::new();
        while let Some((lookup, reply)) = replies.next().await {
            let answer = match reply {
                Ok(Some(object)) if object.len() <= room => Answer::Found(serde_json::from_slice(&object)?),
                Ok(_) => {
                    let why = format!("what the chart looks up has over {} MiB, with {lookup}", MOST_VIEW_BYTES >> 20);
                    return Ok(Err(Problem::render_failed(why)));
                }
                Err(error) if error.code() == Some(404) => Answer::Absent,
                Err(error) if matches!(error.code(), Some(400 | 403 | 405)) => Answer::Forbidden(error.to_string()),
                // To say that it is absent would have a new password made.
                Err(error) => bail!("cannot look up {lookup} for the chart: {error}"),
            };
            room -= answer.size();
            answers.push((lookup, answer));
        }
        Ok(Ok(answers))
    }

    /// Those that another Bundle tracks.
    pub(super) async fn foreign_crds(&self, names: &[String]) -> anyhow::Result<Vec<String>> {
        let Some(own) = &self.bundle_uid else { return Ok(Vec::new()) };
        let read = |name: String| async move {
            let reply = self.cluster.send(self.get(Url::crds().join(&name)).metadata_only()).await;
            (name, reply)
        };
        let mut replies = stream::iter(names.to_vec()).map(read).buffered(AT_ONCE);
        let mut foreign = Vec::new();
        while let Some((name, reply)) = replies.next().await {
            let crd = match reply {
                Err(error) if matches!(error.code(), Some(403 | 404)) => continue,
                reply => Item::new(reply.with_context(|| format!("cannot read the CRD {name}"))?)?,
            };
            let key = Gvk::new(&format!("{CRD_GROUP}/v1"), CRD_KIND).key("", &name);
            let tracking = crd.tracking().and_then(|annotation| Tracking::parse(annotation, &key));
            foreign.extend(tracking.filter(|tracking| tracking.uid != *own).map(|_| name));
        }
        Ok(foreign)
    }

    /// A release that Helm has installed counts too. Flux may keep its record beside the Bundle.
    async fn is_upgrade(&self, recipe: &Recipe) -> anyhow::Result<bool> {
        if self.has_applied {
            return Ok(true);
        }
        let beside = Some(recipe.namespace.as_str()).filter(|own| *own != recipe.target_namespace());
        for namespace in std::iter::once(recipe.target_namespace()).chain(beside) {
            let selector = format!("name={},status=deployed", recipe.release_name());
            let request = self.get(Url::secrets(namespace)).with("labelSelector", selector).with("limit", "1");
            match self.cluster.json(request.with("fieldSelector", "type=helm.sh/release.v1").metadata_list()).await {
                Ok(list) if !items(&list["items"]).is_empty() => return Ok(true),
                Err(error) if !matches!(error.code(), Some(400 | 403)) => {
                    bail!("cannot look for a Helm release: {error}")
                }
                _ => {}
            }
        }
        Ok(false)
    }

    /// A chart is not rendered again when the cluster gains a kind, so it must not be rendered before its dependencies.
    async fn unready_dependency(&self, own_namespace: &str) -> anyhow::Result<Option<Problem>> {
        for dependency in &self.awaited {
            let (namespace, name) = dependency.target(own_namespace);
            let url = Url::bundles(namespace).join(name);
            let request = if namespace == own_namespace { Request::get(url) } else { self.get(url) };
            let why = match self.cluster.send(request).await {
                Ok(json) if Bundle::read_for_display(&Item::new(json.clone())?).is(READY) => continue,
                Ok(_) => "is not Ready".into(),
                Err(error) if error.code() == Some(404) => "does not exist".into(),
                Err(error) => format!("cannot be read: {error}"),
            };
            let message = format!("the chart waits for the Bundle {} in dependsOn, which {why}", dependency.name);
            return Ok(Some(Problem::new(SourceReason::Fetching, message)));
        }
        Ok(None)
    }
}
