//! The `trueup` command.

mod arguments;
mod commands;
mod demo;
mod exit;
mod flags;
mod manual;
mod output;
mod trace;

use std::process::ExitCode;

use clap::Parser;

use self::arguments::{Arguments, Command};
use self::commands::*;
use self::exit::Exit;
use self::flags::Format;
use self::trace::traced;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let is_json = arguments.global.is_json();
    let exit =
        tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| runtime.block_on(dispatch(arguments)));
    match exit {
        Ok(Exit::Success) => ExitCode::SUCCESS,
        Ok(Exit::Failure) => ExitCode::from(1),
        Ok(Exit::Error) => ExitCode::from(2),
        Err(error) => {
            output::error(&error, is_json);
            ExitCode::from(2)
        }
    }
}

async fn dispatch(Arguments { global, command }: Arguments) -> anyhow::Result<Exit> {
    let is_diff = matches!(command, Command::Diff(_));
    anyhow::ensure!(
        global.output != Format::Markdown || is_diff,
        "only `trueup diff` prints markdown; use -o text or -o json"
    );
    match command {
        Command::Demo { stay } => demo::run(&global, stay).await,
        Command::Install => install::run(&global).await,
        Command::Uninstall { yes } => uninstall::run(&global, yes).await,
        Command::Run(arguments) => run::run(&global, *arguments).await,
        Command::Grant(arguments) => grant::run(&global, arguments).await,
        Command::Apply(arguments) => traced("apply", apply::run(&global, *arguments)).await,
        Command::Diff(arguments) => diff::run(&global, *arguments).await,
        Command::Render(arguments) => render::run(&global, arguments).await,
        Command::Import(arguments) => import::run(&global, arguments).await,
        Command::Compare(arguments) => compare::run(&global, &arguments),
        Command::Doctor(arguments) => doctor::run(&global, arguments).await,
        Command::Status(arguments) => status::run(&global, arguments).await,
        Command::Open(arguments) => open::run(&global, arguments).await,
        Command::Events(arguments) => events::run(&global, arguments).await,
        Command::History { name } => history::run(&global, &name).await,
        Command::Show(arguments) => show::run(&global, arguments).await,
        Command::Approve(arguments) => approve::run(&global, arguments).await,
        Command::Sync(arguments) => traced("sync", sync::run(&global, arguments)).await,
        Command::Rollback(arguments) => traced("rollback", rollback::run(&global, arguments)).await,
        Command::Hold(arguments) => hold::run(&global, arguments).await,
        Command::Suspend(arguments) => suspend::suspend(&global, arguments).await,
        Command::Resume(arguments) => suspend::resume(&global, arguments).await,
        Command::Delete(arguments) => delete::run(&global, arguments).await,
        Command::Strays(arguments) => strays::run(&global, arguments).await,
        Command::Completions { shell } => Ok(manual::completions(shell)),
        Command::Reference => Ok(manual::reference()),
        Command::Crd => Ok(manual::crd()),
        Command::Policy => Ok(manual::policy()),
        Command::Probe(arguments) => probe::run(&arguments).await,
    }
}
