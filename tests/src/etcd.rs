//! Saves and restores the control plane's etcd, as the guide to backups says.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use trueup_sandbox::{ControlPlane, tool};

fn run(program: PathBuf, arguments: &[&str], file: &Path) -> Result<()> {
    let output = Command::new(program).env("ETCDCTL_API", "3").args(arguments).arg(file).output()?;
    ensure!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

fn snapshot(control_plane: &ControlPlane) -> PathBuf {
    control_plane.etcd_data.with_extension("snapshot")
}

pub fn save(control_plane: &ControlPlane) -> Result<()> {
    let endpoint = format!("--endpoints=http://127.0.0.1:{}", control_plane.etcd_port);
    run(tool("etcdctl")?, &[&endpoint, "snapshot", "save"], &snapshot(control_plane))
}

/// Goes back to the last snapshot, with which resourceVersions fall. It returns before the API server is up again.
pub fn restore(control_plane: &mut ControlPlane) -> Result<()> {
    let file = snapshot(control_plane);
    let ControlPlane { etcd, api_server, controllers, etcd_data, .. } = control_plane;
    let mut servers = [controllers, api_server, etcd];
    servers.iter_mut().for_each(|server| server.kill());
    std::fs::remove_dir_all(&etcd_data)?;
    let folder = format!("--data-dir={}", etcd_data.display());
    run(tool("etcdutl").or_else(|_| tool("etcdctl"))?, &["snapshot", "restore", &folder], &file)?;
    servers.into_iter().rev().try_for_each(|server| server.restart())
}
