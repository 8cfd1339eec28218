//! `trueup history`.

use trueup_client::history::{self, Entry};

use crate::exit::Exit;
use crate::flags::Global;
use crate::output::{self, good, plain, reason, styled};

pub async fn run(global: &Global, name: &str) -> anyhow::Result<Exit> {
    let mut entries = history::entries(&global.bundle(name).await?.get().await?)?;
    entries.reverse();
    if global.is_json() {
        output::json(&entries);
        return Ok(Exit::Success);
    }
    let row = |entry: Entry| {
        let restores = entry.restores.map(|number| format!("restores {number}"));
        let made_by = entry.origin.as_ref().and_then(|origin| origin.source.as_ref());
        let also = entry.source.as_ref().filter(|resolved| made_by != Some(resolved));
        let notes: Vec<String> = restores.into_iter().chain(also.map(|it| format!("the content of {it}"))).collect();
        let notes = if notes.is_empty() { String::new() } else { format!("({})", notes.join(", ")) };
        let marker = if entry.current { styled(good(), "current ") } else { plain("") };
        vec![
            plain(entry.revision),
            plain(entry.created_at),
            plain(entry.objects),
            reason(entry.outcome.as_deref().unwrap_or("-")),
            plain(entry.origin.map_or("-".into(), |origin| origin.to_string())),
            marker.plain(notes),
        ]
    };
    let header = ["REVISION", "DECLARED", "OBJECTS", "OUTCOME", "ORIGIN", "NOTE"];
    output::table(&header, entries.into_iter().map(row).collect());
    Ok(Exit::Success)
}
