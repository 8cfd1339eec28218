//! Starts a program that can read only its folder and the system's programs, write nothing, and reach one port at most.

use std::path::Path;
use std::process::Command;

use tokio::process::Child;

use crate::tool;

#[derive(Clone, Copy, PartialEq)]
pub enum Network {
    None,
    /// It may connect to this port by TCP.
    Port(u16),
}

/// Landlock and seccomp bind a thread and its children, so a thread is spent on each start.
pub fn spawn(command: Command, program: &Path, folder: &Path, network: Network) -> std::io::Result<Child> {
    let runtime = tokio::runtime::Handle::current();
    let start = || {
        let _entered = runtime.enter();
        // Where the kernel lacks a part, `lack` has said so.
        let _ = confine(&[folder, program], network);
        tool::spawn(command)
    };
    std::thread::scope(|scope| scope.spawn(start).join()).unwrap_or_else(|_| Err(std::io::ErrorKind::Other.into()))
}

/// What this system cannot enforce.
pub fn lack() -> Option<String> {
    std::thread::spawn(|| confine(&[], Network::Port(1)).err()).join().ok()?.map(|error| format!("{error:#}"))
}

#[cfg(target_os = "linux")]
fn confine(readable: &[&Path], network: Network) -> anyhow::Result<()> {
    let sockets = forbid_sockets(network);
    let files = forbid_files(readable);
    let ports = forbid_ports(network);
    sockets.and(files).and(ports)
}

#[cfg(not(target_os = "linux"))]
fn confine(_: &[&Path], _: Network) -> anyhow::Result<()> {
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
fn forbid_ports(network: Network) -> anyhow::Result<()> {
    use landlock::{ABI, Access, AccessNet, NetPort, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus};

    let Network::Port(port) = network else { return Ok(()) };
    let ruleset = Ruleset::default().handle_access(AccessNet::from_all(ABI::V5))?.create()?;
    let status = ruleset.add_rule(NetPort::new(port, AccessNet::ConnectTcp))?.restrict_self()?;
    anyhow::ensure!(
        status.ruleset != RulesetStatus::NotEnforced,
        "before Linux 6.7, helm can reach any port of loopback"
    );
    Ok(())
}

/// Landlock knows only of plain TCP, so every other kind of socket is refused here.
#[cfg(target_os = "linux")]
fn forbid_sockets(network: Network) -> anyhow::Result<()> {
    use seccompiler::SeccompCmpOp::{self, Ne};
    use seccompiler::{BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule};

    let rule = |conditions: &[(u8, SeccompCmpOp, i32)]| {
        let condition = |(argument, test, value): &(u8, SeccompCmpOp, i32)| {
            SeccompCondition::new(*argument, SeccompCmpArgLen::Dword, test.clone(), value.unsigned_abs().into())
        };
        SeccompRule::new(conditions.iter().map(condition).collect::<Result<_, _>>()?)
    };
    let flags = [0, libc::SOCK_CLOEXEC, libc::SOCK_NONBLOCK, libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK];
    // With no rule, every call is refused.
    let refused_sockets = match network {
        Network::None => Vec::new(),
        Network::Port(_) => vec![
            rule(&[(0, Ne, libc::AF_INET)])?,
            rule(&flags.map(|flags| (1, Ne, libc::SOCK_STREAM | flags)))?,
            rule(&[(2, Ne, 0), (2, Ne, libc::IPPROTO_TCP)])?,
        ],
    };
    let calls = [(libc::SYS_socket, refused_sockets), (libc::SYS_io_uring_setup, Vec::new())];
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
        let listeners = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
        let [port, other] = listeners.each_ref().map(|listener| listener.local_addr().unwrap().port());
        let connect = format!("echo > /dev/tcp/127.0.0.1/{port}");
        let bash = tool::find("bash").unwrap();
        let run = async |script: &str, network: Option<Network>| {
            let mut command = tool::command(&bash, &folder, 1);
            command.args(["-c", script]);
            let child = match network {
                Some(network) => spawn(command, &bash, &folder, network),
                None => tool::spawn(command),
            };
            tool::wait(child, Duration::from_secs(60), 100).await.unwrap().status.success()
        };
        assert!(run("cat inside", Some(Network::None)).await);
        assert!(run(&connect, Some(Network::Port(port))).await);
        assert!(!run(&connect.replace("tcp", "udp"), Some(Network::Port(port))).await);
        for script in ["cat ../outside", "echo > new", &connect] {
            // An older kernel confines less.
            let is_enforced = lack().is_none() || script == connect;
            assert!(!(is_enforced && run(script, Some(Network::None)).await) && run(script, None).await, "{script}");
        }
        assert_eq!(run(&connect, Some(Network::Port(other))).await, lack().is_some());
    }
}
