//! A real node, on the host that `scripts/on-own-host.sh` makes: containerd, a kubelet, kube-proxy and CoreDNS.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use trueup_e2e::{Run, World, eventually};
use trueup_sandbox::{Server, tool};

pub const ADDRESS: &str = "10.244.0.1";
const SOCKET: &str = "/run/containerd/containerd.sock";

pub struct Node {
    pub world: World,
    servers: Vec<(&'static str, Server)>,
}

/// Lets the pods reach a port of loopback, for as long as the test runs.
async fn forward(port: u16) -> Result<()> {
    let listener = TcpListener::bind((ADDRESS, port)).await?;
    tokio::spawn(async move {
        while let Ok((mut pod, _)) = listener.accept().await {
            tokio::spawn(async move {
                let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
                pod.set_nodelay(true).and(server.set_nodelay(true))?;
                tokio::io::copy_bidirectional(&mut pod, &mut server).await
            });
        }
    });
    Ok(())
}

impl Node {
    /// `folder` has the images and the CNI plugins.
    pub async fn start(folder: &str) -> Result<Self> {
        let is_own_host = std::fs::read_to_string("/proc/1/cmdline")?.contains("on-own-host.sh");
        ensure!(is_own_host, "a kubelet would change this machine; run ./dev test-pods");
        let flags = format!(
            "--advertise-address={ADDRESS} --endpoint-reconciler-type=lease
             --kubelet-preferred-address-types=InternalIP --enable-admission-plugins=ServiceAccount"
        );
        let mut node = Self { world: World::servers_with(true, &flags).await?, servers: Vec::new() };
        forward(node.world.control_plane.api_port).await?;
        node.configure(folder)?;
        node.run("containerd", "--config containerd.toml")?;
        let import = format!("--address {SOCKET} --namespace k8s.io images import {folder}/images.tar");
        eventually(async || tokio::net::UnixStream::connect(SOCKET).await.context("containerd does not listen"))
            .await?;
        Run::new(tool("ctr")?, &node.world.control_plane.kubeconfig, &import).ok().await?;

        let kubeconfig = node.world.control_plane.kubeconfig.clone();
        let (admin, authority) = (kubeconfig.display(), kubeconfig.with_file_name("certs/apiserver.crt"));
        let alone = format!("--kubeconfig {admin} --leader-elect=false --secure-port=0");
        let workloads =
            "deployment,replicaset,statefulset,job,endpointslice,disruption,nodelifecycle,root-ca-cert-publisher";
        node.run(
            "kube-controller-manager",
            &format!("{alone} --controllers {workloads} --root-ca-file {}", authority.display()),
        )?;
        node.run("kube-scheduler", &alone)?;
        let as_node = format!("--kubeconfig {admin} --hostname-override node");
        node.run("kubelet", &format!("{as_node} --config kubelet.json --node-ip {ADDRESS}"))?;
        let own_settings =
            "--conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0";
        node.run("kube-proxy", &format!("{as_node} {own_settings} --masquerade-all --oom-score-adj=0"))?;
        node.run("coredns", "-conf Corefile")?;
        let is_ready = async || node.world.kubectl("wait node/node --for condition=Ready --timeout 1s").ok().await;
        let waited = eventually(is_ready).await;
        waited.with_context(|| node.logs())?;
        Ok(node)
    }

    fn configure(&self, folder: &str) -> Result<()> {
        let here = &self.world.folder;
        let ipam = json!({"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "10.96.0.0/16"}]});
        let bridge = json!({"type": "bridge", "bridge": "pods", "isGateway": true, "hairpinMode": true, "ipam": ipam});
        let network = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]});
        std::fs::create_dir(here.path().join("cni"))?;
        here.write("cni/pods.conflist", network.to_string())?;
        let containerd = format!(
            r#"version = 2
            disabled_plugins = ["io.containerd.internal.v1.opt"]
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "docker.io/trueup-stand-in/pause:latest"
            restrict_oom_score_adj = true
            disable_apparmor = true
            cni = {{bin_dir = "{folder}/cni", conf_dir = "{}/cni"}}"#,
            here.path().display()
        );
        here.write("containerd.toml", containerd)?;
        let kubelet = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": format!("unix://{SOCKET}"),
            "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
            "authorization": {"mode": "AlwaysAllow"},
            "clusterDNS": [ADDRESS],
            "clusterDomain": "cluster.local",
            "resolvConf": "",
            "cgroupsPerQOS": false,
            "enforceNodeAllocatable": [],
            "failSwapOn": false,
            "localStorageCapacityIsolation": false,
            "evictionHard": {"memory.available": "0%"},
            "imageGCHighThresholdPercent": 100,
            // With this, it goes on where it may not read the kernel's log or set its own priority.
            "featureGates": {"KubeletInUserNamespace": true},
        });
        here.write("kubelet.json", kubelet.to_string())?;
        let kubeconfig = self.world.control_plane.kubeconfig.display();
        here.write(
            "Corefile",
            format!(". {{\nkubernetes cluster.local {{\nkubeconfig {kubeconfig} sandbox\nttl 1\n}}\n}}\n"),
        )?;
        Ok(())
    }

    fn run(&mut self, program: &'static str, arguments: &str) -> Result<()> {
        let folder = self.world.folder.path();
        let mut command = Run::new(tool(program)?, &self.world.control_plane.kubeconfig, arguments).command;
        command.current_dir(folder);
        self.servers.push((program, Server::start(command, folder.join(program).with_extension("log"))?));
        Ok(())
    }

    /// The end of each server's log.
    pub fn logs(&self) -> String {
        let tail = |(program, server): &(&str, Server)| {
            let log = server.log();
            let lines: Vec<&str> = log.lines().collect();
            format!("{program}:\n{}\n", lines[lines.len().saturating_sub(3)..].join("\n"))
        };
        self.servers.iter().map(tail).collect()
    }
}
