//! The `trueup` command.

mod arguments;
mod changes;
mod commands;
mod demo;
mod input;
mod output;
mod trace;
mod wait;

use std::process::ExitCode;

use clap::Parser;

use self::arguments::{Arguments, Command};
use self::commands::*;
use self::trace::traced;

/// How a command that met no error has ended.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ending {
    Fine,
    /// There is a difference or a finding, or a Bundle did not get there.
    NotFine,
}

impl Ending {
    pub fn fine_if(is_fine: bool) -> Self {
        if is_fine { Self::Fine } else { Self::NotFine }
    }
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let is_json = arguments.global.is_json();
    let ending =
        tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| runtime.block_on(dispatch(arguments)));
    match ending {
        Ok(Ending::Fine) => ExitCode::SUCCESS,
        Ok(Ending::NotFine) => ExitCode::from(1),
        Err(error) => {
            output::error(&error, is_json);
            ExitCode::from(2)
        }
    }
}

async fn dispatch(Arguments { global, command }: Arguments) -> anyhow::Result<Ending> {
    match command {
        Command::Demo { stay } => demo::run(&global, stay).await,
        Command::Install => install::run(&global).await,
        Command::Uninstall { yes } => uninstall::run(&global, yes).await,
        Command::Run(arguments) => run::run(&global, *arguments).await,
        Command::Grant(arguments) => grant::run(&global, arguments).await,
        Command::Apply(arguments) => traced("apply", apply::run(&global, *arguments)).await,
        Command::Diff(arguments) => diff::run(&global, arguments).await,
        Command::Compare(arguments) => compare::run(&global, &arguments),
        Command::Doctor(arguments) => doctor::run(&global, arguments).await,
        Command::Status(arguments) => status::run(&global, arguments).await,
        Command::Events(arguments) => events::run(&global, arguments).await,
        Command::History { name } => history::show(&global, &name).await,
        Command::Rollback(arguments) => traced("rollback", history::roll_back(&global, arguments)).await,
        Command::Hold(arguments) => hold::run(&global, arguments).await,
        Command::Suspend(arguments) => suspend::run(&global, arguments, true).await,
        Command::Resume(arguments) => suspend::run(&global, arguments, false).await,
        Command::Delete(arguments) => delete::run(&global, arguments).await,
        Command::Completions { shell } => Ok(manual::completions(shell)),
        Command::Reference => Ok(manual::reference()),
        Command::Crd => Ok(manual::crd()),
        Command::Probe(arguments) => probe::run(&arguments).await,
    }
}
