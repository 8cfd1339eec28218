//! `trueup history`.

use serde_json::json;
use trueup_client::revisions::history;
use trueup_core::bundle::Revision;

use crate::exit::Exit;
use crate::flags::Global;
use crate::output::{self, good, plain, styled};

pub async fn run(global: &Global, name: &str) -> anyhow::Result<Exit> {
    let bundle = global.bundle(name).await?.get().await?;
    let packed = history(&bundle)?;
    let mut revisions: Vec<&Revision> = packed.revisions().collect();
    revisions.reverse();
    let is_current = |revision: &Revision| revision.revision == packed.current.revision;
    if global.is_json() {
        let entry = |kept: &&Revision| json!({"revision": kept.revision, "createdAt": kept.created_at, "objects": kept.objects, "restores": kept.restores, "current": is_current(kept)});
        output::json(&revisions.iter().map(entry).collect::<Vec<_>>());
        return Ok(Exit::Success);
    }
    let row = |kept: &Revision| {
        let restores = kept.restores.map(|number| format!("(restores {number})")).unwrap_or_default();
        let marker = if is_current(kept) { styled(good(), "current ") } else { plain("") };
        vec![plain(kept.revision), plain(kept.created_at), plain(kept.objects), marker.plain(restores)]
    };
    output::table(&["REVISION", "DECLARED", "OBJECTS", "NOTE"], revisions.into_iter().map(row).collect());
    Ok(Exit::Success)
}
