//! The metrics, rules and dashboard, on a real Prometheus.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use trueup_core::kubernetes::object::{items, text};
use trueup_e2e::sources::{Following, map};
use trueup_e2e::{GATEWAY, Run, eventually, http, project, yaml};
use trueup_sandbox::{Server, free_port, tool};

use crate::services::seeded;

fn promtool(arguments: &str) -> Result<Run> {
    Ok(Run::new(tool("promtool")?, Path::new("/nonexistent"), arguments))
}

#[tokio::test]
async fn prometheus_scrapes_every_metric_that_the_rules_and_the_dashboard_name() -> Result<()> {
    let Following { mut world, git, .. } = Following::start().await?;
    let (rules, repository) = (project("deploy/monitoring/alerts.yaml"), git.repository("deploy")?);
    promtool(&format!("check rules {rules}"))?.ok().await?;
    promtool(&format!("test rules {}", project("deploy/monitoring/alerts.test.yaml")))?.ok().await?;
    let gateway = world.add_service(GATEWAY, &[])?.gateway_port;
    world.ready().await?;
    http()?.get(format!("http://127.0.0.1:{gateway}/api/bundles")).send().await?;
    let (space, _) = seeded(&world).await?;
    space
        .declare(
            "lost",
            &json!([{"apiVersion": "example.com/v1", "kind": "Lost", "metadata": {"name": "a"}}]),
            &json!({}),
        )
        .await?;
    repository.write("a.yaml", map("pushed", "one"))?;
    repository.push("First")?;
    space.trueup(&format!("apply followed --git {}", repository.url)).ok().await?;
    for _ in 0..5 {
        space.edit("configmap/kept", json!({"data": {"value": "wrong"}})).await?;
        space.has("configmap/kept", "/data/value", "right").await?;
    }

    let (port, targets) =
        (free_port()?, world.services.iter().map(|service| format!("127.0.0.1:{}", service.port)).collect::<Vec<_>>());
    let config = json!({
        "global": {"scrape_interval": "1s"},
        "rule_files": [rules],
        "scrape_configs": [{"job_name": "trueup", "static_configs": [{"targets": targets}]}],
    });
    let config = world.folder.write("prometheus.yaml", config.to_string())?;
    let flags = format!(
        "--config.file={0} --storage.tsdb.path={0}.data --web.listen-address=127.0.0.1:{port}",
        config.display()
    );
    let _prometheus =
        Server::start(Run::new(tool("prometheus")?, &config, &flags).command, config.with_extension("log"))?;
    let query = async |expression: &str| {
        let url =
            reqwest::Url::parse_with_params(&format!("http://127.0.0.1:{port}/api/v1/query"), [("query", expression)])?;
        let mut reply: Value = serde_json::from_slice(&http()?.get(url).send().await?.bytes().await?)?;
        ensure!(reply["status"] == "success", "{expression}: {reply}");
        Ok(reply["data"]["result"].take())
    };
    for (expression, wanted) in [
        ("sum(up)", "6"),
        ("sum(trueup_ready)", "6"),
        ("sum(trueup_fetcher_active)", "1"),
        (r#"trueup_bundles{condition="SourceReady",reason="Current"}"#, "1"),
        ("sum(trueup_partitions)", "16"),
        ("sum(trueup_watcher_active)", "1"),
        (r#"trueup_bundles{reason="KindUnknown"}"#, "1"),
        (r#"sum(trueup_objects{condition="Synced"})"#, "4"),
        ("trueup_repair_duration_seconds_count", "5"),
        ("trueup_fights_total", "1"),
        (r#"trueup_gateway_requests_total{code="Unauthenticated"}"#, "1"),
        (r#"sum(trueup_api_requests_total{verb="patch",code="201"})"#, "3"),
    ] {
        eventually(async || {
            let found = query(expression).await?;
            ensure!(found[0]["value"][1] == wanted, "{expression} should be {wanted}: {found}");
            Ok(())
        })
        .await?;
    }

    let (rules, dashboard) = (
        yaml(&std::fs::read_to_string(&rules)?)?,
        yaml(&std::fs::read_to_string(project("deploy/monitoring/dashboard.json"))?)?,
    );
    let panels = items(&dashboard[0]["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
    let mut names = BTreeSet::new();
    for expression in items(&rules[0]["groups"][0]["rules"]).iter().chain(panels).map(|found| text(&found["expr"])) {
        query(&expression.replace("$__rate_interval", "1m").replace("$__range", "1m")).await?;
        let words = expression.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        names.extend(words.filter(|word| word.starts_with("trueup_") || word.starts_with("process_")));
    }
    ensure!(names.len() > 12, "the expressions were not read");
    for name in names {
        ensure!(!items(&query(name).await?).is_empty(), "there is no metric {name}");
    }
    for service in &world.services {
        let metrics = http()?.get(format!("http://127.0.0.1:{}/metrics", service.port)).send().await?.text().await?;
        ensure!(!metrics.contains("kept") && !metrics.contains("\"app\""), "a label has a name in it");
        promtool("check metrics")?.stdin(metrics).ok().await?;
    }
    Ok(())
}
