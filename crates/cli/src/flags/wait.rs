//! The flags that say how long a command waits for a new revision, and for what.

use std::time::Duration;

use trueup_client::wait::Goal;

use super::duration::duration;

#[derive(Clone, Copy, clap::Args)]
pub struct WaitFlags {
    /// What to wait for. It fails at once on what waiting cannot cure, such as a refusal or a failed hook
    #[arg(long, value_enum, default_value_t, value_name = "GOAL")]
    wait: Until,
    /// How long to wait
    #[arg(long, default_value = "5m", value_parser = duration, value_name = "DURATION")]
    pub timeout: Duration,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Until {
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

impl WaitFlags {
    /// Takes the time of an earlier wait off the timeout.
    pub fn spend(&mut self, time: Duration) {
        self.timeout = self.timeout.saturating_sub(Duration::from_secs(time.as_secs()));
    }

    pub fn goal(&self) -> Option<Goal> {
        match self.wait {
            Until::Synced => Some(Goal::Synced),
            Until::Ready => Some(Goal::Ready),
            Until::None => None,
        }
    }
}
