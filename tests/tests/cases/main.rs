//! Makes a test of each file in `tests/cases`, and plays them all with the chart's ServiceAccounts.
//!
//! The cases share one world on one thread. A test only waits for the outcome of its case.
//!
//! `TRUEUP_CASES_DELAY_MS` puts an HTTP proxy with that round trip between the services and the API server.
//! `TRUEUP_CASES_WITHOUT` leaves out the cases that hold any of its words, for a server that is too old for them.

mod strictness;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use libtest_mimic::{Arguments, Trial};
use serde_json::json;
use trueup_core::kubernetes::object::{items, text};
use trueup_e2e::cases::{Case, Play, Restarts, play_all};
use trueup_e2e::{Call, PATIENCE, Protocol, Proxy, World, config_map, project};
use trueup_runtime::cluster::{Request, Url};

const AFTERWARDS: &str = "cases::afterwards_no_error_is_logged_and_a_restart_writes_nothing";

struct CaseTest {
    name: String,
    text: String,
    restarts: Restarts,
    /// What the error must say, for a case that tests the runner by failing.
    must_fail_with: Option<&'static str>,
}

fn case_files() -> Result<Vec<CaseTest>> {
    let folder = PathBuf::from(std::env::var("TRUEUP_CASES").unwrap_or_else(|_| project("tests/cases")));
    let mut tests = Vec::new();
    for group in std::fs::read_dir(&folder).with_context(|| format!("cannot read {}", folder.display()))? {
        let group = group?.path();
        if !group.is_dir() {
            continue;
        }
        for file in std::fs::read_dir(group)? {
            let file = file?.path();
            let name = format!("cases::{}", file.strip_prefix(&folder)?.with_extension("").display());
            let text = std::fs::read_to_string(&file)?;
            if std::env::var("TRUEUP_CASES_WITHOUT").is_ok_and(|words| words.split(' ').any(|word| text.contains(word)))
            {
                eprintln!("{name} is left out");
                continue;
            }
            // A case that cannot be read fails when it is played.
            if Case::read(&text, "case").is_ok_and(|case| case.acts_after_quiet()) {
                let name = format!("{name}::without_restart");
                tests.push(CaseTest { name, text: text.clone(), restarts: Restarts::Never, must_fail_with: None });
            }
            tests.push(CaseTest { name, text, restarts: Restarts::AtEachQuietStep, must_fail_with: None });
        }
    }
    ensure!(!tests.is_empty(), "{} holds no folder of cases", folder.display());
    tests.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(tests)
}

/// A test that ends with the outcome that is sent to it.
fn awaiting(name: &str) -> (Trial, mpsc::Sender<Result<()>>) {
    let (sender, receiver) = mpsc::channel::<Result<()>>();
    let trial = Trial::test(name, move || match receiver.recv() {
        Ok(Ok(())) => Ok(()),
        Ok(Err(error)) => Err(format!("{error:#}").into()),
        Err(_) => Err(format!("the world has failed; see {AFTERWARDS}").into()),
    });
    (trial, sender)
}

impl CaseTest {
    fn into_play(self, outcomes: mpsc::Sender<Result<()>>) -> Play {
        let last_step_patience = if self.must_fail_with.is_some() { Duration::from_secs(2) } else { PATIENCE };
        let report = move |mut outcome: Result<()>| {
            if let Some(words) = self.must_fail_with {
                outcome = strictness::expect_failure(outcome, words);
            }
            outcomes.send(outcome).expect("the test waits for its outcome");
        };
        Play { text: self.text, restarts: self.restarts, last_step_patience, report: Box::new(report) }
    }
}

async fn check_afterwards(world: &mut World) -> Result<()> {
    // A case may end with a problem, which is rightly retried.
    let bundles = world.cluster.json(Request::get(Url::bundles(""))).await?;
    let troubled: Vec<&str> = items(&bundles["items"])
        .iter()
        .filter(|bundle| bundle["status"]["conditions"][1]["reason"] != "InSync")
        .map(|bundle| text(&bundle["metadata"]["namespace"]))
        .collect();
    let anchor = world.space("anchor").await?;
    anchor.trueup("apply anchor -f -").objects(&[config_map("anchor", json!({}))]).ok().await?;
    let is_discovery = |call: &Call| call.verb == "get" && call.account.is_empty();
    let is_troubled = |call: &Call| troubled.iter().any(|namespace| call.concerns(namespace));
    world.restart_writes_nothing(|call| !is_discovery(call) && !is_troubled(call)).await?;

    let logs = world.logs();
    let error = logs.lines().find(|line| line.contains("ERROR") || line.contains("panicked"));
    ensure!(error.is_none(), "a service has logged an error: {error:?}");
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn play(selected: Vec<(CaseTest, mpsc::Sender<Result<()>>)>) -> Result<()> {
    let mut world = World::bare().await?;
    let mut proxy = None;
    if let Ok(delay) = std::env::var("TRUEUP_CASES_DELAY_MS") {
        let round_trip = Duration::from_millis(delay.parse()?);
        proxy = Some(Proxy::start_with(world.control_plane.api_port, Protocol::Http, round_trip).await?);
    }
    world.install_chart("").await?;
    world.run_chart(proxy.as_ref()).await?;
    ensure!(proxy.as_ref().is_none_or(|proxy| proxy.bytes() > 0), "the services go round the proxy");
    let plays = selected.into_iter().map(|(test, outcomes)| test.into_play(outcomes)).collect();
    play_all(&mut world, plays).await?;
    check_afterwards(&mut world).await
}

fn main() -> Result<ExitCode> {
    let mut arguments = Arguments::from_args();
    let is_selected = |trial: &Trial| !arguments.is_filtered_out(trial) && !arguments.ignored;
    let mut trials = strictness::format_tests();
    trials.retain(is_selected);
    let mut selected = Vec::new();
    for test in strictness::cases().into_iter().chain(case_files()?) {
        let (trial, outcomes) = awaiting(&test.name);
        if is_selected(&trial) {
            trials.push(trial);
            selected.push((test, outcomes));
        }
    }

    // Whichever cases are played, the checks that follow them run too.
    let (afterwards, outcome) = awaiting(AFTERWARDS);
    if !selected.is_empty() || is_selected(&afterwards) {
        trials.push(afterwards);
        if !arguments.list {
            std::thread::spawn(move || outcome.send(play(selected)));
        }
    }
    arguments.filter = None;
    arguments.skip.clear();
    arguments.test_threads = Some(trials.len().max(1));
    Ok(libtest_mimic::run(&arguments, trials).exit_code())
}
