//! Plays many cases in one world, in rounds.
//!
//! In a round, each case plays up to its next `quiet` step or to its end. One restart of the services then serves all
//! that wait at such a step. So a restart falls into no other step, and all cases together need only a few.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, stream};

use super::format::Case;
use super::player::{Player, Progress};
use crate::{Audit, World};

const AT_ONCE: usize = 10;

/// One playing of a case.
pub struct Play {
    /// The case, as YAML.
    pub text: String,
    pub restarts: Restarts,
    /// How long the last step may take to come true.
    pub last_step_patience: Duration,
    /// Gets the outcome, as soon as there is one.
    pub report: Box<dyn FnOnce(Result<()>)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Restarts {
    AtEachQuietStep,
    Never,
}

struct Running<'a> {
    player: Player<'a>,
    restarts: Restarts,
    report: Box<dyn FnOnce(Result<()>)>,
}

/// Fails only if the world does. Each case reports its own outcome.
pub async fn play_all(world: &mut World, plays: Vec<Play>) -> Result<()> {
    let audit = RefCell::new(world.audit()?);
    let start = async |(number, play): (usize, Play)| {
        Running::start(world, format!("case-{number:03}"), play, &audit).await?.advance().await
    };
    let mut waiting = run(plays.into_iter().enumerate().map(&start), AT_ONCE).await;
    while !waiting.is_empty() {
        world.stop_services().await?;
        let since_restart = audit.borrow_mut().calls()?.len();
        world.start_services().await?;
        // These checks mostly wait, so more of them run at once.
        let checked = run(waiting.into_iter().map(|running| running.check_restart(since_restart)), 3 * AT_ONCE).await;
        waiting = run(checked.into_iter().map(Running::advance), AT_ONCE).await;
    }
    Ok(())
}

/// Does some work for each case, and returns the cases that have not ended.
async fn run<'a>(
    work: impl Iterator<Item = impl Future<Output = Option<Running<'a>>>>,
    at_once: usize,
) -> Vec<Running<'a>> {
    let results: Vec<_> = stream::iter(work).buffer_unordered(at_once).collect().await;
    results.into_iter().flatten().collect()
}

/// Each method returns the case if it goes on, and otherwise reports its outcome.
impl<'a> Running<'a> {
    async fn start(world: &World, namespace: String, play: Play, audit: &'a RefCell<Audit>) -> Option<Self> {
        let player = async {
            let case = Case::read(&play.text, &namespace)?;
            Player::new(world.space(&namespace).await?, case, play.last_step_patience, audit)
        };
        match player.await {
            Ok(player) => Some(Self { player, restarts: play.restarts, report: play.report }),
            Err(error) => {
                (play.report)(Err(error));
                None
            }
        }
    }

    async fn advance(mut self) -> Option<Self> {
        let outcome = loop {
            match self.player.advance().await {
                Ok(Progress::PassedQuiet) if self.restarts == Restarts::AtEachQuietStep => return Some(self),
                Ok(Progress::PassedQuiet) => {}
                Ok(Progress::Finished) => break Ok(()),
                Err(error) => break Err(error),
            }
        };
        (self.report)(outcome);
        None
    }

    async fn check_restart(self, since_restart: usize) -> Option<Self> {
        match self.player.check_restart(since_restart).await {
            Ok(()) => Some(self),
            Err(error) => {
                (self.report)(Err(error));
                None
            }
        }
    }
}
