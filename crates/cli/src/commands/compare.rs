//! `trueup compare`.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde_json::Value;
use trueup_client::input;
use trueup_client::preview::changes;

use crate::exit::Exit;
use crate::flags::Global;
use crate::output::changes::Values;
use crate::output::{self, Line};

#[derive(clap::Args)]
pub struct Arguments {
    /// The file as it is, or - for standard input
    actual: PathBuf,
    /// The file as it should be, or - for standard input
    desired: PathBuf,
}

pub fn run(global: &Global, Arguments { actual, desired }: &Arguments) -> anyhow::Result<Exit> {
    ensure!(actual != Path::new("-") || desired != Path::new("-"), "only one of the two files can be standard input");
    let mut actual = input::documents(actual)?;
    let mut desired = input::documents(desired)?;
    // Files of several documents are compared as lists of them.
    let (actual, desired) = match actual.len().max(desired.len()) {
        ..=1 => (actual.pop().unwrap_or_default(), desired.pop().unwrap_or_default()),
        _ => (Value::Array(actual), Value::Array(desired)),
    };
    let patch = trueup_core::diff::patch(&actual, &desired);
    if global.is_json() {
        output::json(&patch);
    } else {
        for change in changes::between(actual, desired) {
            output::changes::lines(&change, "", Values::Whole).iter().for_each(Line::print);
        }
    }
    Ok(Exit::success_if(patch.is_empty()))
}
