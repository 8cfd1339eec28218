//! The real `docker-compose.yaml` and Dockerfile, on the images from `scripts/stand-in-images.sh`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trueup_core::kubernetes::object::{items, text};
use trueup_e2e::sources::{Workbench, map};
use trueup_e2e::{Run, binary, config_map, eventually, http, project};
use trueup_sandbox::{Folder, GitServer, free_port, tool};

const IMAGES: [(&str, &str); 13] = [
    ("BUILDER", "builder"),
    ("SHELL", "shell"),
    ("RUNTIME", "runtime"),
    ("TOOLS", "tools"),
    ("KUSTOMIZE", "kustomize"),
    ("HELM", "helm"),
    ("SOPS", "sops"),
    ("COSIGN", "cosign"),
    ("NATS", "nats"),
    ("JAEGER", "jaeger"),
    ("ETCD", "etcd"),
    ("KUBE_APISERVER", "kube-apiserver"),
    ("KUBE_CONTROLLER_MANAGER", "kube-controller-manager"),
];

const HOOK_TOKEN: &str = "the-hooks-token";

/// A copy of the project, so that a developer's own stack and kubeconfig are left alone.
struct Stack {
    folder: Folder,
    name: String,
    ports: [u16; 4],
    own_kubeconfig: Option<PathBuf>,
}

impl Stack {
    async fn new() -> Result<Self> {
        let (folder, ports) = (Folder::new()?, [free_port()?, free_port()?, free_port()?, free_port()?]);
        let parts = ["docker-compose.yaml", ".dockerignore", "deploy", "examples"].map(project).join(" ");
        Run::new("cp", Path::new("/nonexistent"), &format!("-R {parts} {}", folder.path().display())).ok().await?;
        Ok(Self { folder, name: format!("trueup-test-{}", ports[0]), ports, own_kubeconfig: None })
    }

    fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join(".compose/kubeconfig")
    }

    fn run(&self, program: impl AsRef<std::ffi::OsStr>, arguments: &str) -> Run {
        Run::new(program, &self.kubeconfig(), arguments)
    }

    fn compose(&self, arguments: &str) -> Run {
        let mut run = match tool("docker-compose") {
            Ok(program) => self.run(program, arguments),
            Err(_) => self.run("docker", &format!("compose {arguments}")),
        };
        run.command
            .current_dir(self.folder.path())
            .env("COMPOSE_PROJECT_NAME", &self.name)
            .env("COMPOSE_HTTP_TIMEOUT", "300");
        run.command
            .envs(IMAGES.map(|(variable, image)| (format!("{variable}_IMAGE"), format!("trueup-stand-in/{image}"))));
        run.command.env("TRUEUP_IMAGE", &self.name).env("TRUEUP_SETUP_IMAGE", format!("{}-setup", self.name));
        run.command
            .env("TRUEUP_RENDERER_IMAGE", format!("{}-renderer", self.name))
            .env("TRUEUP_RENDERER_TOKEN", "the-renderers-token")
            .env("TRUEUP_HOOK_TOKEN", HOOK_TOKEN);
        run.command
            .env("TRUEUP_API_PORT", self.ports[0].to_string())
            .env("TRUEUP_JAEGER_PORT", self.ports[1].to_string())
            .env("TRUEUP_GATEWAY_PORT", self.ports[2].to_string())
            .env("TRUEUP_HOOK_PORT", self.ports[3].to_string());
        run.command.envs(self.own_kubeconfig.iter().map(|path| ("TRUEUP_KUBECONFIG", path)));
        run
    }

    async fn containers(&self, service: &str) -> Result<Vec<Value>> {
        let ids = self.compose(&format!("ps -q {service}")).ok().await?.stdout;
        Ok(items(&self.run("docker", &format!("inspect {ids}")).ok().await?.json()?).to_vec())
    }

    async fn repairs(&self, replicas: usize) -> Result<()> {
        let kubectl = |arguments: &str| anyhow::Ok(self.run(tool("kubectl")?, &format!("-n example {arguments}")));
        kubectl(&format!("scale deployment/shop --replicas={replicas}"))?.ok().await?;
        kubectl("wait deployment/shop --for=jsonpath={.spec.replicas}=2 --timeout=60s")?.ok().await.map(drop)
    }

    /// The interval is an hour, so only the hook can bring the later commits.
    async fn follows_pushes(&self) -> Result<()> {
        let renderer = self.containers("renderer").await?.pop().context("there is no renderer")?;
        let networks = renderer["NetworkSettings"]["Networks"].as_object().context("it has no networks")?;
        let own = ["rendering", "sources"].map(|network| format!("{}_{network}", self.name));
        ensure!(networks.keys().all(|network| own.contains(network)), "the renderer is on {networks:?}");
        ensure!(items(&renderer["Mounts"]).iter().all(|mount| mount["Type"] == "tmpfs"), "{}", renderer["Mounts"]);
        // With -G, ssh looks its user up and connects to nothing.
        self.run("docker", &format!("exec {} ssh -G localhost", text(&renderer["Id"]))).ok().await?;

        // The gateway of the stack's own network is this machine.
        let gateway = text(&renderer["NetworkSettings"]["Networks"][&own[1]]["Gateway"]).parse()?;
        let server = GitServer::start_on(gateway).await?;
        let repository = server.repository("deploy")?;
        repository.write("app/kustomization.yaml", "namePrefix: built-\nresources: [map.yaml]\n")?;
        let push = |value: &str| {
            repository.write("app/map.yaml", config_map("map", json!({"value": value})).to_string())?;
            repository.push(value)
        };
        push("first")?;
        let apply = format!("apply pushed -n example --git {} --path app --interval 1h", repository.url);
        self.run(binary("trueup")?, &apply).ok().await?;

        let hook = format!("http://127.0.0.1:{}/hook", self.ports[3]);
        ensure!(http()?.post(&hook).bearer_auth("wrong").send().await?.status().as_u16() == 401);
        for value in ["second", "third"] {
            let commit = push(value)?;
            http()?.post(&hook).bearer_auth(HOOK_TOKEN).send().await?.error_for_status()?;
            for (object, field, wanted) in [
                ("bundles.trueup.dev/pushed", "status.source.resolved", commit.as_str()),
                ("configmap/built-map", "data.value", value),
            ] {
                let wait = format!("-n example wait {object} --for=jsonpath={{.{field}}}={wanted} --timeout=60s");
                self.run(tool("kubectl")?, &wait).ok().await?;
            }
        }

        // The image has helm and sops too, and they work under the container's own confinement.
        let bench = Workbench::new()?;
        let (key, recipient) = bench.age_key("key").await?;
        self.run(tool("kubectl")?, "-n example create secret generic keys --from-file a.agekey=/dev/stdin")
            .stdin(key)
            .ok()
            .await?;
        repository.write("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}")?;
        repository
            .write("chart/values.yaml", bench.encrypt(&recipient, "values.yaml", "name: decrypted", "").await?)?;
        repository.write("chart/templates/map.yaml", map("'{{ .Values.name }}'", "a"))?;
        repository.push("Add a chart")?;
        let apply = format!("apply chart -n example --git {} --path chart --decrypt keys", repository.url);
        self.run(binary("trueup")?, &apply).ok().await?.says(&["+ ConfigMap decrypted", "1 created"])?;
        Ok(())
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        let _ = self.compose("down --volumes --timeout 1").command.output();
        let _ = self.run("docker", &format!("rmi {0} {0}-setup {0}-renderer", self.name)).command.output();
    }
}

async fn play(stack: &mut Stack) -> Result<()> {
    stack.compose("up --detach --build --scale watcher=2 --scale differ=3 --scale applier=3").ok().await?;
    eventually(async || {
        let containers = stack.containers("watcher differ applier gateway fetcher renderer nats jaeger etcd").await?;
        let healthy = containers.iter().filter(|container| container["State"]["Health"]["Status"] == "healthy").count();
        ensure!(healthy == 14, "{healthy} of 14 containers are healthy");
        Ok(())
    })
    .await?;
    for container in stack.containers("").await? {
        let bindings = container["HostConfig"]["PortBindings"].as_object().into_iter().flat_map(|ports| ports.values());
        ensure!(
            bindings.flat_map(items).all(|binding| binding["HostIp"] == "127.0.0.1"),
            "{} is open to the network",
            container["Name"]
        );
    }
    let trueup = |arguments: &str| anyhow::Ok(stack.run(binary("trueup")?, arguments));
    eventually(async || trueup("status -n example")?.ok().await?.says(&["InSync"])).await?;
    stack.repairs(5).await?;
    let token = stack.run(tool("kubectl")?, "create token trueup -n example").ok().await?.stdout;
    eventually(async || {
        let mut events = trueup(&format!("events -n example --gateway http://127.0.0.1:{}", stack.ports[2]))?;
        events.command.env("TRUEUP_TOKEN", &token);
        events.ok().await?.says(&["Repaired"])
    })
    .await?;
    stack.follows_pushes().await?;

    let mut victims = Vec::new();
    for service in ["watcher", "differ", "applier"] {
        for container in stack.containers(service).await? {
            ensure!(container["Config"]["User"] == "65532:65532");
            let log = stack.run("docker", &format!("logs {}", text(&container["Id"]))).ok().await?.stderr;
            if service == "applier"
                || log.contains("watcher is active") && !log.contains("standing by")
                || log.contains("repaired")
            {
                victims.push(text(&container["Id"]).to_owned());
                break;
            }
        }
    }
    ensure!(victims.len() == 3, "the replicas that did the work were not found");
    stack.run("docker", &format!("kill {}", victims.join(" "))).ok().await?;
    stack.repairs(6).await?;

    // The stack's own cluster stands in for the user's. The example must not be put there again.
    trueup("delete shop -n example")?.ok().await?;
    let own = std::fs::read_to_string(stack.kubeconfig())?
        .replace(&format!("127.0.0.1:{}", stack.ports[0]), "kubernetes:6443");
    stack.own_kubeconfig = Some(stack.folder.write("own", own)?);
    stack.compose("run --rm --no-deps install").ok().await?.says(&["the cluster that TRUEUP_KUBECONFIG names"])?;
    stack.run(binary("trueup")?, "status shop -n example").exits(2).await.map(drop)
}

#[tokio::test]
async fn a_scaled_stack_follows_git_and_repairs_drift_before_and_after_losing_a_replica_of_each_service() -> Result<()>
{
    let mut stack = Stack::new().await?;
    match play(&mut stack).await {
        Ok(()) => Ok(()),
        Err(error) => Err(error).context(stack.compose("logs --no-color --tail 8").run().await?.stdout),
    }
}

#[test]
fn no_two_services_build_one_image() -> Result<()> {
    let file = trueup_e2e::yaml(&std::fs::read_to_string(project("docker-compose.yaml"))?)?.remove(0);
    let services = file["services"].as_object().context("there are no services")?.values();
    let mut built: Vec<_> =
        services.filter(|service| !service["build"].is_null()).map(|service| &service["image"]).collect();
    built.sort_by_key(|image| text(image));
    ensure!(!built.is_empty() && built.windows(2).all(|pair| pair[0] != pair[1]), "{built:?}");
    Ok(())
}
