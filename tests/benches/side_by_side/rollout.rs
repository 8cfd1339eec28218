//! Applying 2,000 objects and then changing one, with each tool on a cluster of its own.

use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};
use trueup_e2e::{Run, World};
use trueup_runtime::cluster::Request;

use crate::report::{Report, Target, quantile, short};
use crate::stand::{self, NAMESPACE};

const OBJECTS: usize = 2000;
const PEERS: [&str; 4] = ["Helm", "kubectl", "16 raw connections", "trueup"];

/// The command that applies these objects. All tools read the same file.
fn command(world: &World, peer: &str, objects: &[Value]) -> Result<Run> {
    let (chart, space) = (world.folder.path().join("chart"), world.existing_space(NAMESPACE));
    std::fs::create_dir_all(chart.join("templates"))?;
    std::fs::write(
        chart.join("Chart.yaml"),
        json!({"apiVersion": "v2", "name": "bench", "version": "1.0.0"}).to_string(),
    )?;
    // With spaces, JSON has nothing that Helm would take for a template.
    let documents: Vec<String> = objects.iter().map(|object| format!("---\n{object:#}\n")).collect();
    let file = world.folder.write("chart/templates/all.yaml", documents.concat())?;
    // Their own validation would make kubectl and Helm several times slower, and the server validates anyway.
    Ok(match peer {
        "Helm" => {
            world.helm(&format!("install bench {} --disable-openapi-validation -n {NAMESPACE}", chart.display()))?
        }
        "kubectl" => space.kubectl(&format!("apply --server-side --validate=false -f {}", file.display())),
        _ => space.trueup(&format!("apply bench -f {}", file.display())),
    })
}

async fn seconds<T>(work: impl Future<Output = Result<T>>) -> Result<f64> {
    let started = Instant::now();
    work.await.map(|_| started.elapsed().as_secs_f64())
}

/// The server's own count of the requests that could have changed a ConfigMap or a Deployment of ours, dry runs included.
async fn writes(world: &World) -> Result<f64> {
    let metrics = world.cluster.send(Request::get(trueup_runtime::cluster::Url::root("metrics"))).await?;
    let is_write = |line: &&str| {
        let has =
            |label: &str, values: &[&str]| values.iter().any(|value| line.contains(&format!(",{label}=\"{value}\"")));
        line.starts_with("apiserver_request_total{")
            && has("resource", &["configmaps", "deployments"])
            && !has("verb", &["GET", "LIST", "WATCH"])
    };
    Ok(str::from_utf8(&metrics)?
        .lines()
        .filter(is_write)
        .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
        .sum())
}

pub async fn measure(report: &mut Report) -> Result<()> {
    let (mut applies, mut changes, mut written): ([Vec<f64>; 4], [Vec<f64>; 4], [f64; 4]) = Default::default();
    for (index, peer) in PEERS.into_iter().enumerate().cycle().take(3 * PEERS.len()) {
        let world =
            if peer == "trueup" { stand::with_trueup(false).await } else { stand::without_trueup(false).await }?;
        let mut objects = stand::mixed("app", OBJECTS);
        applies[index].push(match peer {
            "16 raw connections" => seconds(stand::apply_raw(&world.cluster, objects.clone())).await?,
            _ => seconds(command(&world, peer, &objects)?.ok()).await?,
        });
        eprintln!("  {peer}: {:.2?} s", applies[index]);
        if matches!(peer, "kubectl" | "trueup") {
            objects[OBJECTS / 2]["data"]["retries"] = "4".into();
            let before = writes(&world).await?;
            changes[index].push(seconds(command(&world, peer, &objects)?.ok()).await?);
            written[index] = written[index].max(writes(&world).await? - before);
        }
    }
    let [helm, kubectl, raw, trueup] = applies.map(|times| quantile(&times, 0.5));
    let detail = format!("{} s against kubectl's {} s and Helm's {} s", short(trueup), short(kubectl), short(helm));
    report.add(
        "Apply of 2,000 objects: speed to the faster of kubectl and Helm",
        kubectl.min(helm) / trueup,
        "×",
        Target::AtLeast(2.5),
        detail,
    );
    let detail = format!("{:.0} objects a second against {:.0}", OBJECTS as f64 / trueup, OBJECTS as f64 / raw);
    report.add(
        "The same: rate to that of 16 raw connections",
        raw / trueup * 100.0,
        "%",
        Target::AtLeast(85.0),
        detail,
    );
    let bars: Vec<_> = PEERS.into_iter().zip([helm, kubectl, raw, trueup]).collect();
    report.compare("Seconds to apply 1,000 ConfigMaps and 1,000 Deployments", &bars);

    let [_, kubectl, _, trueup] = changes.map(|times| quantile(&times, 0.5));
    let detail = format!("{} s against {} s", short(trueup), short(kubectl));
    report.add("Changing one of them: speed to kubectl", kubectl / trueup, "×", Target::AtLeast(10.0), detail);
    report.add(
        "The same: writes to objects",
        written[3],
        "",
        Target::AtMost(1.0),
        format!("kubectl makes {}", written[1]),
    );
    report.compare("Seconds to change one of them", &[("kubectl", kubectl), ("trueup", trueup)]);
    Ok(())
}
