//! Starts a program that can read only its folder and the system's programs, write nothing, and open no socket.

use std::path::Path;
use std::process::Command;

use tokio::process::Child;

use crate::tool;

/// Landlock and seccomp bind a thread and its children, so a thread is spent on each start.
pub fn spawn(command: Command, program: &Path, folder: &Path) -> std::io::Result<Child> {
    let runtime = tokio::runtime::Handle::current();
    let start = || {
        let _entered = runtime.enter();
        // Where the kernel lacks a part, `lack` has said so.
        let _ = confine(&[folder, program]);
        tool::spawn(command)
    };
    std::thread::scope(|scope| scope.spawn(start).join()).unwrap_or_else(|_| Err(std::io::ErrorKind::Other.into()))
}

/// What this system cannot enforce.
pub fn lack() -> Option<String> {
    std::thread::spawn(|| confine(&[]).err()).join().ok()?.map(|error| format!("{error:#}"))
}

#[cfg(target_os = "linux")]
fn confine(readable: &[&Path]) -> anyhow::Result<()> {
    let (network, files) = (forbid_sockets(), forbid_files(readable));
    network.and(files)
}

#[cfg(not(target_os = "linux"))]
fn confine(_: &[&Path]) -> anyhow::Result<()> {
    anyhow::bail!("only Linux has Landlock and seccomp")
}

#[cfg(target_os = "linux")]
fn forbid_files(readable: &[&Path]) -> anyhow::Result<()> {
    use landlock::{
        ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, path_beneath_rules,
    };

    let abi = ABI::V5;
    let system = ["/usr", "/bin", "/lib", "/lib64", "/nix/store", "/etc/ld.so.cache"].map(Path::new);
    let status = Ruleset::default()
        .handle_access(AccessFs::from_all(abi))?
        .create()?
        .add_rules(path_beneath_rules(readable.iter().chain(&system), AccessFs::from_read(abi)))?
        .add_rules(path_beneath_rules(["/dev/null"], AccessFs::from_all(abi)))?
        .restrict_self()?;
    anyhow::ensure!(status.ruleset != RulesetStatus::NotEnforced, "this kernel has no Landlock");
    Ok(())
}

#[cfg(target_os = "linux")]
fn forbid_sockets() -> anyhow::Result<()> {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

    let calls = [libc::SYS_socket, libc::SYS_io_uring_setup].map(|call| (call, Vec::new()));
    let refusal = SeccompAction::Errno(libc::EACCES.unsigned_abs());
    let filter = SeccompFilter::new(calls.into(), SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn a_confined_program_reads_only_its_folder_writes_nothing_and_connects_nowhere() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("own");
        std::fs::create_dir(&folder).unwrap();
        for file in ["own/inside", "outside"] {
            std::fs::write(root.path().join(file), "text").unwrap();
        }
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let connect = format!("echo > /dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
        let bash = tool::find("bash").unwrap();
        let run = async |script: &str, is_confined: bool| {
            let mut command = tool::command(&bash, &folder, 1);
            command.args(["-c", script]);
            let child = if is_confined { spawn(command, &bash, &folder) } else { tool::spawn(command) };
            tool::wait(child, Duration::from_secs(60), 100).await.unwrap().status.success()
        };
        assert!(run("cat inside", true).await);
        for script in ["cat ../outside", "echo > new", &connect] {
            // A kernel with no Landlock confines no file.
            let is_enforced = lack().is_none() || script == connect;
            assert_eq!((run(script, true).await, run(script, false).await), (!is_enforced, true), "{script}");
        }
    }
}
