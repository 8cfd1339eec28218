//! The Helm chart, on a real API server.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use trueup_core::kubernetes::object::{items, text};
use trueup_core::protocol::message::Lane;
use trueup_e2e::chart::NAMESPACE;
use trueup_e2e::{Run, SERVICES, Service, World, binary, config_map, eventually, project};
use trueup_proto::subject;
use trueup_runtime::Readiness;
use trueup_runtime::bus::{Bus, Settings};
use trueup_sandbox::{Server, free_port, tool};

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
    ];
    for (user, action, is_allowed) in table {
        eventually(async || {
            space.kubectl(&format!("auth can-i {action} --as {user}")).exits(i32::from(!is_allowed)).await
        })
        .await?;
    }

    for (service, may_command) in [("watcher", false), ("applier", false), ("gateway", false), ("differ", true)] {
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
    let everything = "--set differ.autoscaling.enabled=true,nats.replicas=3,nats.tlsSecret=tls,otlp.endpoint=http://collector:4317,otlp.sampleRatio=0,gateway.tlsSecret=serving";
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
    let is_selected = |service: &&serde_json::Value| {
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
