//! `trueup strays`.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use trueup_client::strays::{self, Stray, Strays};

use crate::exit::Exit;
use crate::flags::Global;
use crate::output::{self, Line, bold, plain, styled};

#[derive(clap::Args)]
pub struct Arguments {
    /// Look in every namespace, and at cluster-scoped objects
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

pub async fn run(global: &Global, Arguments { all_namespaces }: Arguments) -> anyhow::Result<Exit> {
    let cluster = global.connect().await?;
    let namespace = if all_namespaces { String::new() } else { global.namespace(&cluster) };
    let Strays { found, unchecked } = strays::find(&cluster, &namespace).await?;
    let exit = Exit::success_if(found.is_empty());
    if global.is_json() {
        output::json(&json!({"strays": found.iter().map(as_json).collect::<Vec<_>>(), "unchecked": unchecked}));
        return Ok(exit);
    }
    for gap in &unchecked {
        output::note(format_args!("warning: {gap}"));
    }
    if found.is_empty() {
        let place = if all_namespaces { "the cluster".into() } else { format!("the namespace {namespace}") };
        let limit = if unchecked.is_empty() { "" } else { ", as far as it could be looked at" };
        plain(format_args!("There are no strays in {place}{limit}.")).print();
        return Ok(exit);
    }
    output::table(&["OBJECT", "BUNDLE", "CAUSE"], found.iter().map(row).collect());
    output::raw("");
    for cause in found.iter().map(|stray| stray.cause).collect::<BTreeSet<_>>() {
        styled(bold(), format_args!("{cause:?}: ")).plain(cause.advice()).print();
    }
    Ok(exit)
}

fn as_json(Stray { object, bundle, cause }: &Stray) -> Value {
    json!({"object": object, "bundle": bundle, "cause": cause, "advice": cause.advice()})
}

fn row(Stray { object, bundle, cause }: &Stray) -> Vec<Line> {
    vec![plain(object), plain(bundle), plain(format_args!("{cause:?}"))]
}
