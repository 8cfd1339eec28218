//! Follows a Bundle until it gets somewhere, and shows what is in the way meanwhile.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::bail;
use indicatif::{ProgressBar, ProgressStyle};
use tokio::time::{Instant, timeout_at};
use trueup_client::{Bundle, Handle};
use trueup_core::bundle::{Condition, HEALTHY, READY, SYNCED, SyncReason};
use trueup_core::text::line;
use trueup_runtime::cluster::{Event, explain_bundle_error};

use crate::arguments::duration;
use crate::output;

/// After this long with no answer from the services, it is worth asking whether they are running.
const SUSPICIOUS: Duration = Duration::from_secs(10);
/// Work that is over within this needs no report of its progress.
const BRIEF: Duration = Duration::from_millis(700);
const NO_ANSWER: &str = "no service has answered yet; check that trueup is running, or start it with `trueup run`";

#[derive(Clone, Copy, clap::Args)]
pub struct Waiting {
    /// What to wait for. It fails at once on Invalid or Immutable
    #[arg(long, value_enum, default_value_t, value_name = "GOAL")]
    pub wait: Until,
    /// How long to wait
    #[arg(long, default_value = "5m", value_parser = duration, value_name = "DURATION")]
    pub timeout: Duration,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Until {
    /// Every object is as declared
    #[default]
    #[value(alias = "true")]
    Synced,
    /// Every object is healthy as well
    Ready,
    /// Only store the declaration
    #[value(alias = "false")]
    None,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// The services have taken in the spec.
    Observed,
    Condition(&'static str),
    Gone,
}

impl Until {
    pub fn goal(self) -> Option<Goal> {
        match self {
            Self::Synced => Some(Goal::Condition(SYNCED)),
            Self::Ready => Some(Goal::Condition(READY)),
            Self::None => None,
        }
    }
}

/// The Bundle as it was last seen, and why it did not get there if it did not.
pub struct Waited {
    pub bundle: Bundle,
    pub failure: Option<String>,
}

/// Waits on behalf of the write that gave `written`.
pub async fn wait(handle: &Handle, written: Bundle, goal: Goal, timeout: Duration) -> anyhow::Result<Waited> {
    let (started, mut watch, mut progress) = (Instant::now(), handle.watch(), Progress::new());
    let (mut bundle, mut exists, mut listed) = (written.clone(), true, true);
    let failure = loop {
        if let Some(verdict) = judge(&written, exists.then_some(&bundle), goal) {
            break verdict.err();
        }
        let obstacle = obstacle(&bundle, goal);
        let is_routine =
            obstacle.as_ref().is_some_and(|why| why.starts_with("Progressing")) && started.elapsed() < BRIEF;
        if (obstacle.is_some() && !is_routine) || started.elapsed() >= SUSPICIOUS {
            progress.show(&bundle, goal, obstacle.as_deref().unwrap_or(NO_ANSWER));
        }
        if started.elapsed() >= timeout {
            break Some(format!("timed out after {timeout:?}: {}", obstacle.as_deref().unwrap_or(NO_ANSWER)));
        }
        let Ok(event) = timeout_at((started + timeout).min(Instant::now() + SUSPICIOUS), watch.next()).await else {
            continue;
        };
        match event {
            Event::Listing => listed = false,
            Event::Found(item) | Event::Changed(item) if item.metadata.uid == written.metadata.uid => {
                (bundle, listed) = (Bundle::parse(&item.json)?, true)
            }
            Event::Deleted(_) => exists = false,
            Event::Listed(_) => exists = listed,
            Event::Failing(error) if matches!(error.code(), Some(404)) => exists = false,
            Event::Failing(error) if matches!(error.code(), Some(401 | 403)) => bail!(explain_bundle_error(&error)),
            Event::Failing(error) => progress.show(&bundle, goal, &error.to_string()),
            _ => {}
        }
    };
    Ok(Waited { bundle, failure })
}

fn judge(written: &Bundle, bundle: Option<&Bundle>, goal: Goal) -> Option<Result<(), String>> {
    let Some(bundle) = bundle else {
        return Some(if goal == Goal::Gone { Ok(()) } else { Err("the Bundle was deleted meanwhile".into()) });
    };
    match goal {
        Goal::Gone => None,
        Goal::Observed => (bundle.status.observed_generation >= written.metadata.generation).then_some(Ok(())),
        Goal::Condition(_)
            if bundle.revision().map(|current| &current.digest)
                != written.revision().map(|current| &current.digest) =>
        {
            Some(Err("somebody else has declared a newer revision meanwhile; `trueup history` lists them".into()))
        }
        Goal::Condition(name) if bundle.status.is(name, bundle.metadata.generation) => Some(Ok(())),
        Goal::Condition(_) if !bundle.is_observed() => None,
        Goal::Condition(_) => {
            let is_final = |reason| matches!(reason, SyncReason::Invalid | SyncReason::Immutable);
            let condition = bundle
                .status
                .condition(SYNCED)
                .filter(|synced| ["Invalid", "Immutable"].contains(&synced.reason.as_str()));
            let object = bundle.status.objects.iter().find(|object| is_final(object.sync));
            condition
                .map(describe)
                .or(object.map(|object| format!("{}: {}: {}", object.sync, object.object, object.message)))
                .map(Err)
        }
    }
}

/// What is in the way, if the services have said.
fn obstacle(bundle: &Bundle, goal: Goal) -> Option<String> {
    let names = if goal == Goal::Condition(READY) { &[SYNCED, HEALTHY][..] } else { &[SYNCED] };
    let failing =
        names.iter().filter_map(|name| bundle.status.condition(name)).find(|condition| condition.status != "True");
    failing.filter(|_| bundle.is_observed()).map(describe)
}

fn describe(condition: &Condition) -> String {
    format!("{}: {}", condition.reason, condition.message)
}

/// A bar on a terminal, and a line for each change elsewhere.
struct Progress {
    bar: Option<ProgressBar>,
    last: String,
}

impl Progress {
    fn new() -> Self {
        let bar = (std::io::stderr().is_terminal() && std::env::var_os("CI").is_none()).then(|| {
            let style = ProgressStyle::with_template("{spinner} [{bar:24}] {pos}/{len} {wide_msg}")
                .unwrap_or_else(|_| ProgressStyle::default_bar());
            let bar = ProgressBar::new(0).with_style(style.progress_chars("=> "));
            bar.enable_steady_tick(Duration::from_millis(120));
            bar
        });
        Self { bar, last: String::new() }
    }

    fn show(&mut self, bundle: &Bundle, goal: Goal, obstacle: &str) {
        let counts = bundle.status.counts;
        let awaits_health = goal == Goal::Condition(READY) && counts.synced == counts.objects;
        let (done, state) = if awaits_health { (counts.healthy, "healthy") } else { (counts.synced, "in sync") };
        let counted = matches!(goal, Goal::Condition(_)) && bundle.is_observed();
        let text = if counted { format!("{done}/{} {state}. {obstacle}", counts.objects) } else { obstacle.into() };
        if std::mem::replace(&mut self.last, text) == self.last {
            return;
        }
        let Some(bar) = &self.bar else { return output::note(&self.last) };
        bar.set_length(counts.objects as u64);
        bar.set_position(done as u64);
        bar.set_message(line(obstacle, 300));
        // The bar cuts its message short, and the way out is at the end.
        if !obstacle.starts_with("Progressing") {
            bar.suspend(|| output::note(obstacle));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}
