//! What reaches an OTLP receiver.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use trueup_core::kubernetes::object::text;
use trueup_e2e::certificates::{Authority, Sort};
use trueup_e2e::collector::{Collector, Span};
use trueup_e2e::https::Https;
use trueup_e2e::sources::{Following, map};
use trueup_e2e::{World, config_map, eventually};

use crate::services::{disturb, recovered, seeded};

/// Stops the services, which sends their last spans, and starts others with this environment.
async fn replace_services(world: &mut World, environment: &[(&str, &str)]) -> Result<()> {
    futures::future::try_join_all(std::mem::take(&mut world.services).iter_mut().map(|service| service.stop())).await?;
    world.add_services_with(environment)?;
    // What happens before the services have found each other reaches the differ in a replay, which has no trace.
    for (service, sign) in [(1, "trueup_partitions 16"), (2, "repair_commands")] {
        let shows =
            async || world.services[service].probe("/metrics").await?.contains(sign).then_some(()).context(sign);
        eventually(shows).await?;
    }
    world.ready().await
}

/// `service span` for a span and each of its ancestors, from the root down.
fn lineage(spans: &[Span], leaf: &Span) -> Vec<String> {
    let parent = |child: &&Span| spans.iter().find(|span| span.id == child.parent && span.trace == child.trace);
    let mut line: Vec<&Span> = std::iter::successors(Some(leaf), parent).collect();
    line.reverse();
    let orphan = (!line[0].parent.is_empty()).then(|| "missing".to_owned());
    orphan.into_iter().chain(line.iter().map(|span| format!("{} {}", span.service, span.name))).collect()
}

#[tokio::test]
async fn one_trace_runs_from_the_hook_to_the_write() -> Result<()> {
    let (mut world, collector) = (World::installed().await?, Collector::start().await?);
    let environment = [("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url.as_str()), ("OTEL_BSP_SCHEDULE_DELAY", "100")];
    replace_services(&mut world, &environment).await?;
    let following = Following::in_world(world, &environment).await?;
    let (space, repository) = (following.world.space("shop").await?, following.git.repository("deploy")?);
    repository.write("a.yaml", map("a", "one"))?;
    repository.push("One")?;
    space.trueup(&format!("apply app --git {} --interval 1h", repository.url)).ok().await?;
    repository.write("a.yaml", map("a", "two"))?;
    following.push(&repository, "Two").await?;
    eventually(async || {
        let spans = collector.spans();
        let hook = spans.iter().find(|span| span.name == "hook").context("there is no span of the hook")?;
        let lines: Vec<String> = spans
            .iter()
            .filter(|span| span.trace == hook.trace)
            .map(|span| lineage(&spans, span).join(" > "))
            .collect();
        let wanted = [
            ("trueup-fetcher hook > trueup-fetcher poll", "trueup-renderer fetch"),
            ("trueup-fetcher hook > trueup-fetcher follow", "trueup-renderer render"),
            ("trueup-fetcher hook > trueup-fetcher follow > trueup-fetcher publish > trueup-watcher", "trueup-applier"),
        ];
        for (start, part) in wanted {
            ensure!(lines.iter().any(|line| line.starts_with(start) && line.contains(part)), "{lines:#?}");
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn an_apply_and_a_repair_are_one_trace_each_over_either_protocol() -> Result<()> {
    let mut world = World::bare().await?;
    world.trueup("install").ok().await?;
    for (protocol, namespace) in [("grpc", "one"), ("http/protobuf", "two")] {
        let (collector, space) = (Collector::start().await?, world.space(namespace).await?);
        let environment =
            [("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url.as_str()), ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)];
        replace_services(&mut world, &environment).await?;
        let mut apply = space.trueup("apply app -f -").objects(&[config_map("kept", json!({"key": "declared-value"}))]);
        apply.command.envs(environment);
        let applied = apply.ok().await?.stderr;
        space.edit("configmap/kept", json!({"data": {"key": "edited-value"}})).await?;
        space.has("bundles.trueup.dev/app", "/status/repairs/count", 1).await?;
        let repair = space.status("app").await?["repairs"]["recent"][0].take();
        let id = text(&repair["traceId"]);
        ensure!(id.len() == 32 && repair["durationMs"].is_u64(), "{repair}");
        for service in &world.services[1..] {
            ensure!(service.server.log().contains(&format!("trace_id=\"{id}\"")), "a log lacks the trace id");
        }
        space.quiet("app").await?;
        replace_services(&mut world, &[]).await?;

        let spans = collector.spans();
        ensure!(spans.iter().all(|span| span.protocol == protocol));
        let (repaired, others): (Vec<_>, Vec<_>) = spans.iter().cloned().partition(|span| span.trace == id);
        let request = repaired.iter().find(|span| span.name == "PATCH").with_context(|| format!("{spans:#?}"))?;
        let steps = [
            "trueup-watcher observe",
            "trueup-differ diff",
            "trueup-differ repair",
            "trueup-applier apply",
            "trueup-applier PATCH",
        ];
        assert_eq!((lineage(&repaired, request), repaired.len()), (steps.map(String::from).to_vec(), steps.len()));
        assert_eq!(
            (&*request.attributes["http.response.status_code"], &*request.attributes["server.address"]),
            ("200", "127.0.0.1")
        );
        let command = &repaired.iter().find(|span| span.name == "repair").context("no repair")?.attributes;
        assert_eq!(
            ["bundle", "object", "paths", "manager"].map(|name| command[&format!("trueup.{name}")].clone()),
            [format!("{namespace}/app"), format!("ConfigMap {namespace}/kept"), "/data/key".into(), "meddler".into()]
        );

        // The echoes of trueup's own writes leave no trace.
        let traces: BTreeSet<&str> = others.iter().map(|span| span.trace.as_str()).collect();
        ensure!(traces.len() == 1 && traces.iter().all(|id| applied.contains(id)), "{others:#?}");
        let is_create =
            |span: &&Span| span.attributes.get("url.full").is_some_and(|url| url.contains("/configmaps/kept"));
        assert_eq!(
            lineage(&others, others.iter().find(is_create).context("the create has no span")?),
            [
                "trueup trueup apply",
                "trueup-watcher declare",
                "trueup-differ diff",
                "trueup-differ write",
                "trueup-applier apply",
                "trueup-applier PATCH"
            ]
        );
        ensure!(!collector.transcript().contains("ed-value"), "a span holds a value");
    }
    Ok(())
}

#[tokio::test]
async fn no_trace_is_sent_unsampled_and_a_collector_that_never_answers_holds_up_no_repair() -> Result<()> {
    let mut world = World::start().await?;
    let ((space, _), collector) = (seeded(&world).await?, Collector::start().await?);
    let unsampled = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url.as_str()),
        ("OTEL_TRACES_SAMPLER", "parentbased_traceidratio"),
        ("OTEL_TRACES_SAMPLER_ARG", "0"),
    ];
    replace_services(&mut world, &unsampled).await?;
    space.quiet("app").await?;
    space.edit("configmap/kept", json!({"data": {"value": "wrong"}})).await?;
    space.has("bundles.trueup.dev/app", "/status/repairs/count", 1).await?;
    assert_eq!(space.field("bundles.trueup.dev/app", "/status/repairs/recent/0/traceId").await?, None);

    for (round, protocol) in [(1, "grpc"), (2, "http/protobuf")] {
        let silent = std::net::TcpListener::bind("127.0.0.1:0")?;
        silent.set_nonblocking(true)?;
        let url = format!("http://{}", silent.local_addr()?);
        // An export outlasts the test, and the queue behind it is full at once.
        let stuck = [
            ("OTEL_EXPORTER_OTLP_ENDPOINT", url.as_str()),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
            ("OTEL_EXPORTER_OTLP_TIMEOUT", "600000"),
            ("OTEL_BSP_MAX_QUEUE_SIZE", "1"),
        ];
        replace_services(&mut world, &stuck).await?;
        disturb(&space, round).await?;
        let _held = eventually(async || Ok(silent.accept()?)).await?;
        recovered(&space, round).await?;
        space.edit("configmap/kept", json!({"data": {"value": "wrong"}})).await?;
        recovered(&space, round).await?;
        replace_services(&mut world, &[]).await?;
    }
    assert_eq!(collector.transcript(), "");
    Ok(())
}

#[tokio::test]
async fn a_collector_with_a_private_ca_that_asks_for_a_certificate_gets_its_traces() -> Result<()> {
    let (world, authority, collector) = (World::start().await?, Authority::new()?, Collector::start().await?);
    let (space, pair) = (world.space("app").await?, authority.issue(Sort::Plain)?);
    let server = Https::start(&pair, Some(&authority.certificate), collector.routes()).await?;
    for protocol in ["grpc", "http/protobuf"] {
        let apply = space.trueup("apply app -f -").objects(&[config_map("kept", json!({"by": protocol}))]);
        let apply = apply.env("OTEL_EXPORTER_OTLP_ENDPOINT", &server.url).env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol);
        let apply = apply.env("OTEL_EXPORTER_OTLP_CERTIFICATE", &authority.certificate);
        let apply = apply.env("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", &pair.certificate);
        apply.env("OTEL_EXPORTER_OTLP_CLIENT_KEY", &pair.key).ok().await?;
        ensure!(collector.spans().iter().any(|span| span.protocol == protocol), "nothing has come by {protocol}");
    }
    Ok(())
}
