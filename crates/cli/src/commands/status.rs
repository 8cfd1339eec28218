//! `trueup status`.

use std::collections::BTreeMap;
use std::io::IsTerminal;

use anyhow::bail;
use trueup_client::Bundle;
use trueup_core::bundle::{HEALTHY, READY, SYNCED};
use trueup_core::text::counted;
use trueup_runtime::cluster::{Event, Url, Watch, explain_bundle_error};

use crate::Ending;
use crate::arguments::Global;
use crate::output::{self, Line, age, bold, dim, notable, plain, reason, styled};

#[derive(clap::Args)]
pub struct Arguments {
    /// The Bundle to show in detail
    name: Option<String>,
    /// List the Bundles of every namespace
    #[arg(short = 'A', long, conflicts_with = "name")]
    all_namespaces: bool,
    /// Keep showing each change
    #[arg(short, long)]
    watch: bool,
}

pub async fn run(
    global: &Global,
    Arguments { name, all_namespaces, watch: follow }: Arguments,
) -> anyhow::Result<Ending> {
    let mut watch = match &name {
        Some(name) => {
            let handle = global.bundle(name).await?;
            handle.get().await?;
            handle.watch()
        }
        None => {
            let cluster = global.connect().await?;
            Watch::new(&cluster, Url::bundles(&if all_namespaces { String::new() } else { global.namespace(&cluster) }))
        }
    };
    let redraws = follow && !global.is_json() && std::io::stdout().is_terminal();
    let (mut bundles, mut has_listed) = (BTreeMap::new(), false);
    while !output::is_closed() {
        let event = watch.next().await;
        let changed = match &event {
            Event::Listing => {
                bundles.clear();
                continue;
            }
            Event::Found(item) | Event::Changed(item) => {
                match Bundle::parse(&item.json) {
                    Ok(bundle) => drop(bundles.insert(item.bundle_id(), bundle)),
                    Err(error) => output::note(format_args!("warning: {}: {error:#}", item.bundle_id())),
                }
                if matches!(event, Event::Found(_)) { continue } else { Some(item.bundle_id()) }
            }
            Event::Deleted(item) => {
                bundles.remove(&item.bundle_id());
                output::note(format_args!("{} is deleted", item.bundle_id()));
                Some(item.bundle_id())
            }
            Event::Listed(_) => None,
            Event::Failing(error) if !has_listed => bail!(explain_bundle_error(error)),
            Event::Failing(error) => {
                output::note(format_args!("warning: {}", explain_bundle_error(error)));
                continue;
            }
            Event::Resumed => continue,
        };
        has_listed = true;
        if redraws {
            let _ = console::Term::stdout().clear_screen();
        }
        let shown: Vec<&Bundle> = bundles
            .iter()
            .filter(|(id, _)| redraws || changed.as_ref().is_none_or(|changed| changed == *id))
            .map(|(_, bundle)| bundle)
            .collect();
        match (global.is_json(), name.is_some()) {
            (true, false) if !follow => output::json(&shown.iter().map(|bundle| bundle.summary()).collect::<Vec<_>>()),
            (true, _) => shown.iter().for_each(|bundle| output::json(&bundle.summary())),
            (false, true) => {
                if changed.is_some() && !redraws {
                    styled(dim(), format_args!("--- {:.0}", jiff::Timestamp::now())).print();
                }
                shown.iter().for_each(|bundle| print_detail(bundle));
            }
            (false, false) if bundles.is_empty() && changed.is_none() => {
                output::note("There are no Bundles here. `trueup apply` makes one, and -A looks in every namespace.")
            }
            (false, false) => print_table(&shown, all_namespaces, redraws || changed.is_none()),
        }
        if !follow {
            break;
        }
    }
    Ok(Ending::Fine)
}

/// A status from before the latest spec says nothing of it.
fn condition(bundle: &Bundle, name: &str) -> Line {
    let condition = bundle.status.condition(name).filter(|_| bundle.is_observed());
    reason(condition.map_or("-", |condition| if name == READY { &condition.status } else { &condition.reason }))
}

fn print_table(bundles: &[&Bundle], with_namespace: bool, with_header: bool) {
    let row = |bundle: &&Bundle| {
        let (metadata, status) = (&bundle.metadata, &bundle.status);
        let cells = [
            plain(&metadata.namespace),
            plain(&metadata.name),
            condition(bundle, READY),
            condition(bundle, SYNCED),
            condition(bundle, HEALTHY),
            plain(status.counts.objects),
            plain(bundle.revision().map_or("inline".into(), |current| current.revision.to_string())),
            plain(status.repairs.count),
            plain(age(metadata.creation_timestamp)),
        ];
        cells[usize::from(!with_namespace)..].to_vec()
    };
    let header = ["NAMESPACE", "NAME", "READY", "SYNCED", "HEALTHY", "OBJECTS", "REVISION", "REPAIRS", "AGE"];
    output::table_with(&header[usize::from(!with_namespace)..], with_header, bundles.iter().map(row).collect());
}

fn print_detail(bundle: &Bundle) {
    let (status, counts) = (&bundle.status, bundle.status.counts);
    let revision = bundle.revision().map(|current| format!("revision {}, ", current.revision)).unwrap_or_default();
    let totals = format!(
        "{revision}{}, {} in sync, {} healthy",
        counted(counts.objects, "object"),
        counts.synced,
        counts.healthy
    );
    styled(bold(), format_args!("Bundle {}", bundle.id())).plain(format_args!(": {totals}")).print();
    if bundle.metadata.deletion_timestamp.is_some() {
        styled(notable(), "It is being deleted.").print();
    }
    if !bundle.is_observed() {
        styled(
            notable(),
            "No service has seen its latest spec yet; check that trueup is running, or start it with `trueup run`.",
        )
        .print();
    }
    for found in [SYNCED, HEALTHY].into_iter().filter_map(|name| status.condition(name)) {
        plain(format_args!("{:9}", format!("{}:", found.name)))
            .then(reason(&found.reason))
            .plain(format_args!("  {}", found.message))
            .print();
    }
    if !status.objects.is_empty() {
        output::raw("");
        let row = |object: &trueup_core::bundle::ObjectStatus| {
            let lists = [("drifted", &object.drifted), ("yielded", &object.yielded), ("added by hand", &object.added)];
            let lists = lists
                .into_iter()
                .filter(|(_, paths)| !paths.is_empty())
                .map(|(name, paths)| format!("{name}: {}", paths.join(" ")));
            let notes: Vec<String> = object
                .phase
                .iter()
                .chain([&object.message])
                .filter(|note| !note.is_empty())
                .cloned()
                .chain(lists)
                .collect();
            let health = object.health.map_or("-".into(), |health| health.to_string());
            vec![plain(&object.object), reason(&object.sync.to_string()), reason(&health), plain(notes.join("; "))]
        };
        output::table(&["OBJECT", "SYNC", "HEALTH", "NOTES"], status.objects.iter().map(row).collect());
    }
    if counts.objects > status.objects.len() {
        styled(dim(), format_args!("and {} more, none with a worse problem", counts.objects - status.objects.len()))
            .print();
    }
    if !status.repairs.recent.is_empty() {
        output::raw("");
        let row = |repair: &trueup_core::bundle::Repair| {
            vec![
                plain(format_args!("{} ago", age(repair.time))),
                plain(&repair.object),
                plain(&repair.manager),
                plain(repair.duration_ms.map_or("-".into(), |duration| format!("{duration} ms"))),
                plain(repair.paths.join(" ")),
            ]
        };
        output::table(
            &["REPAIRED", "OBJECT", "CAUSED BY", "TOOK", "PATHS"],
            status.repairs.recent.iter().map(row).collect(),
        );
    }
}
