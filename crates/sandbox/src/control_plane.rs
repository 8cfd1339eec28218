//! Runs etcd, an API server and a controller manager on loopback.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use reqwest::{Certificate, Client};
use serde_json::json;

use crate::process::{Folder, Server, free_port, is_listening, tool};
use crate::secret::random_secret;

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// etcd, an API server and the controllers that work without a node. No pod ever runs in it.
pub struct ControlPlane {
    pub controllers: Server,
    pub api_server: Server,
    pub etcd: Server,
    pub etcd_data: PathBuf,
    pub api_port: u16,
    pub etcd_port: u16,
    pub kubeconfig: PathBuf,
    /// The administrator's bearer token.
    pub token: String,
    /// One line for each request, if it was started with `audit`.
    pub audit_log: PathBuf,
    _folder: Folder,
}

impl ControlPlane {
    pub async fn start(audit: bool) -> anyhow::Result<Self> {
        Self::start_with(audit, "").await
    }

    /// With more flags for the API server.
    pub async fn start_with(audit: bool, flags: &str) -> anyhow::Result<Self> {
        let etcd = tool("etcd")?;
        let api_server = tool("kube-apiserver")?;
        let controllers = tool("kube-controller-manager")?;
        let folder = Folder::new()?;
        let start = |program: PathBuf, flags: &str| {
            let name = program.file_name().unwrap_or_default();
            let mut command = Command::new(&program);
            command.current_dir(folder.path()).args(flags.split_whitespace()).env("ETCD_UNSUPPORTED_ARCH", "arm64");
            Server::start(command, folder.path().join(name).with_extension("log"))
        };

        let etcd_port = free_port()?;
        let peer_port = free_port()?;
        let port = free_port()?;
        let client_url = format!("http://127.0.0.1:{etcd_port}");
        let peer_url = format!("http://127.0.0.1:{peer_port}");
        let mut etcd = start(
            etcd,
            &format!(
                "--data-dir=etcd --unsafe-no-fsync --listen-client-urls={client_url} --advertise-client-urls={client_url}
                 --listen-peer-urls={peer_url} --initial-advertise-peer-urls={peer_url} --initial-cluster=default={peer_url}"
            ),
        )?;
        etcd.wait_until(async || is_listening(etcd_port).await).await?;

        let token = random_secret();
        folder.write("tokens.csv", format!("{token},admin,admin,system:masters\n"))?;
        let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [{"level": "Metadata"}]});
        folder.write("audit.json", policy.to_string())?;
        let audit = if audit {
            "--audit-policy-file=audit.json --audit-log-path=audit.log --audit-log-maxsize=4000"
        } else {
            ""
        };
        let policies = if has_mutating_policies(&api_server) {
            "--feature-gates=MutatingAdmissionPolicy=true --runtime-config=admissionregistration.k8s.io/v1beta1=true"
        } else {
            ""
        };
        // With no kubelet, a pod needs no token.
        let admission =
            if flags.contains("admission-plugins") { "" } else { "--disable-admission-plugins=ServiceAccount" };
        // The server makes a key for TLS before it reads the one for ServiceAccount tokens, so that serves for both.
        // Without aggregator routing, a webhook with no backend would be dialled at a cluster IP, off this machine.
        let mut api_server = start(
            api_server,
            &format!(
                "--etcd-servers={client_url} --cert-dir=certs --secure-port={port} --bind-address=127.0.0.1
                 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --enable-aggregator-routing=true
                 --service-account-key-file=certs/apiserver.key --service-account-signing-key-file=certs/apiserver.key
                 --service-account-issuer=https://kubernetes.default.svc --token-auth-file=tokens.csv
                 --authorization-mode=RBAC --service-cluster-ip-range=10.96.0.0/16 --allow-privileged=true
                 {admission} {policies} {audit} {flags}"
            ),
        )?;
        // It has written its certificate by the time that it listens.
        api_server.wait_until(async || is_listening(port).await).await?;
        let (url, certificate) = (format!("https://127.0.0.1:{port}"), folder.path().join("certs/apiserver.crt"));
        let client = client_trusting(&certificate)?;
        let answers = async |path| {
            let reply = client.get(format!("{url}{path}")).bearer_auth(&token).timeout(PROBE_TIMEOUT).send().await;
            reply.is_ok_and(|reply| reply.status().is_success())
        };
        api_server.wait_until(async || answers("/readyz").await && answers("/api/v1/namespaces/default").await).await?;

        let cluster = json!({"server": url, "certificate-authority": certificate});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "admin"}}],
        });
        let kubeconfig = folder.write("kubeconfig", config.to_string())?;
        let controllers = start(
            controllers,
            "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0
             --controllers=namespace,garbagecollector,serviceaccount,clusterrole-aggregation",
        )?;
        Ok(Self {
            controllers,
            api_server,
            etcd,
            etcd_data: folder.path().join("etcd"),
            api_port: port,
            etcd_port,
            kubeconfig,
            token,
            audit_log: folder.path().join("audit.log"),
            _folder: folder,
        })
    }
}

/// An HTTP client that uses no proxy, and trusts only the certificates in this file.
pub fn client_trusting(certificate: &Path) -> anyhow::Result<Client> {
    trueup_runtime::tls::provider();
    let roots = Certificate::from_pem_bundle(&std::fs::read(certificate)?)?;
    Ok(Client::builder().no_proxy().tls_certs_only(roots).build()?)
}

/// An older server does not start with that feature on.
fn has_mutating_policies(api_server: &Path) -> bool {
    let help = Command::new(api_server).arg("--help").output();
    help.is_ok_and(|help| String::from_utf8_lossy(&help.stdout).contains("MutatingAdmissionPolicy=true|false (BETA"))
}
