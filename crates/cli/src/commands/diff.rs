//! `trueup diff`.

use anyhow::{Context, anyhow, ensure};
use serde_json::json;
use trueup_client::preview::{self, Effect, Leftover, Loss, Previewed, Previews};
use trueup_client::{Handle, Warning, revisions};
use trueup_core::model::declaration::Content;

use crate::exit::Exit;
use crate::flags::{Global, InputFlags, OptionFlags};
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
    #[command(flatten)]
    options: OptionFlags,
}

pub async fn run(global: &Global, arguments: Arguments) -> anyhow::Result<Exit> {
    let Arguments { name, input, allow_empty, options } = arguments;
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
    let options = options.changes(&handle.cluster, &objects).await?;
    let previews = preview::preview(&handle, bundle.as_ref(), &content, &options).await?;
    output::warn(&previews.warnings);
    output::warn(&trueup_client::upgrades::warnings(&handle.cluster, &objects).await);
    output::warn(&Warning::without_effect(&previews.options, &objects, &handle.namespace));

    let counts = Counts::of(&previews.objects);
    let is_complete = previews.unseen.is_empty();
    let error = previews.unseen.iter().find(|unseen| unseen.loss == Loss::Objects);
    if global.is_json() {
        let mut result = json!({
            "namespace": handle.namespace,
            "name": name,
            "differs": counts.differs(),
            "objects": previews.objects,
            "complete": is_complete,
            "unseen": previews.unseen,
        });
        if let Some(error) = error {
            result["error"] = error.to_string().into();
        }
        output::json(&result);
    } else {
        print(&handle, &previews, &counts);
    }
    if let Some(error) = error {
        output::note(format_args!("error: {error}"));
        return Ok(Exit::Incomplete);
    }
    let is_certain = previews.unseen.iter().all(|unseen| unseen.loss == Loss::Explanation);
    Ok(Exit::success_if(is_certain && !counts.differs()))
}

struct Counts {
    create: usize,
    change: usize,
    delete: usize,
    hand_over: usize,
    held_back: usize,
    blocked: usize,
}

impl Counts {
    fn of(objects: &[Previewed]) -> Self {
        let with = |effect| objects.iter().filter(|object| object.effect == effect).count();
        let left = |leftover| objects.iter().filter(|object| object.leftover == Some(leftover)).count();
        Self {
            create: with(Effect::Create) + with(Effect::Recreate),
            change: with(Effect::Change),
            delete: with(Effect::Delete) + with(Effect::Recreate),
            hand_over: left(Leftover::HandedOver),
            held_back: left(Leftover::HeldBack),
            blocked: with(Effect::Blocked),
        }
    }

    fn differs(&self) -> bool {
        self.create + self.change + self.delete + self.hand_over + self.held_back + self.blocked > 0
    }

    fn summary(&self) -> String {
        let mut summary = format!("{} to create, {} to change, {} to delete", self.create, self.change, self.delete);
        for (count, words) in
            [(self.hand_over, "to hand over"), (self.held_back, "held back"), (self.blocked, "that cannot be applied")]
        {
            if count > 0 {
                summary += &format!(", {count} {words}");
            }
        }
        summary
    }
}

fn print(handle: &Handle, previews: &Previews, counts: &Counts) {
    for object in &previews.objects {
        print_object(object);
    }
    for unseen in &previews.unseen {
        styled(notable(), format_args!("? {unseen}")).print();
    }
    if !previews.unseen.is_empty() {
        plain(format_args!("{handle}: incomplete; in what could be seen, {}.", counts.summary())).print();
    } else if counts.differs() {
        plain(format_args!("{handle}: {}.", counts.summary())).print();
    } else {
        plain(format_args!("{handle}: no differences.")).print();
    }
    if counts.differs() && !previews.options.writes() {
        styled(notable(), "None of that is written while the Bundle is suspended or in Observe mode.").print();
    }
}

fn print_object(Previewed { object, effect, leftover, changes, added_by_hand, note }: &Previewed) {
    let (style, sign, verb) = match (effect, leftover) {
        (Effect::Create, _) => (good(), '+', " (create)"),
        (Effect::Change, _) => (notable(), '~', ""),
        (Effect::Recreate, _) => (bad(), '±', " (delete, and create anew)"),
        (Effect::Delete, _) => (bad(), '-', " (delete)"),
        (Effect::Blocked, _) => (bad(), '!', ""),
        (Effect::None, Some(Leftover::HandedOver)) => (notable(), '>', " (hand over)"),
        (Effect::None, Some(Leftover::HeldBack)) => (bad(), '!', " (held back)"),
        (Effect::None, Some(Leftover::Kept)) => (bold(), '=', " (keep)"),
        (Effect::None, _) => (bold(), ' ', ""),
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
