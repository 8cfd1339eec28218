//! Installs the Helm chart, and runs its pods' programs here, with only their ServiceAccounts and passwords.

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use trueup_core::kubernetes::object::{items, text};
use trueup_sandbox::{Server, free_port, tool};

use crate::{GATEWAY, Proxy, Run, SERVICES, Service, World, binary, project};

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
        world.run_chart(None).await?;
        Ok(world)
    }

    /// Runs the pods of the chart that is installed. With a proxy, that is their way to the API server.
    pub async fn run_chart(&mut self, proxy: Option<&Proxy>) -> Result<()> {
        let config = self.existing_space(NAMESPACE).get("configmap/trueup-nats").await?;
        let port = free_port()?;
        let config = self.folder.write("nats.conf", text(&config["data"]["nats.conf"]))?;
        let mut nats = Run::new(
            tool("nats-server")?,
            &config,
            &format!("--config {} --addr 127.0.0.1 --port {port}", config.display()),
        );
        nats.command.envs(self.environment_of("statefulset/trueup-nats").await?);
        self.nats.server = Server::start(nats.command, self.folder.path().join("nats.log"))?;
        self.nats.url = format!("nats://127.0.0.1:{port}");

        let renderer = format!("127.0.0.1:{}", free_port()?);
        for name in SERVICES.into_iter().chain([GATEWAY, "trueup-fetcher", "trueup-renderer"]) {
            let Some(mut deployment) = self.existing_space(NAMESPACE).find(&format!("deployment/{name}")).await? else {
                continue;
            };
            let pod = deployment["spec"]["template"]["spec"].take();
            let kubeconfig = self.folder.path().join(format!("{name}.kubeconfig"));
            if pod["automountServiceAccountToken"] == true {
                let mut config: Value =
                    serde_json::from_str(&self.kubeconfig_of(NAMESPACE, text(&pod["serviceAccountName"])).await?)?;
                config["clusters"][0]["cluster"]["proxy-url"] = json!(proxy.map(Proxy::url));
                std::fs::write(&kubeconfig, config.to_string())?;
            }
            let mut run = Run::new(binary(text(&pod["containers"][0]["command"][0]))?, &kubeconfig, "");
            for (variable, value) in self.environment_of(&format!("deployment/{name}")).await? {
                let local = match variable.as_str() {
                    "TRUEUP_NATS_URL" => self.nats.url.clone(),
                    "TRUEUP_RENDERER_ADDR" => renderer.clone(),
                    "TRUEUP_RENDERER_URL" => format!("http://{renderer}"),
                    "TRUEUP_HOOK_ADDR" => "127.0.0.1:0".into(),
                    _ => value,
                };
                run.command.env(variable, local);
            }
            self.services.push(Service::start(run, &self.folder)?);
        }
        self.ready().await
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
