//! Two replicas of each service, three NATS nodes and a control plane, with a proxy on every path between them.

use std::cell::RefCell;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use trueup_e2e::churn::{NAMESPACE, PUSH_NAMESPACE, ROLLOUT_NAMESPACE, SURVIVOR_NAMESPACES};
use trueup_e2e::sources::{FETCHER, RENDERER};
use trueup_e2e::webhook::Webhook;
use trueup_e2e::{Clock, Plugin, Proxy, RevocableToken, Run, SERVICES, Service, binary, eventually, probe};
use trueup_runtime::cluster::{Cluster, Request, Settings, Url};
use trueup_sandbox::{ControlPlane, Folder, Nats, free_port};

pub const SENTINEL_NAMESPACE: &str = "sentinel";
/// That of the services' own ServiceAccount.
pub const SERVICES_NAMESPACE: &str = "services";

/// With its cache, the server would go on serving watches from revisions that etcd has compacted.
const UNCACHED: &str = "--watch-cache-sizes=configmaps#0,secrets#0";

/// A fault holds the lock of what it disturbs, so that two never undo each other.
pub struct Rig {
    pub replicas: Vec<Replica>,
    pub nodes: Mutex<Vec<Nats>>,
    pub webhook: Mutex<Webhook>,
    pub throttle: Mutex<()>,
    pub etcd: Mutex<()>,
    pub crd: Mutex<()>,
    pub control_plane: RefCell<ControlPlane>,
    /// It gives all replicas their token.
    pub plugin: Plugin,
    pub token: RefCell<RevocableToken>,
    pub cluster: Cluster,
    _folder: Folder,
}

pub struct Replica {
    pub name: String,
    pub service: RefCell<Service>,
    pub process: Mutex<()>,
    /// The differ and the renderer have none.
    pub to_api: Option<Proxy>,
    pub to_nodes: Vec<Proxy>,
    /// Only the differ has one.
    pub clock: Option<Clock>,
}

impl Replica {
    pub async fn probe(&self, path: &str) -> Result<String> {
        let port = self.service.borrow().port;
        probe(port, path).await
    }
}

impl Rig {
    pub async fn start() -> Result<Self> {
        let (control_plane, nodes) =
            tokio::try_join!(ControlPlane::start_with(true, UNCACHED), Nats::start_cluster(3))?;
        let (admin, folder) = (&control_plane.kubeconfig, Folder::new()?);
        let cluster = Cluster::new(&Settings { kubeconfig: Some(admin.into()), context: None }, "test").await?;
        for arguments in ["install", &format!("grant --cluster -n {SERVICES_NAMESPACE}")] {
            Run::new(binary("trueup")?, admin, arguments).ok().await?;
        }
        for namespace in
            SURVIVOR_NAMESPACES.into_iter().chain([NAMESPACE, PUSH_NAMESPACE, ROLLOUT_NAMESPACE, SENTINEL_NAMESPACE])
        {
            Run::new(binary("trueup")?, admin, &format!("grant -n {namespace}")).ok().await?;
        }
        // The server never throttles an administrator, so the services get an account.
        let (plugin, token) = (Plugin::new()?, RevocableToken::new(admin, SERVICES_NAMESPACE).await?);
        plugin.give(json!({"token": token.text}))?;
        let mut config: Value = serde_json::from_slice(&std::fs::read(admin)?)?;
        config["users"][0]["user"] = plugin.user();

        let mut replicas = Vec::new();
        let programs = [&SERVICES[..], &[RENDERER, FETCHER]].concat();
        // Each fetcher has a renderer of its own.
        let renderers = [free_port()?, free_port()?].map(|port| format!("127.0.0.1:{port}"));
        for (number, program) in programs.iter().cycle().take(2 * programs.len()).enumerate() {
            let name = format!("{program}-{}", number / programs.len());
            let (mut to_api, mut kubeconfig) = (None, "/nonexistent".into());
            if !["trueup-differ", RENDERER].contains(program) {
                let port = to_api.insert(Proxy::start(control_plane.api_port).await?).port;
                config["clusters"][0]["cluster"]["server"] = format!("https://127.0.0.1:{port}").into();
                kubeconfig = folder.write(&name, config.to_string())?;
            }
            let (mut to_nodes, mut urls) = (Vec::new(), Vec::new());
            for node in &nodes {
                let proxy = Proxy::start(node.port).await?;
                urls.push(format!("{}:{}", node.url.rsplit_once(':').context("it has no port")?.0, proxy.port));
                to_nodes.push(proxy);
            }
            let mut run = Run::new(binary(program)?, &kubeconfig, "");
            run.command.env("TRUEUP_NATS_URL", urls.join(",")).env("RUST_LOG", "info,trueup=debug");
            let mut clock = None;
            let renderer = &renderers[number / programs.len()];
            run.command.env("TRUEUP_RENDERER_ADDR", renderer).env("TRUEUP_RENDERER_URL", format!("http://{renderer}"));
            if *program == "trueup-differ" {
                run.command.envs(clock.insert(Clock::new(&folder)?).environment()?);
            }
            let service = Service::start(run, &folder)?;
            service.ready().await?;
            replicas.push(Replica {
                name,
                service: service.into(),
                process: Mutex::default(),
                to_api,
                to_nodes,
                clock,
            });
        }
        Ok(Self {
            replicas,
            nodes: nodes.into(),
            webhook: Webhook::start(&cluster, &control_plane, NAMESPACE).await?.into(),
            plugin,
            token: token.into(),
            throttle: Mutex::default(),
            etcd: Mutex::default(),
            crd: Mutex::default(),
            control_plane: control_plane.into(),
            cluster,
            _folder: folder,
        })
    }

    pub fn replicas_of(&self, service: &str) -> impl Iterator<Item = &Replica> {
        self.replicas.iter().filter(move |replica| replica.name.contains(service))
    }

    /// Those that watch the cluster at all times. A fetcher that stands by does not.
    pub fn watching_replicas(&self) -> impl Iterator<Item = &Replica> {
        self.replicas_of("watcher").chain(self.replicas_of("applier"))
    }

    pub async fn api_server_answers(&self) -> Result<()> {
        eventually(async || Ok(self.cluster.send(Request::get(Url::bundles(""))).await?)).await.map(drop)
    }

    /// Under these faults the API server has been seen to crash. That is not for trueup to answer for, so it is started
    /// again, as a kubelet would.
    pub async fn keep_api_server_up(&self) -> Result<()> {
        loop {
            tokio::time::sleep(Duration::from_millis(250)).await;
            let server = &mut self.control_plane.borrow_mut().api_server;
            if let Some(status) = server.exit_status() {
                let log = server.log();
                let why = log.lines().rfind(|line| line.starts_with("panic") || line.starts_with("fatal"));
                println!("the API server has ended by itself, with {status}: {}", why.unwrap_or("it gives no reason"));
                server.restart()?;
            }
        }
    }

    /// Kills every replica and starts it again. Returns a moment at which none was running.
    pub fn restart_services(&self) -> Result<Timestamp> {
        for replica in &self.replicas {
            replica.service.borrow_mut().server.kill();
        }
        let all_down = Timestamp::now();
        for replica in &self.replicas {
            replica.service.borrow_mut().server.restart()?;
        }
        Ok(all_down)
    }

    /// How often the server has answered a watch of the services with 410.
    pub fn expired_watches(&self) -> usize {
        let clients = self.replicas.iter().filter(|replica| replica.to_api.is_some());
        clients.map(|replica| replica.service.borrow().server.log().matches("a watch has expired").count()).sum()
    }

    pub fn save_logs(&self, folder: &Path) -> Result<()> {
        std::fs::create_dir_all(folder)?;
        for replica in &self.replicas {
            std::fs::write(folder.join(format!("{}.log", replica.name)), replica.service.borrow().server.log())?;
        }
        std::fs::write(folder.join("kube-apiserver.log"), self.control_plane.borrow().api_server.log())?;
        std::fs::copy(&self.control_plane.borrow().audit_log, folder.join("audit.log"))?;
        Ok(())
    }
}
