//! `trueup compare`.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde_json::Value;

use crate::arguments::Global;
use crate::{Ending, changes, input, output};

#[derive(clap::Args)]
pub struct Arguments {
    /// The file as it is, or - for standard input
    actual: PathBuf,
    /// The file as it should be, or - for standard input
    desired: PathBuf,
}

pub fn run(global: &Global, Arguments { actual, desired }: &Arguments) -> anyhow::Result<Ending> {
    ensure!(actual != Path::new("-") || desired != Path::new("-"), "only one of the two files can be standard input");
    let (mut actual, mut desired) = (input::documents(actual)?, input::documents(desired)?);
    // Files of several documents are compared as lists of them.
    let (actual, desired) = match actual.len().max(desired.len()) {
        ..=1 => (actual.pop().unwrap_or_default(), desired.pop().unwrap_or_default()),
        _ => (Value::Array(actual), Value::Array(desired)),
    };
    let patch = trueup_core::diff::patch(&actual, &desired);
    if global.is_json() {
        output::json(&patch);
    } else {
        changes::print(&trueup_client::preview::changes::between(actual, desired), "");
    }
    Ok(Ending::fine_if(patch.is_empty()))
}
