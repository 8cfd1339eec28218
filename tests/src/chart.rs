//! Installs the Helm chart, and runs its pods' programs here, with only their ServiceAccounts and passwords.

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use trueup_core::kubernetes::object::{items, text};
use trueup_sandbox::{Server, free_port, tool};

use crate::{GATEWAY, Run, SERVICES, Service, World, binary, project};

pub const NAMESPACE: &str = "trueup-system";

impl World {
    pub fn helm(&self, arguments: &str) -> Result<Run> {
        let mut run = Run::new(tool("helm")?, &self.control_plane.kubeconfig, &format!("-n {NAMESPACE} {arguments}"));
        run.command.envs(["CACHE", "CONFIG", "DATA"].map(|home| (format!("HELM_{home}_HOME"), self.folder.path())));
        Ok(run)
    }

    pub async fn install_chart(&self, flags: &str) -> Result<()> {
        self.helm(&format!("upgrade --install trueup {} --create-namespace {flags}", project("deploy/helm/trueup")))?
            .ok()
            .await?;
        Ok(())
    }

    /// A world in which the chart, and not `trueup install`, has set up everything.
    pub async fn from_chart() -> Result<Self> {
        let mut world = Self::bare().await?;
        world.install_chart("").await?;
        let config = world.existing_space(NAMESPACE).get("configmap/trueup-nats").await?;
        let port = free_port()?;
        let config = world.folder.write("nats.conf", text(&config["data"]["nats.conf"]))?;
        let mut nats = Run::new(
            tool("nats-server")?,
            &config,
            &format!("--config {} --addr 127.0.0.1 --port {port}", config.display()),
        );
        nats.command.envs(world.environment_of("statefulset/trueup-nats").await?);
        world.nats.server = Server::start(nats.command, world.folder.path().join("nats.log"))?;
        world.nats.url = format!("nats://127.0.0.1:{port}");

        for name in SERVICES.into_iter().chain([GATEWAY]) {
            let pod =
                world.existing_space(NAMESPACE).get(&format!("deployment/{name}")).await?["spec"]["template"]["spec"]
                    .take();
            let kubeconfig = world.folder.path().join(format!("{name}.kubeconfig"));
            if pod["automountServiceAccountToken"] == true {
                std::fs::write(&kubeconfig, world.kubeconfig_of(NAMESPACE, text(&pod["serviceAccountName"])).await?)?;
            }
            let mut run = Run::new(binary(text(&pod["containers"][0]["command"][0]))?, &kubeconfig, "");
            run.command
                .envs(world.environment_of(&format!("deployment/{name}")).await?)
                .env("TRUEUP_NATS_URL", &world.nats.url);
            world.services.push(Service::start(run, &world.folder)?);
        }
        world.ready().await?;
        Ok(world)
    }

    /// A kubeconfig with the token of a ServiceAccount.
    pub async fn kubeconfig_of(&self, namespace: &str, account: &str) -> Result<String> {
        let mut config: Value = serde_json::from_slice(&std::fs::read(&self.control_plane.kubeconfig)?)?;
        config["users"][0]["user"] =
            json!({"token": self.kubectl(&format!("create token -n {namespace} {account}")).ok().await?.stdout.trim()});
        Ok(config.to_string())
    }

    /// The variables that a kubelet would give the container of one of the chart's workloads.
    pub async fn environment_of(&self, workload: &str) -> Result<Vec<(String, String)>> {
        let space = self.existing_space(NAMESPACE);
        let mut environment = Vec::<(String, String)>::new();
        for variable in
            items(&space.field(workload, "/spec/template/spec/containers/0/env").await?.context("it has no env")?)
        {
            let value = match &variable["valueFrom"]["secretKeyRef"] {
                Value::Null => environment.iter().fold(text(&variable["value"]).to_owned(), |value, (name, known)| {
                    value.replace(&format!("$({name})"), known)
                }),
                source => {
                    let secret = space.get(&format!("secret/{}", text(&source["name"]))).await?;
                    String::from_utf8(STANDARD.decode(text(&secret["data"][text(&source["key"])]))?)?
                }
            };
            environment.push((text(&variable["name"]).into(), value));
        }
        Ok(environment)
    }
}
