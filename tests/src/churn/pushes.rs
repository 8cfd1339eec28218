//! Pushes that move objects between the Bundles of one repository, and the verdict on what became of them.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use trueup_core::kubernetes::object::{Document, annotation, text};
use trueup_core::source::record::Record;
use trueup_runtime::cluster::{Cluster, Event, Request, Url, Watch};
use trueup_sandbox::{GitServer, Repository};

use super::insist;
use crate::eventually;
use crate::sources::{bundle, hook_url, map};
use crate::space::reason;

pub const PUSH_NAMESPACE: &str = "pushes";
const BUNDLES: [&str; 3] = ["a", "b", "c"];
const OBJECTS: usize = 9;

pub struct Pushes {
    pub revisions: usize,
    pub moves: usize,
    cluster: Cluster,
    hooks: Vec<u16>,
    rng: StdRng,
    repository: Repository,
    commits: Vec<String>,
    /// For each object its Bundle and its value, and its uid once it has one.
    objects: Vec<(&'static str, usize, Option<Value>)>,
    /// Each Bundle's commit, as the watch has shown it.
    seen: mpsc::UnboundedReceiver<(String, String)>,
    newest: HashMap<String, usize>,
    _watch: AbortOnDropHandle<()>,
    _server: GitServer,
}

impl Pushes {
    /// `hooks` are the ports of the fetchers.
    pub async fn start(cluster: &Cluster, hooks: Vec<u16>, seed: u64) -> Result<Self> {
        let server = GitServer::start().await?;
        let (sender, seen) = mpsc::unbounded_channel();
        let mut pushes = Self {
            revisions: 0,
            moves: 0,
            cluster: cluster.clone(),
            hooks,
            rng: StdRng::seed_from_u64(seed),
            repository: server.repository("deploy")?,
            commits: Vec::new(),
            objects: (0..OBJECTS).map(|number| (BUNDLES[number % BUNDLES.len()], 0, None)).collect(),
            seen,
            newest: HashMap::new(),
            _watch: AbortOnDropHandle::new(tokio::spawn(follow(
                Watch::new(cluster, Url::bundles(PUSH_NAMESPACE)),
                sender,
            ))),
            _server: server,
        };
        pushes.push()?;
        for name in BUNDLES {
            let source =
                json!({"git": {"url": pushes.repository.url}, "path": format!("{name}.yaml"), "interval": "2s"});
            let declared = Document::new(&bundle(name, json!({"source": source})));
            insist(cluster, Request::apply(Url::bundles(PUSH_NAMESPACE).join(name), declared).manager("test")).await?;
        }
        pushes.verdict().await?;
        Ok(pushes)
    }

    pub fn count(&self) -> usize {
        self.commits.len()
    }

    fn push(&mut self) -> Result<()> {
        for name in BUNDLES {
            let own = self.objects.iter().enumerate().filter(|(_, (bundle, ..))| *bundle == name);
            let own = own.map(|(number, (_, value, _))| map(&format!("moved-{number}"), &value.to_string()));
            self.repository
                .write(&format!("{name}.yaml"), own.chain([map(name, "stays")]).collect::<Vec<_>>().join("---\n"))?;
        }
        self.commits.push(self.repository.push("Move objects")?);
        Ok(())
    }

    pub async fn run(&mut self, stop: &CancellationToken) -> Result<()> {
        while !stop.is_cancelled() {
            for _ in 0..self.rng.random_range(1..3) {
                let to = *BUNDLES.choose(&mut self.rng).context("there is no Bundle")?;
                let (bundle, value, _) = &mut self.objects[self.rng.random_range(0..OBJECTS)];
                self.moves += usize::from(*bundle != to);
                (*bundle, *value) = (to, self.commits.len());
            }
            self.push()?;
            // The fetcher may be down or frozen, and then only a poll brings the commit.
            let hook = hook_url(*self.hooks.choose(&mut self.rng).context("there is no fetcher")?);
            let _ = crate::http()?.post(hook).timeout(Duration::from_millis(200)).send().await;
            tokio::time::sleep(Duration::from_millis(self.rng.random_range(100..900))).await;
        }
        Ok(())
    }

    /// Waits until the cluster has the last commit. No object has been made anew, and no Bundle has gone back.
    pub async fn verdict(&mut self) -> Result<()> {
        let uids = eventually(async || self.in_sync().await).await.context("the last commit does not arrive")?;
        for (number, ((.., known), uid)) in self.objects.iter_mut().zip(uids).enumerate() {
            ensure!(*known.get_or_insert(uid.clone()) == uid, "the promise is broken: moved-{number} was made anew");
        }
        while let Ok((bundle, commit)) = self.seen.try_recv() {
            let index = self.commits.iter().position(|known| *known == commit).context("a commit is not known")?;
            let last = self.newest.insert(bundle.clone(), index);
            ensure!(last <= Some(index), "the promise is broken: {bundle} went from commit {last:?} back to {index}");
            self.revisions += usize::from(last != Some(index));
        }
        Ok(())
    }

    async fn in_sync(&self) -> Result<Vec<Value>> {
        for name in BUNDLES {
            let bundle = self.cluster.json(Request::get(Url::bundles(PUSH_NAMESPACE).join(name))).await?;
            let status = &bundle["status"];
            let is_fine = reason(status, "Ready") == "Ready" && reason(status, "SourceReady") == "Current";
            ensure!(is_fine && status["observedGeneration"] == bundle["metadata"]["generation"], "{name}: {status:#}");
        }
        let mut uids = Vec::new();
        for (number, (bundle, value, _)) in self.objects.iter().enumerate() {
            let url = Url::new("v1", "configmaps", PUSH_NAMESPACE).join(&format!("moved-{number}"));
            let object = self.cluster.json(Request::get(url)).await?;
            let is_tracked =
                annotation(&object, "trueup.dev/tracking").is_some_and(|it| it.contains(&format!("/{bundle}\"")));
            ensure!(
                is_tracked && text(&object["data"]["value"]) == value.to_string(),
                "{bundle} lacks {value}: {object}"
            );
            uids.push(object["metadata"]["uid"].clone());
        }
        Ok(uids)
    }
}

async fn follow(mut watch: Watch, seen: mpsc::UnboundedSender<(String, String)>) {
    loop {
        if let Event::Found(item) | Event::Changed(item) = watch.next().await
            && let Some(content) = Record::read(item.source_annotations().record).and_then(|record| record.content)
        {
            let _ = seen.send((item.metadata.name, content.commit.resolved));
        }
    }
}
