//! The Helm chart, on a real API server.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trueup_core::kubernetes::object::{items, text};
use trueup_core::protocol::message::Lane;
use trueup_e2e::chart::NAMESPACE;
use trueup_e2e::{Run, SERVICES, Service, World, binary, config_map, eventually, project};
use trueup_proto::subject;
use trueup_runtime::Readiness;
use trueup_runtime::bus::{Bus, Settings};
use trueup_sandbox::{GitServer, Server, free_port, tool};

use crate::services::{disturb, recovered, seeded};

#[tokio::test]
async fn each_service_has_only_its_own_rights_and_removing_the_chart_deletes_nothing() -> Result<()> {
    let world = World::from_chart().await?;
    let (space, uid) = seeded(&world).await?;
    for role in ["view", "edit"] {
        space.kubectl(&format!("create rolebinding {role} --clusterrole={role} --user={role}")).ok().await?;
    }
    let account = |service| format!("system:serviceaccount:{NAMESPACE}:trueup-{service}");
    let table = [
        ("edit".into(), "create bundles.trueup.dev", true),
        ("edit".into(), "patch bundles.trueup.dev --subresource=status", false),
        ("view".into(), "get bundles.trueup.dev", false),
        (account("watcher"), "list secrets", true),
        (account("watcher"), "patch configmaps", false),
        (account("differ"), "list configmaps", false),
        (account("applier"), "get secrets", false),
        (account("applier"), "delete configmaps", false),
        (account("applier"), "impersonate users", false),
        (account("gateway"), "patch bundles.trueup.dev", false),
        (account("gateway"), "get secrets", false),
        (account("fetcher"), "patch bundles.trueup.dev", true),
        (account("fetcher"), "delete bundles.trueup.dev", false),
        (account("fetcher"), "patch bundles.trueup.dev --subresource=status", false),
        (account("fetcher"), "patch configmaps", false),
        (account("fetcher"), "impersonate users", false),
        (account("renderer"), "list bundles.trueup.dev", false),
        (account("renderer"), "get secrets", false),
    ];
    for (user, action, is_allowed) in table {
        eventually(async || {
            space.kubectl(&format!("auth can-i {action} --as {user}")).exits(i32::from(!is_allowed)).await
        })
        .await?;
    }

    for service in ["watcher", "applier", "gateway", "fetcher", "differ"] {
        let may_command = service == "differ";
        let environment = world.environment_of(&format!("deployment/trueup-{service}")).await?;
        let nats_password =
            environment.into_iter().find(|(name, _)| name == "TRUEUP_NATS_PASSWORD").map(|(_, password)| password);
        let settings = Settings {
            nats_url: Some(world.nats.url.clone()),
            nats_user: Some(service.into()),
            nats_password,
            ..Default::default()
        };
        let bus = Bus::connect(service, &settings, &Readiness::default()).await?;
        bus.connected().await;
        assert_eq!(
            bus.request(subject::command(Lane::Bulk), Default::default()).await.is_ok(),
            may_command,
            "{service}"
        );
        assert_eq!(
            world.nats.server.log().contains(&format!("User \"{service}\", Subject \"trueup.command.bulk\"")),
            !may_command,
            "{service}"
        );
    }

    let system = world.existing_space(NAMESPACE);
    let passwords = system.field("secret/trueup-nats", "/data").await?;
    let everything = "--set differ.autoscaling.enabled=true,nats.replicas=3,nats.tlsSecret=tls,otlp.endpoint=http://collector:4317,otlp.sampleRatio=0,gateway.tlsSecret=serving,fetcher.hook.enabled=true,fetcher.hook.tokenSecret=hook,runAsUser=1000";
    world
        .helm(&format!("upgrade trueup {} --set differ.replica=3", project("deploy/helm/trueup")))?
        .exits(1)
        .await?
        .says(&["replica"])?;
    system.kubectl(&format!("label namespace {NAMESPACE} pod-security.kubernetes.io/enforce=restricted")).ok().await?;
    for flags in [everything, "--reset-values"] {
        world.install_chart(flags).await?;
        assert_eq!(system.field("secret/trueup-nats", "/data").await?, passwords);
        for workload in items(&system.kubectl("get deployments,statefulsets -o json").ok().await?.json()?["items"]) {
            let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": workload["spec"]["template"]["spec"]});
            system.kubectl("create --dry-run=server -f -").stdin(pod.to_string()).ok().await?;
        }
    }
    world.install_chart("--set nats.externalUrl=nats://elsewhere:4222,nats.passwordsSecret=own").await?;
    ensure!(system.find("statefulset/trueup-nats").await?.is_none());
    // A Secret of the user's may lack the gateway's password, and no pod is then to depend on it.
    let render = |flags| world.helm(&format!("template trueup {} --set {flags}", project("deploy/helm/trueup")));
    render("nats.passwordsSecret=own")?.ok().await?.hides(&["key: gateway", "kind: ServiceMonitor"])?;
    let monitored = render(
        "nats.passwordsSecret=own,gateway.enabled=true,serviceMonitor.enabled=true,serviceMonitor.labels.release=a",
    )?;
    let objects = trueup_e2e::yaml(&monitored.ok().await?.says(&["key: gateway"])?.stdout)?;
    let monitor =
        objects.iter().find(|object| object["kind"] == "ServiceMonitor").context("there is no ServiceMonitor")?;
    let is_selected = |service: &&Value| {
        let mut wanted = monitor["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
        service["kind"] == "Service" && wanted.all(|(name, value)| service["metadata"]["labels"][name] == *value)
    };
    let service = objects.iter().find(is_selected).context("the ServiceMonitor selects no Service")?;
    assert_eq!(service["spec"]["ports"][0]["name"], monitor["spec"]["endpoints"][0]["port"]);
    assert_eq!(monitor["metadata"]["labels"]["release"], "a");

    let mut audit = world.audit()?;
    world.helm("uninstall trueup")?.ok().await?;
    audit.expect_none(|call| call.verb == "delete").await?;
    assert_eq!(space.field("bundles.trueup.dev/app", "/metadata/deletionTimestamp").await?, None);
    assert_eq!(space.field("configmap/kept", "/metadata/uid").await?, uid);
    world.install_chart("").await
}

/// The objects of the chart with some values, which takes no cluster.
async fn rendered(values: Value) -> Result<Vec<Value>> {
    let arguments = format!("template trueup {} -n {NAMESPACE} -f -", project("deploy/helm/trueup"));
    let helm = Run::new(tool("helm")?, Path::new("/nonexistent"), &arguments).stdin(values.to_string());
    trueup_e2e::yaml(&helm.ok().await?.stdout)
}

fn named<'a>(objects: &'a [Value], kind: &str, component: &str) -> Result<&'a Value> {
    let name = format!("trueup-{component}");
    let found = objects.iter().find(|object| object["kind"] == kind && text(&object["metadata"]["name"]) == name);
    found.with_context(|| format!("there is no {kind} {name}"))
}

fn pod_of<'a>(objects: &'a [Value], service: &str) -> Result<&'a Value> {
    Ok(&named(objects, "Deployment", service)?["spec"]["template"]["spec"])
}

fn variable<'a>(pod: &'a Value, name: &str) -> &'a Value {
    items(&pod["containers"][0]["env"]).iter().find(|variable| variable["name"] == name).unwrap_or(&Value::Null)
}

/// The components that an ingress rule of a NetworkPolicy lets reach a port.
fn callers<'a>(policy: &'a Value, port: &str) -> Vec<&'a str> {
    let rules = items(&policy["spec"]["ingress"]).iter().filter(|rule| rule["ports"][0]["port"] == port);
    let peers = rules.flat_map(|rule| items(&rule["from"]));
    peers.map(|peer| text(&peer["podSelector"]["matchLabels"]["app.kubernetes.io/component"])).collect()
}

#[tokio::test]
async fn the_charts_services_follow_a_repository_with_the_rights_that_they_are_given() -> Result<()> {
    let server = GitServer::start().await?;
    let (allowed, other) = (server.repository("deploy")?, server.repository("other")?);
    let mut world = World::bare().await?;
    world.install_chart(&format!("--set 'fetcher.allowedUrls.app={{{}}}'", allowed.url)).await?;
    world.run_chart(None).await?;
    let space = world.space("app").await?;
    let commit = |value: &str| {
        allowed.write("app/map.yaml", config_map("followed", json!({"value": value})).to_string())?;
        allowed.push(value)
    };
    commit("first")?;
    space.trueup(&format!("apply app --git {} --path app --interval 1s", allowed.url)).ok().await?;
    space.has("bundles.trueup.dev/app", "/status/source/resolved", commit("second")?).await?;
    space.has("configmap/followed", "/data/value", "second").await?;

    let spec = json!({"source": {"git": {"url": other.url}}});
    let bundle =
        json!({"apiVersion": "trueup.dev/v1alpha1", "kind": "Bundle", "metadata": {"name": "other"}, "spec": spec});
    space.kubectl("apply -f -").objects(&[bundle]).ok().await?;
    space.reports("other", "SourceReady", "Unauthorized").await?;
    let log = world.nats.server.log();
    ensure!(!log.contains("Violation"), "{log}");
    Ok(())
}

#[tokio::test]
async fn the_renderer_has_no_token_and_no_bus_and_only_the_fetcher_reaches_it() -> Result<()> {
    let objects = rendered(json!({
        "nats": {"tlsSecret": "tls"},
        "extraEnv": [{"name": "TRUEUP_NATS_CREDS", "value": "/creds"}],
        "renderer": {"deniedNetworks": ["10.0.0.0/8", "fd00::/8"]},
    }))
    .await?;
    let (fetcher, renderer) = (pod_of(&objects, "fetcher")?, pod_of(&objects, "renderer")?);
    assert_eq!(renderer["automountServiceAccountToken"], false);
    assert_eq!(renderer["shareProcessNamespace"], true);
    assert_eq!(renderer["volumes"], json!([{"name": "cache", "emptyDir": {"sizeLimit": "4Gi"}}]));
    ensure!(!renderer.to_string().to_lowercase().contains("nats"), "{renderer}");
    ensure!(text(&renderer["containers"][0]["image"]).starts_with("trueup-renderer:"));
    assert_eq!(variable(renderer, "TRUEUP_DENIED_NETWORKS")["value"], "10.0.0.0/8,fd00::/8");
    let token = variable(renderer, "TRUEUP_RENDERER_TOKEN");
    ensure!(token.is_object() && token == variable(fetcher, "TRUEUP_RENDERER_TOKEN"));
    let port = &named(&objects, "Service", "renderer")?["spec"]["ports"][0]["port"];
    let url = format!("http://trueup-renderer.{NAMESPACE}.svc:{port}");
    assert_eq!(text(&variable(fetcher, "TRUEUP_RENDERER_URL")["value"]), url);

    let policy = named(&objects, "NetworkPolicy", "renderer")?;
    assert_eq!(callers(policy, "render"), ["fetcher"]);
    assert_eq!(policy["spec"]["egress"][1]["to"][0]["ipBlock"]["except"][0], "169.254.0.0/16");
    let on_the_bus = callers(named(&objects, "NetworkPolicy", "nats")?, "client");
    assert_eq!(on_the_bus, ["watcher", "differ", "applier", "gateway", "fetcher"]);

    // ssh needs to find its user, whom the image does not know.
    let objects = rendered(json!({"runAsUser": 1_000_000})).await?;
    ensure!(text(&named(&objects, "ConfigMap", "renderer")?["data"]["passwd"]).contains(":1000000:"));
    assert_eq!(pod_of(&objects, "renderer")?["containers"][0]["volumeMounts"][1]["mountPath"], "/etc/passwd");
    Ok(())
}

#[tokio::test]
async fn the_hook_is_off_by_default_and_needs_a_token() -> Result<()> {
    let objects = rendered(json!({})).await?;
    ensure!(named(&objects, "Service", "hook").is_err());
    ensure!(variable(pod_of(&objects, "fetcher")?, "TRUEUP_HOOK_ADDR").is_null());
    let refusal = rendered(json!({"fetcher": {"hook": {"enabled": true}}})).await.err().context("it is taken")?;
    ensure!(refusal.to_string().contains("needs fetcher.hook.tokenSecret"), "{refusal}");

    let git = json!({"podSelector": {"matchLabels": {"app.kubernetes.io/component": "git"}}});
    let objects =
        rendered(json!({"fetcher": {"hook": {"enabled": true, "tokenSecret": "own", "allowFrom": [git]}}})).await?;
    let (fetcher, service) = (pod_of(&objects, "fetcher")?, &named(&objects, "Service", "hook")?["spec"]);
    assert_eq!(variable(fetcher, "TRUEUP_HOOK_TOKEN")["valueFrom"]["secretKeyRef"]["name"], "own");
    assert_eq!(service["selector"]["app.kubernetes.io/component"], "fetcher");
    assert_eq!(service["ports"][0]["targetPort"], fetcher["containers"][0]["ports"][1]["name"]);
    assert_eq!(callers(named(&objects, "NetworkPolicy", "fetcher")?, "hook"), ["git"]);
    Ok(())
}

#[tokio::test]
async fn sources_are_followed_unless_nats_may_lack_the_fetchers_credentials() -> Result<()> {
    let url = "nats://elsewhere:4222";
    for nats in [
        json!({"passwordsSecret": "own"}),
        json!({"externalUrl": url, "passwordsSecret": "own"}),
        json!({"externalUrl": url, "credsSecret": "own"}),
        json!({"externalUrl": url, "clientCertSecret": "nats-{service}"}),
    ] {
        let all = json!(rendered(json!({"nats": nats})).await?).to_string();
        ensure!(
            !["trueup-fetcher", "trueup-renderer", r#""key":"fetcher""#].iter().any(|it| all.contains(*it)),
            "{nats}"
        );
        let objects = rendered(json!({"nats": nats, "fetcher": {"enabled": true}})).await?;
        pod_of(&objects, "fetcher").and(pod_of(&objects, "renderer"))?;
    }
    ensure!(pod_of(&rendered(json!({"fetcher": {"enabled": false}})).await?, "renderer").is_err());

    // This is all that `--reuse-values` has of them, after a chart that had neither service.
    let (fresh, reused) = (rendered(json!({})).await?, rendered(json!({"fetcher": null, "renderer": null})).await?);
    for service in ["fetcher", "renderer"] {
        assert_eq!(named(&reused, "Deployment", service)?, named(&fresh, "Deployment", service)?);
    }
    Ok(())
}

#[tokio::test]
async fn an_upgrade_adds_the_fetchers_password_and_keeps_the_others() -> Result<()> {
    let world = World::bare().await?;
    let system = world.existing_space(NAMESPACE);
    world.install_chart("--set fetcher.enabled=false").await?;
    system.edit("secret/trueup-nats", json!({"data": {"fetcher": null}})).await?;
    let mut passwords = system.get("secret/trueup-nats").await?["data"].take();
    world.install_chart("--reuse-values --set fetcher.enabled=auto").await?;
    let upgraded = system.get("secret/trueup-nats").await?["data"].take();
    ensure!(!text(&upgraded["fetcher"]).is_empty());
    passwords["fetcher"] = upgraded["fetcher"].clone();
    assert_eq!(upgraded, passwords);

    let token = system.field("secret/trueup-renderer", "/data/token").await?.context("there is no token")?;
    world.install_chart("--reset-values").await?;
    assert_eq!(system.field("secret/trueup-renderer", "/data/token").await?, Some(token));
    Ok(())
}

#[tokio::test]
async fn the_charts_three_node_nats_with_tls_outlasts_the_loss_of_each_node() -> Result<()> {
    let mut world = World::bare().await?;
    world.trueup("install").ok().await?;
    world.install_chart("--set nats.replicas=3,nats.tlsSecret=tls").await?;
    // The API server's own certificate is valid for loopback, and comes with its authority.
    let certificates = world.control_plane.kubeconfig.with_file_name("certs").join("apiserver");
    let file = |ending| certificates.with_extension(ending).display().to_string();
    let config = world.existing_space(NAMESPACE).get("configmap/trueup-nats").await?;
    let config = text(&config["data"]["nats.conf"]).replace("/etc/trueup/tls/tls.key", &file("key"));
    let config =
        config.replace("/etc/trueup/tls/tls.crt", &file("crt")).replace("/etc/trueup/tls/ca.crt", &file("crt"));
    // Routes would need a certificate that is valid for clients too, and this one is not.
    let config = config.lines().filter(|line| !line.starts_with("  tls {")).collect::<Vec<_>>().join("\n");

    let ports = [(); 3].map(|()| anyhow::Ok((free_port()?, free_port()?))).into_iter().collect::<Result<Vec<_>>>()?;
    let local = |value: String| {
        (0..3).fold(value, |value, node| {
            value.replace(
                &format!("trueup-nats-{node}.trueup-nats.{NAMESPACE}.svc:6222"),
                &format!("127.0.0.1:{}", ports[node].1),
            )
        })
    };
    let environment: Vec<_> = world
        .environment_of("statefulset/trueup-nats")
        .await?
        .into_iter()
        .map(|(name, value)| (name, local(value)))
        .collect();
    let mut nodes = Vec::new();
    for (port, route) in &ports {
        let config = world
            .folder
            .write(&format!("{port}.conf"), config.replace("port: 6222", &format!("listen: 127.0.0.1:{route}")))?;
        let mut nats = Run::new(
            tool("nats-server")?,
            &config,
            &format!("--config {} --addr 127.0.0.1 --port {port}", config.display()),
        );
        nats.command.envs(environment.clone());
        nodes.push(Server::start(nats.command, config.with_extension("log"))?);
    }
    let urls = ports.iter().map(|(port, _)| format!("nats://127.0.0.1:{port}")).collect::<Vec<_>>().join(",");
    for name in SERVICES {
        let mut run = Run::new(binary(name)?, &world.control_plane.kubeconfig, "");
        run.command
            .envs(world.environment_of(&format!("deployment/{name}")).await?)
            .env("TRUEUP_NATS_URL", &urls)
            .env("TRUEUP_NATS_CA", file("crt"));
        world.services.push(Service::start(run, &world.folder)?);
    }
    world.ready().await.with_context(|| nodes[0].log())?;
    let (space, _) = seeded(&world).await?;
    for (index, node) in nodes.iter_mut().enumerate() {
        node.kill();
        disturb(&space, index + 1).await?;
        recovered(&space, index + 1).await?;
        node.restart()?;
    }
    space
        .trueup("apply large -f -")
        .objects(&[config_map("large", json!({"text": "\"\n".repeat(400_000)}))])
        .ok()
        .await
        .map(drop)
}
