//! The time from changed values to the cluster, beside Helm.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use trueup_e2e::sources::{Following, Site, Workbench};
use trueup_runtime::cluster::{Event, Request, Url, Watch};

use crate::report::{Report, Target, quantile, short};
use crate::stand::{self, NAMESPACE};

const SAMPLES: usize = 30;
const OBJECTS: usize = 35;
const AT_REST: Duration = Duration::from_secs(10);
/// Long enough for the second render, the status and the Events of one change to be over before the next.
const PAUSE: Duration = Duration::from_millis(1500);

const PASSWORD: &str = r#"
{{- $old := lookup "v1" "Secret" .Release.Namespace .Release.Name }}
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
data: {password: {{ if $old }}{{ $old.data.password }}{{ else }}{{ randAlphaNum 16 | b64enc }}{{ end }}}
"#;

/// A chart whose first object has the value `colour`, and that looks up its password.
async fn write_chart(bench: &Workbench) -> Result<()> {
    let mut objects = stand::mixed("RELEASE", OBJECTS);
    objects.truncate(OBJECTS - 1);
    objects[0]["data"]["colour"] = "{{ .Values.colour }}".into();
    for (index, object) in objects.iter().enumerate() {
        let template = format!("# A template\n{object:#}\n").replace("RELEASE", "{{ .Release.Name }}");
        bench.write(&[(&format!("app/templates/{index}.yaml"), &template)])?;
    }
    bench.write(&[
        ("app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}"),
        ("app/templates/password.yaml", PASSWORD),
    ])?;
    bench.release("app", "1.0.0").await
}

async fn milliseconds<T>(work: impl Future<Output = Result<T>>) -> Result<f64> {
    tokio::time::sleep(PAUSE).await;
    let started = Instant::now();
    tokio::time::timeout(Duration::from_secs(60), work).await.context("a change does not arrive")??;
    Ok(started.elapsed().as_secs_f64() * 1e3)
}

pub async fn measure(report: &mut Report) -> Result<()> {
    let following = Following::in_world(stand::with_trueup(true).await?, &[("RUST_LOG", "info")]).await?;
    let (world, bench) = (&following.world, Workbench::new()?);
    let (cluster, space, site) = (&world.cluster, world.existing_space(NAMESPACE), Site::of(bench.path("site")).await?);
    write_chart(&bench).await?;
    let chart = bench.path("site/app-1.0.0.tgz");
    let helm = |line: &str, colour: &str| {
        world.helm(&format!("{line} {} -n {NAMESPACE} --set colour={colour}", chart.display()))
    };
    helm("install peer", "red")?.ok().await?;
    space.trueup(&format!("apply ours --chart {}/app --set colour=red --interval 2s", site.url())).ok().await?;
    let by_hand = stand::settings("by-hand");
    stand::apply_raw(cluster, [by_hand.clone()]).await?;
    let mut watch = Watch::new(cluster, Url::new("v1", "configmaps", NAMESPACE)).only_named("ours-0");
    while !matches!(watch.next().await, Event::Listed(_)) {}

    let mut samples: [Vec<f64>; 3] = Default::default();
    for colour in (0..SAMPLES).map(|sample| format!("colour-{sample}")) {
        let patch = async |url: Url, patch: Value| cluster.send(Request::merge_patch(url, &patch)).await;
        let ours = async {
            patch(
                Url::bundles(NAMESPACE).join("ours"),
                json!({"spec": {"source": {"helm": {"values": {"colour": colour}}}}}),
            )
            .await?;
            while !matches!(watch.next().await, Event::Changed(it) if String::from_utf8_lossy(&it.json).contains(&colour))
            {
            }
            Ok(())
        };
        let floor = async {
            helm("template --dry-run=server peer", &colour)?.ok().await?;
            Ok(patch(stand::url_of(&by_hand), json!({"data": {"colour": colour}})).await?)
        };
        samples[0].push(milliseconds(ours).await?);
        samples[1].push(milliseconds(floor).await?);
        samples[2].push(milliseconds(helm("upgrade peer", &colour)?.ok()).await?);
    }
    let [ours, floor, upgrade] = samples.map(|samples| quantile(&samples, 0.5));
    let measure = format!("Changed values to the changed object, in a chart of {OBJECTS} objects, p50");
    let detail = |peer: f64| format!("{} ms; {} ms", short(ours), short(peer));
    report.add(
        &format!("{measure}, to `helm template` and a PATCH"),
        ours / floor,
        "×",
        Target::AtMost(1.5),
        detail(floor),
    );
    report.add("The same, to `helm upgrade`", ours / upgrade, "×", Target::AtMost(1.0), detail(upgrade));

    let renders = async || following.renderer().metric("trueup_helm_runs_total").await;
    let (before, mut audit) = (renders().await?, world.audit()?);
    tokio::time::sleep(AT_REST).await;
    let (renders, requests) = (renders().await? - before, audit.calls()?.len() as f64);
    let detail = format!("in {} s, with a poll every 2 s", AT_REST.as_secs());
    report.add("A chart at rest: renders and API requests", renders + requests, "", Target::AtMost(0.0), detail);
    Ok(())
}
