//! A control plane, a bus and the three services as separate processes.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::Value;
use trueup_core::kubernetes::object::items;
use trueup_runtime::cluster::{Cluster, Request, Settings, Url};
use trueup_sandbox::{ControlPlane, Folder, Nats, Server, Signal, free_port, tool};

use crate::space::reason;
use crate::{Audit, Call, Proxy, Run, Space, binary, eventually};

pub const SERVICES: [&str; 3] = ["trueup-watcher", "trueup-differ", "trueup-applier"];

pub const GATEWAY: &str = "trueup-gateway";

pub struct World {
    pub services: Vec<Service>,
    pub nats: Nats,
    pub control_plane: ControlPlane,
    pub cluster: Cluster,
    pub folder: Folder,
}

pub struct Service {
    pub server: Server,
    /// Of its probes and metrics.
    pub port: u16,
    /// Where it serves the API and the web page, if it is or holds a gateway.
    pub gateway_port: u16,
    /// Where it serves the hook, if it is or holds a fetcher.
    pub hook_port: u16,
}

impl Service {
    /// Starts `run`, which must take the flags of a service.
    pub fn start(mut run: Run, folder: &Folder) -> anyhow::Result<Self> {
        let port = free_port()?;
        let gateway_port = free_port()?;
        run.command.env("TRUEUP_GATEWAY_ADDR", format!("127.0.0.1:{gateway_port}"));
        let hook_port = free_port()?;
        run.command.env("TRUEUP_HOOK_ADDR", format!("127.0.0.1:{hook_port}"));
        run.command.env("TRUEUP_ADMIN_ADDR", format!("127.0.0.1:{port}"));
        let server = Server::start(run.command, folder.path().join(format!("{port}.log")))?;
        Ok(Self { server, port, gateway_port, hook_port })
    }

    pub async fn probe(&self, path: &str) -> anyhow::Result<String> {
        crate::probe(self.port, path).await
    }

    /// The value of a metric, which is named with its labels.
    pub async fn metric(&self, name: &str) -> anyhow::Result<f64> {
        let metrics = self.probe("/metrics").await?;
        Ok(metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')).map_or(Ok(0.0), str::parse)?)
    }

    /// Waits until `/readyz` answers with this text in it.
    pub async fn readyz_says(&self, wanted: &str) -> anyhow::Result<()> {
        let says = async || {
            let reply = self.probe("/readyz").await?;
            ensure!(reply.contains(wanted), "{reply}");
            Ok(())
        };
        eventually(says)
            .await
            .with_context(|| format!("/readyz should say {wanted:?}. The log:\n{}", self.server.log()))
    }

    pub async fn ready(&self) -> anyhow::Result<()> {
        self.readyz_says("200 OK").await
    }

    /// Expects that it has neither exited nor panicked.
    pub fn is_unharmed(&mut self) -> anyhow::Result<()> {
        let status = self.server.exit_status();
        let log = self.server.log();
        let last_words = log.lines().last().unwrap_or_default();
        ensure!(status.is_none(), "a service has exited with {status:?}: {last_words}");
        let panic = log.lines().find(|line| line.contains("panicked"));
        ensure!(panic.is_none(), "a service has panicked: {panic:?}");
        Ok(())
    }

    /// Sends SIGTERM, and expects a clean exit.
    pub async fn stop(&mut self) -> anyhow::Result<()> {
        self.server.signal(Signal::TERM)?;
        let status = eventually(async || self.server.exit_status().context("it has not stopped")).await?;
        ensure!(status.success(), "it has ended with {status}:\n{}", self.server.log());
        Ok(())
    }
}

impl World {
    /// The servers alone, with nothing installed.
    pub async fn bare() -> anyhow::Result<Self> {
        Self::servers(true).await
    }

    pub async fn servers(audit: bool) -> anyhow::Result<Self> {
        Self::servers_with(audit, "").await
    }

    /// With more flags for the API server.
    pub async fn servers_with(audit: bool, flags: &str) -> anyhow::Result<Self> {
        let (control_plane, nats) = tokio::try_join!(ControlPlane::start_with(audit, flags), Nats::start())?;
        let cluster = Cluster::new(
            &Settings { kubeconfig: Some(control_plane.kubeconfig.clone().into()), context: None },
            "test",
        )
        .await?;
        Ok(Self { services: Vec::new(), nats, control_plane, cluster, folder: Folder::new()? })
    }

    /// The servers with trueup installed, and no service running.
    pub async fn installed() -> anyhow::Result<Self> {
        let world = Self::bare().await?;
        world.trueup("install").ok().await?;
        Ok(world)
    }

    pub async fn start() -> anyhow::Result<Self> {
        let mut world = Self::installed().await?;
        world.add_services()?;
        world.ready().await?;
        Ok(world)
    }

    /// Starts one more replica of each service, with debug logs.
    pub fn add_services(&mut self) -> anyhow::Result<()> {
        self.add_services_with(&[])
    }

    pub fn add_services_with(&mut self, environment: &[(&str, &str)]) -> anyhow::Result<()> {
        for name in SERVICES {
            self.add_service(name, environment)?;
        }
        Ok(())
    }

    pub fn add_service(&mut self, name: &str, environment: &[(&str, &str)]) -> anyhow::Result<&Service> {
        let needs_cluster = !["trueup-differ", crate::sources::RENDERER].contains(&name);
        let kubeconfig = if needs_cluster { &self.control_plane.kubeconfig } else { Path::new("/nonexistent") };
        let mut run = Run::new(binary(name)?, kubeconfig, "");
        run.command.env("TRUEUP_NATS_URL", &self.nats.url).env("RUST_LOG", "debug,hyper_util=info,tower=info");
        run.command.envs(environment.iter().copied());
        Ok(self.services.push_mut(Service::start(run, &self.folder)?))
    }

    /// Writes the administrator's kubeconfig, as `edit` leaves its one cluster and its one user.
    pub fn kubeconfig_with(&self, edit: impl FnOnce(&mut Value, &mut Value)) -> anyhow::Result<PathBuf> {
        let mut config: Value = serde_json::from_slice(&std::fs::read(&self.control_plane.kubeconfig)?)?;
        let mut user = config["users"][0]["user"].take();
        edit(&mut config["clusters"][0]["cluster"], &mut user);
        config["users"][0]["user"] = user;
        self.folder.write(&format!("{}.kubeconfig", rand::random::<u32>()), config.to_string())
    }

    /// The same, by way of a proxy of its own.
    pub async fn proxied_kubeconfig(&self) -> anyhow::Result<(PathBuf, Proxy)> {
        let proxy = Proxy::start(self.control_plane.api_port).await?;
        Ok((self.kubeconfig_with(|cluster, _| cluster["server"] = proxy.url().into())?, proxy))
    }

    /// Starts one replica of each service with another kubeconfig, and waits until all are ready.
    pub async fn start_services_using(&mut self, kubeconfig: &Path) -> anyhow::Result<()> {
        self.add_services_with(&[("KUBECONFIG", &kubeconfig.to_string_lossy())])?;
        self.ready().await
    }

    /// Starts a replica that has another kubeconfig, and returns its index.
    pub fn add_service_using(&mut self, name: &str, kubeconfig: &Path) -> anyhow::Result<usize> {
        self.add_service(name, &[("KUBECONFIG", &kubeconfig.to_string_lossy())])?;
        Ok(self.services.len() - 1)
    }

    /// The token of a new ServiceAccount that may read the Bundles of a namespace.
    pub async fn reader_of(&self, namespace: &str) -> anyhow::Result<String> {
        let space = self.existing_space(namespace);
        for command in [
            "create serviceaccount reader".to_owned(),
            "create role reader --verb=get,list --resource=bundles.trueup.dev".to_owned(),
            format!("create rolebinding reader --role=reader --serviceaccount={namespace}:reader"),
        ] {
            space.kubectl(&command).ok().await?;
        }
        let may_list = format!("auth can-i list bundles.trueup.dev --as system:serviceaccount:{namespace}:reader");
        eventually(async || space.kubectl(&may_list).ok().await).await?;
        Ok(space.kubectl("create token reader").ok().await?.stdout.trim().into())
    }

    pub async fn ready(&self) -> anyhow::Result<()> {
        futures::future::try_join_all(self.services.iter().map(Service::ready)).await?;
        Ok(())
    }

    pub async fn stop_services(&mut self) -> anyhow::Result<()> {
        futures::future::try_join_all(self.services.iter_mut().map(Service::stop)).await?;
        Ok(())
    }

    /// Starts the services again, and waits until they are ready.
    pub async fn start_services(&mut self) -> anyhow::Result<()> {
        for service in &mut self.services {
            service.server.restart()?;
        }
        self.ready().await
    }

    /// Stops and starts every service, and expects that to write nothing: to no object, and to no Bundle that is in sync.
    pub async fn restart_writes_nothing(&mut self, counts: impl Fn(&Call) -> bool) -> anyhow::Result<()> {
        self.stop_services().await?;
        let mut audit = self.audit()?;
        self.start_services().await?;
        self.has_caught_up().await?;
        eventually(async || self.audit()?.expect_none(&counts).await).await?;
        audit.expect_none(|call| counts(call) && call.is_write()).await
    }

    /// Waits until the differs have found as many objects in sync as the statuses claim. It writes nothing.
    pub async fn has_caught_up(&self) -> anyhow::Result<()> {
        eventually(async || {
            let bundles = self.cluster.json(Request::get(Url::bundles(""))).await?;
            let synced =
                items(&bundles["items"]).iter().filter(|bundle| reason(&bundle["status"], "Synced") == "InSync");
            let wanted: f64 = synced.filter_map(|bundle| bundle["status"]["counts"]["objects"].as_f64()).sum();
            let (mut partitions, mut found) = (0.0, 0.0);
            for service in &self.services {
                partitions += service.metric("trueup_partitions").await?;
                found += service.metric(r#"trueup_objects{condition="Synced",reason="InSync"}"#).await?;
            }
            ensure!(
                partitions == 16.0 && found >= wanted,
                "{partitions} partitions have {found} of {wanted} objects in sync"
            );
            Ok(())
        })
        .await
    }

    pub fn logs(&self) -> String {
        self.services.iter().map(|service| service.server.log()).collect()
    }

    pub fn audit(&self) -> anyhow::Result<Audit> {
        Audit::from_now(&self.control_plane.audit_log)
    }

    pub fn trueup(&self, arguments: &str) -> Run {
        Run::new(binary("trueup").expect("trueup is built"), &self.control_plane.kubeconfig, arguments)
    }

    pub fn kubectl(&self, arguments: &str) -> Run {
        Run::new(tool("kubectl").expect("kubectl is installed"), &self.control_plane.kubeconfig, arguments)
    }

    /// A new namespace, whose ServiceAccount may do anything.
    pub async fn space(&self, namespace: &str) -> anyhow::Result<Space> {
        self.trueup(&format!("grant --cluster -n {namespace}")).ok().await?;
        Ok(self.existing_space(namespace))
    }

    /// The same, in which the Bundle `app` has been applied with so many of [`crate::config_maps`].
    pub async fn space_with_maps(&self, namespace: &str, count: usize) -> anyhow::Result<Space> {
        let space = self.space(namespace).await?;
        space.trueup("apply app -f -").objects(&crate::config_maps(count)).ok().await?;
        Ok(space)
    }

    pub fn existing_space(&self, namespace: &str) -> Space {
        Space::new(namespace, &self.cluster, &self.control_plane)
    }
}
