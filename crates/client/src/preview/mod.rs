//! Works out what a declaration would do, by the differ's own rules and by dry runs. It writes nothing.
//!
//! `context` gathers what all objects share. `declared` and `leftovers` then preview each object.

pub mod changes;
mod context;
mod declared;
mod dry_runs;
mod hooks;
mod kinds;
mod leftovers;
mod others;
mod owners;
mod reader;
mod report;
pub mod revisions;
mod update;

use trueup_core::model::declaration::Content;

use self::context::Context;
pub use self::report::{Effect, Leftover, Loss, Previewed, Previews, Unseen};
use crate::publish::OptionChanges;
use crate::{Bundle, Handle};

/// What the differ would do if `content` and `options` were published. `bundle` is absent if it does not exist yet.
pub async fn preview(
    handle: &Handle,
    bundle: Option<&Bundle>,
    content: &Content,
    options: &OptionChanges,
    is_rollback: bool,
) -> anyhow::Result<Previews> {
    let context = Context { is_rollback, ..Context::gather(handle, bundle, content, options).await? };
    let mut declared = declared::preview_all(&context).await?;
    let leftovers = leftovers::preview_all(&context, &mut declared).await?;
    let hooks = hooks::preview_all(&context, &declared, &leftovers);
    let approval = hooks::need_for_approval(&context, &declared, &leftovers);

    let declared = declared.into_iter().map(|outcome| outcome.previewed);
    let mut objects: Vec<Previewed> = declared.chain(leftovers).chain(hooks).collect();
    objects.retain(Previewed::has_something_to_say);
    Ok(Previews {
        objects,
        approval,
        unseen: context.reader.take_unseen(),
        warnings: context.dry_runs.warnings(),
        options: context.options,
    })
}
