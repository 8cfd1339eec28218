//! Shows what a Bundle is waiting for: a bar on a terminal, and a line for each change elsewhere.

use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use trueup_client::logs::{self, Log};
use trueup_client::wait::{self, Failure, Goal, Obstacle, Waited};
use trueup_client::{Bundle, Handle};
use trueup_core::bundle::{HealthReason, ObjectRef};
use trueup_core::text::line;

use super::story::Story;
use super::text::note;

/// Waits for a write to take effect, and shows the progress. If a workload has failed, it shows its log.
pub async fn wait(handle: &Handle, written: Bundle, goal: Goal, timeout: Duration) -> anyhow::Result<Waited> {
    let mut progress = Progress::new(goal);
    let mut story = Story::after(&written);
    let on_status = |bundle: &Bundle, obstacle: Option<&Obstacle>| {
        story.news(bundle).iter().for_each(|step| progress.show_step(step));
        if let Some(obstacle) = obstacle {
            progress.show(bundle, obstacle);
        }
    };
    let waited = wait::wait(handle, written, goal, timeout, on_status).await?;
    drop(progress);
    if matches!(waited.failure, Some(Failure::Stopped(_) | Failure::TimedOut { .. })) {
        let unhealthy =
            waited.bundle.status.objects.iter().find(|it| it.health.is_some_and(|it| it != HealthReason::Healthy));
        let is_timeout = matches!(waited.failure, Some(Failure::TimedOut { .. }));
        if let Some(object) = story.failed.as_ref().or(unhealthy.filter(|_| is_timeout).map(|listed| &listed.object)) {
            show_log(handle, object).await;
        }
    }
    Ok(waited)
}

/// Waits for the fetcher's answer, and shows what is in its way.
pub async fn wait_for_source(handle: &Handle, written: Bundle, timeout: Duration) -> anyhow::Result<Waited> {
    let mut progress = Progress::new(Goal::Synced);
    let on_status = |bundle: &Bundle, obstacle: Option<&Obstacle>| {
        if let Some(obstacle) = obstacle {
            progress.show(bundle, obstacle);
        }
    };
    wait::wait_for_source(handle, written, timeout, on_status).await
}

async fn show_log(handle: &Handle, object: &ObjectRef) {
    match logs::of_failed(&handle.cluster, object).await {
        Ok(Some(Log { pod, container, lines })) => {
            note(format_args!("The last lines of the container {container} in the pod {pod}:"));
            // The bar keeps a line from being taken for a command by a CI system.
            lines.iter().for_each(|text| note(format_args!("  | {}", line(text, 500))));
        }
        Ok(None) => {}
        Err(why) => note(format_args!("The log of {object} cannot be read: {why}")),
    }
}

struct Progress {
    goal: Goal,
    bar: Option<ProgressBar>,
    last_text: String,
}

impl Progress {
    fn new(goal: Goal) -> Self {
        let is_interactive = std::io::stderr().is_terminal() && std::env::var_os("CI").is_none();
        Self { goal, bar: is_interactive.then(new_bar), last_text: String::new() }
    }

    fn show_step(&self, step: &str) {
        match &self.bar {
            Some(bar) => bar.suspend(|| note(step)),
            None => note(step),
        }
    }

    fn show(&mut self, bundle: &Bundle, obstacle: &Obstacle) {
        let counts = bundle.status.counts;
        let awaits_health = self.goal == Goal::Ready && counts.synced == counts.objects;
        let (done, state) = if awaits_health { (counts.healthy, "healthy") } else { (counts.synced, "in sync") };
        let has_counts = matches!(self.goal, Goal::Synced | Goal::Ready) && bundle.is_observed();
        let text =
            if has_counts { format!("{done}/{} {state}. {obstacle}", counts.objects) } else { obstacle.to_string() };
        if text == self.last_text {
            return;
        }
        match &self.bar {
            None => note(&text),
            Some(bar) => {
                bar.set_length(counts.objects as u64);
                bar.set_position(done as u64);
                bar.set_message(line(&obstacle.to_string(), 300));
                // The bar cuts its message short, and the way out is at the end.
                if !obstacle.is_progress() {
                    bar.suspend(|| note(obstacle));
                }
            }
        }
        self.last_text = text;
    }
}

fn new_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} [{bar:24}] {pos}/{len} {wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(0).with_style(style.progress_chars("=> "));
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
    }
}
