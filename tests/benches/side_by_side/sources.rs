//! The time from a push to the cluster, beside the same steps by hand, and what many sources cost.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use trueup_core::kubernetes::object::{Document, text};
use trueup_core::model::revision;
use trueup_e2e::sources::{Following, HOOK_TOKEN, bundle, hook_url};
use trueup_e2e::{World, eventually, http};
use trueup_runtime::cluster::{Event, Request, Url, Watch};
use trueup_sandbox::{Folder, Repository, tool};

use crate::report::{Report, Target, quantile, short};
use crate::stand::{self, NAMESPACE};

const SAMPLES: usize = 30;
const BUNDLES: usize = 500;
const INTERVAL: Duration = Duration::from_secs(10);
/// Long enough for the status and the Events of one push to be written before the next.
const PAUSE: Duration = Duration::from_millis(600);

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Folder,
    Kustomization,
}

struct Bench {
    following: Following,
    repository: Repository,
    form: Form,
}

/// The objects of a Bundle. The first of `b0` is the one that each push changes.
fn objects(name: &str, count: usize) -> Vec<Value> {
    let mut objects = stand::mixed(name, count + 1);
    objects.truncate(count);
    objects
}

impl Bench {
    async fn new(form: Form, audit: bool, sizes: &[usize]) -> Result<Self> {
        let following = Following::in_world(stand::with_trueup(audit).await?, &[("RUST_LOG", "info")]).await?;
        let repository = following.git.repository("deploy")?;
        for (number, size) in sizes.iter().enumerate() {
            let objects = objects(&format!("b{number}"), *size);
            let files: Vec<String> = (0..objects.len()).map(|index| format!("{index}.yaml")).collect();
            for (file, object) in files.iter().zip(&objects) {
                repository.write(&format!("apps/b{number}/{file}"), format!("---\n{object:#}\n"))?;
            }
            if form == Form::Kustomization {
                let kustomization = json!({"resources": files, "labels": [{"pairs": {"team": "shop"}}]});
                repository.write(&format!("apps/b{number}/kustomization.yaml"), kustomization.to_string())?;
            }
        }
        repository.push("Start")?;
        Ok(Self { following, repository, form })
    }

    /// Returns the seconds until all are in sync.
    async fn declare(&self, count: usize, interval: Duration) -> Result<f64> {
        let (world, started) = (&self.following.world, Instant::now());
        let bundles = (0..count).map(|number| {
            let (path, interval) = (format!("apps/b{number}"), format!("{}s", interval.as_secs()));
            bundle(
                &format!("b{number}"),
                json!({"source": {"git": {"url": self.repository.url}, "path": path, "interval": interval}}),
            )
        });
        stand::until_synced(world, count, stand::apply_raw(&world.cluster, bundles)).await?;
        Ok(started.elapsed().as_secs_f64())
    }

    /// The medians in milliseconds: from the hook to the changed object, and by hand. The two take turns.
    async fn pushes(&self) -> Result<(f64, f64)> {
        let (cluster, client, clone) = (&self.following.world.cluster, http()?, Folder::new()?);
        run("git", &["clone", "--quiet", &self.repository.url, "."], &clone).await?;
        let mut object = stand::settings("b0-0");
        let by_hand = stand::settings("by-hand");
        stand::apply_raw(cluster, [by_hand.clone()]).await?;
        let mut watch = Watch::new(cluster, Url::new("v1", "configmaps", NAMESPACE)).only_named("b0-0");
        while !matches!(watch.next().await, Event::Listed(_)) {}
        let (mut ours, mut floor) = (Vec::new(), Vec::new());
        for sample in 0..SAMPLES {
            let value = format!("colour-{sample}");
            object["data"]["colour"] = value.as_str().into();
            self.repository.write("apps/b0/0.yaml", format!("---\n{object:#}\n"))?;
            self.repository.push("Change a colour")?;

            tokio::time::sleep(PAUSE).await;
            let started = Instant::now();
            let hook = client.post(hook_url(self.following.fetcher().hook_port)).bearer_auth(HOOK_TOKEN).send();
            let changed = async {
                while !matches!(watch.next().await, Event::Changed(it) if String::from_utf8_lossy(&it.json).contains(&value))
                {
                }
                Ok(started.elapsed())
            };
            let both = tokio::time::timeout(Duration::from_secs(60), async { tokio::try_join!(hook, changed) });
            ours.push(both.await.context("a push does not arrive")??.1.as_secs_f64() * 1e3);

            tokio::time::sleep(PAUSE).await;
            let started = Instant::now();
            run("git", &["fetch", "--quiet"], &clone).await?;
            if self.form == Form::Kustomization {
                run("kustomize", &["build", "apps/b0"], &clone).await?;
            }
            cluster.send(Request::merge_patch(stand::url_of(&by_hand), &json!({"data": {"colour": value}}))).await?;
            floor.push(started.elapsed().as_secs_f64() * 1e3);
        }
        Ok((quantile(&ours, 0.5), quantile(&floor, 0.5)))
    }

    /// The fetches, the renders and the revisions so far.
    async fn work(&self) -> Result<[f64; 3]> {
        let (renderer, fetcher) = (self.following.renderer(), self.following.fetcher());
        let mut renders = 0.0;
        for result in ["objects", "unchanged", "failed"] {
            renders += renderer.metric(&format!("trueup_renders_total{{result=\"{result}\"}}")).await?;
        }
        let fetches = renderer.metric(r#"trueup_git_commands_total{command="fetch"}"#).await?;
        Ok([fetches, renders, fetcher.metric("trueup_source_publishes_total").await?])
    }

    /// The resourceVersions of all Bundles but the first.
    async fn others(&self) -> Result<Vec<String>> {
        let list = self.following.world.cluster.json(Request::get(Url::bundles(NAMESPACE)).metadata_list()).await?;
        let all = trueup_core::kubernetes::object::items(&list["items"]).iter().map(|item| &item["metadata"]);
        Ok(all.filter(|it| it["name"] != "b0").map(|it| text(&it["resourceVersion"]).into()).collect())
    }
}

async fn run(program: &str, arguments: &[&str], folder: &Folder) -> Result<()> {
    let mut command = Command::new(tool(program)?);
    command.args(arguments).current_dir(folder.path()).env("GIT_CONFIG_GLOBAL", "/dev/null");
    let output = tokio::process::Command::from(command).output().await?;
    ensure!(output.status.success(), "{program} has failed: {output:?}");
    Ok(())
}

fn add_latency(report: &mut Report, measure: &str, (ours, floor): (f64, f64), most: f64) {
    let detail = format!("{} ms, and {} ms by hand; p50 of {SAMPLES}", short(ours), short(floor));
    report.add(measure, ours / floor, "×", Target::AtMost(most), detail);
}

pub async fn measure(report: &mut Report) -> Result<()> {
    const NEVER: Duration = Duration::from_secs(3600);
    let bench = Bench::new(Form::Kustomization, false, &[35]).await?;
    bench.declare(1, NEVER).await?;
    let measure =
        "From the hook to the changed object, in a kustomization of 35 objects, to git, kustomize and a PATCH by hand";
    add_latency(report, measure, bench.pushes().await?, 1.5);
    drop(bench);

    let bench = Bench::new(Form::Kustomization, false, &[&[35][..], &[4; BUNDLES - 1]].concat()).await?;
    let first_sync = bench.declare(BUNDLES, NEVER).await?;
    let before = at_rest(async || bench.others().await).await?;
    let work_before = bench.work().await?;
    add_latency(report, "The same when 500 Bundles share the repository", bench.pushes().await?, 2.0);
    let work = bench.work().await?;
    for (index, what) in ["fetches", "renders"].into_iter().enumerate() {
        let each = (work[index] - work_before[index]) / SAMPLES as f64;
        report.add(
            &format!("The same: {what} for each push"),
            each,
            "",
            Target::AtMost(1.0),
            format!("in {SAMPLES} pushes"),
        );
    }
    let written = bench.others().await?.iter().zip(before).filter(|(now, before)| **now != *before).count();
    report.add("The same: other Bundles that were written", written as f64, "", Target::AtMost(0.0), "of 499".into());
    drop(bench);

    let packed = first_sync_of_packed().await?;
    let bench = Bench::new(Form::Folder, false, &[4; BUNDLES]).await?;
    let took = bench.declare(BUNDLES, NEVER).await?;
    at_rest(async || bench.others().await).await?;
    add_latency(report, "The same for 500 plain folders, to git and a PATCH by hand", bench.pushes().await?, 2.0);
    let detail = format!("{} s, and {} s; as kustomizations, {} s", short(took), short(packed), short(first_sync));
    report.add(
        "First sync of 500 Bundles of 4 objects, to the same as packed Bundles",
        took / packed,
        "×",
        Target::AtMost(2.0),
        detail,
    );
    drop(bench);
    rest(report).await
}

/// Waits until `read` gives the same twice, two seconds apart.
async fn at_rest(read: impl AsyncFn() -> Result<Vec<String>>) -> Result<Vec<String>> {
    eventually(async || {
        let before = read().await?;
        tokio::time::sleep(Duration::from_secs(2)).await;
        ensure!(read().await? == before, "the Bundles are still being written");
        Ok(before)
    })
    .await
}

/// Each Bundle takes the two requests that it cannot do without.
async fn first_sync_of_packed() -> Result<f64> {
    let world: World = stand::with_trueup(false).await?;
    let publish = async |number: usize| {
        let name = format!("b{number}");
        let documents: Vec<Document> = objects(&name, 4).iter().map(Document::new).collect();
        let upload = revision::pack(&name, &documents, 0, jiff::Timestamp::now().round(jiff::Unit::Second)?)?;
        world.cluster.send(Request::create(Url::secrets(NAMESPACE), Document::new(&upload.secrets[0]))).await?;
        stand::apply_raw(&world.cluster, [bundle(&name, json!({"packed": upload.revision}))]).await
    };
    let started = Instant::now();
    let all = stream::iter(0..BUNDLES).map(publish).buffer_unordered(16).try_collect();
    stand::until_synced(&world, BUNDLES, all).await?;
    Ok(started.elapsed().as_secs_f64())
}

async fn rest(report: &mut Report) -> Result<()> {
    const INTERVALS: u32 = 3;
    let bench = Bench::new(Form::Folder, true, &[4; BUNDLES]).await?;
    bench.declare(BUNDLES, INTERVAL).await?;
    let Following { world, git, .. } = &bench.following;
    eventually(async || world.audit()?.expect_none(|_| true).await).await?;
    let (mut audit, before) = (world.audit()?, git.requests());
    tokio::time::sleep(INTERVALS * INTERVAL).await;
    let each = (git.requests() - before) as f64 / f64::from(INTERVALS);
    ensure!(each > 0.0, "the repository is not polled");
    let detail = format!("in {INTERVALS} intervals of {INTERVAL:?}");
    report.add("500 sources at rest: requests to Git for each interval", each, "", Target::AtMost(1.0), detail.clone());
    report.add("The same: requests to the API server", audit.calls()?.len() as f64, "", Target::AtMost(0.0), detail);
    let memory = stand::peak_memory(world)?;
    let detail = format!("renderer {}, fetcher {}", short(memory[3]), short(memory[4]));
    report.add(
        "The same: peak memory of the two services",
        memory[3] + memory[4],
        " MiB",
        Target::AtMost(80.0),
        detail,
    );
    Ok(())
}
