//! `trueup diff`.

use anyhow::{Context, anyhow, ensure};
use serde_json::json;
use trueup_client::preview::{Effect, Previewed, Previewer, Previews};
use trueup_client::revisions;
use trueup_core::model::declaration::Content;

use crate::exit::Exit;
use crate::flags::{Global, InputFlags};
use crate::output::{self, bad, bold, dim, good, notable, plain, styled};

#[derive(clap::Args)]
pub struct Arguments {
    /// The Bundle, which need not exist yet
    name: String,
    #[command(flatten)]
    input: InputFlags,
    /// Accept input with no objects
    #[arg(long)]
    allow_empty: bool,
}

pub async fn run(global: &Global, Arguments { name, input, allow_empty }: Arguments) -> anyhow::Result<Exit> {
    let mut given = None;
    if !input.is_empty() {
        let input = input.read()?;
        output::input_notes(&input);
        given = Some(input.objects);
    }
    ensure!(
        allow_empty || given.as_ref().is_none_or(|objects| !objects.is_empty()),
        "there are no objects in the input; to see what declaring nothing would do, pass --allow-empty"
    );
    let handle = global.bundle(&name).await?;
    let bundle = handle.find().await?;
    let objects = match given {
        Some(objects) => objects,
        None => {
            let bundle = bundle.as_ref().with_context(|| {
                format!("there is no Bundle {handle}; to preview a new one, give its objects with -f")
            })?;
            let objects = revisions::read_current(&handle, bundle).await?;
            objects.map_err(|why| anyhow!("what {handle} declares cannot be read: {why}"))?
        }
    };
    let content = Content::read(&objects, &handle.namespace, None);
    ensure!(content.flaws.is_empty(), "{}", content.flaws.join("\n"));
    let Previews { objects: previews, warnings } = Previewer::preview(&handle, bundle.as_ref(), &content).await?;
    output::warn(&warnings);

    let count = |effect| previews.iter().filter(|preview| preview.effect == effect).count();
    let create = count(Effect::Create) + count(Effect::Recreate);
    let change = count(Effect::Change);
    let delete = count(Effect::Delete) + count(Effect::Recreate);
    let blocked = count(Effect::Blocked);
    let differs = create + change + delete + blocked > 0;
    if global.is_json() {
        output::json(&json!({"namespace": handle.namespace, "name": name, "differs": differs, "objects": previews}));
        return Ok(Exit::success_if(!differs));
    }
    for preview in &previews {
        print(preview);
    }
    let blocked = if blocked > 0 { format!(", {blocked} that cannot be applied") } else { String::new() };
    plain(if differs {
        format!("{handle}: {create} to create, {change} to change, {delete} to delete{blocked}.")
    } else {
        format!("{handle}: no differences.")
    })
    .print();
    if differs && bundle.is_some_and(|bundle| !bundle.spec.options.writes()) {
        styled(notable(), "None of that is written while the Bundle is suspended or in Observe mode.").print();
    }
    Ok(Exit::success_if(!differs))
}

fn print(Previewed { object, effect, changes, added_by_hand, note }: &Previewed) {
    let (style, sign, verb) = match effect {
        Effect::Create => (good(), '+', " (create)"),
        Effect::Change => (notable(), '~', ""),
        Effect::Recreate => (bad(), '±', " (delete, and create anew)"),
        Effect::Delete => (bad(), '-', " (delete)"),
        Effect::Blocked => (bad(), '!', ""),
        Effect::None => (bold(), ' ', ""),
    };
    styled(style.bold(), format_args!("{sign} {object}{verb}")).print();
    if let Some(note) = note {
        plain(format_args!("    {note}")).print();
    }
    output::changes::print(changes, "    ");
    for path in added_by_hand {
        styled(dim(), format_args!("    ? {path} was added by hand, and stays")).print();
    }
}
