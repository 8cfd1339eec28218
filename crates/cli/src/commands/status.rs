//! `trueup status`.

use std::collections::BTreeMap;
use std::io::IsTerminal;

use anyhow::bail;
use trueup_client::Bundle;
use trueup_core::bundle::{
    BundleStatus, Condition, HEALTHY, ObjectStatus, READY, Repair, Resolved, SOURCE_READY, SYNCED,
};
use trueup_core::model::bundle_id::BundleId;
use trueup_core::text::counted;
use trueup_runtime::cluster::{Event, Item, Url, Watch, explain_bundle_error};

use crate::exit::Exit;
use crate::flags::Global;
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

/// How the Bundles are shown.
struct View {
    is_json: bool,
    /// One Bundle in detail, instead of a table.
    is_detail: bool,
    all_namespaces: bool,
    follows: bool,
    /// Each change replaces the screen, instead of being added to it.
    redraws: bool,
}

pub async fn run(global: &Global, arguments: Arguments) -> anyhow::Result<Exit> {
    let view = View {
        is_json: global.is_json(),
        is_detail: arguments.name.is_some(),
        all_namespaces: arguments.all_namespaces,
        follows: arguments.watch,
        redraws: arguments.watch && !global.is_json() && std::io::stdout().is_terminal(),
    };
    let mut watch = start_watch(global, &arguments).await?;
    let mut bundles = BTreeMap::new();
    let mut has_listed = false;
    while !output::is_closed() {
        match watch.next().await {
            Event::Listing => bundles.clear(),
            Event::Found(item) => insert(&mut bundles, &item),
            Event::Listed(_) => {
                has_listed = true;
                view.print(&bundles, None);
                if !view.follows {
                    break;
                }
            }
            Event::Changed(item) => {
                insert(&mut bundles, &item);
                view.print(&bundles, Some(&item.bundle_id()));
            }
            Event::Deleted(item) => {
                bundles.remove(&item.bundle_id());
                output::note(format_args!("{} is deleted", item.bundle_id()));
                view.print(&bundles, Some(&item.bundle_id()));
            }
            Event::Failing(error) if !has_listed => bail!(explain_bundle_error(&error)),
            Event::Failing(error) => output::note(format_args!("warning: {}", explain_bundle_error(&error))),
            Event::Resumed => {}
        }
    }
    Ok(Exit::Success)
}

async fn start_watch(global: &Global, arguments: &Arguments) -> anyhow::Result<Watch> {
    if let Some(name) = &arguments.name {
        let handle = global.bundle(name).await?;
        handle.get().await?;
        return Ok(handle.watch());
    }
    let cluster = global.connect().await?;
    let namespace = if arguments.all_namespaces { String::new() } else { global.namespace(&cluster) };
    Ok(Watch::new(&cluster, Url::bundles(&namespace)))
}

fn insert(bundles: &mut BTreeMap<BundleId, Bundle>, item: &Item) {
    match Bundle::read(item) {
        Ok(bundle) => {
            bundles.insert(item.bundle_id(), bundle);
        }
        Err(error) => output::note(format_args!("warning: {}: {error:#}", item.bundle_id())),
    }
}

impl View {
    /// `changed` is the one Bundle that has changed, or none after a complete list.
    fn print(&self, bundles: &BTreeMap<BundleId, Bundle>, changed: Option<&BundleId>) {
        if self.redraws {
            let _ = console::Term::stdout().clear_screen();
        }
        let is_addition = changed.is_some() && !self.redraws;
        let shown: Vec<&Bundle> = match changed {
            Some(id) if is_addition => bundles.get(id).into_iter().collect(),
            _ => bundles.values().collect(),
        };
        if self.is_json && !self.is_detail && !self.follows {
            output::json(&shown.iter().map(|bundle| bundle.summary()).collect::<Vec<_>>());
        } else if self.is_json {
            for bundle in shown {
                output::json(&bundle.summary());
            }
        } else if self.is_detail {
            if is_addition {
                styled(dim(), format_args!("--- {:.0}", jiff::Timestamp::now())).print();
            }
            for bundle in shown {
                print_detail(bundle);
            }
        } else if bundles.is_empty() && changed.is_none() {
            output::note("There are no Bundles here. `trueup apply` makes one, and -A looks in every namespace.");
        } else {
            print_table(&shown, self.all_namespaces, !is_addition);
        }
    }
}

/// A status from before the latest spec says nothing of it.
fn condition(bundle: &Bundle, name: &str) -> Line {
    match bundle.status.condition(name) {
        Some(condition) if bundle.is_observed() => {
            reason(if name == READY { &condition.status } else { &condition.reason })
        }
        _ => reason("-"),
    }
}

fn print_table(bundles: &[&Bundle], with_namespace: bool, with_header: bool) {
    let has_sources = bundles.iter().any(|bundle| bundle.spec.source.is_some());
    let columns = usize::from(!with_namespace)..if has_sources { 11 } else { 9 };
    let row = |bundle: &&Bundle| {
        let Bundle { metadata, status, .. } = bundle;
        let no_revision = if bundle.spec.source.is_some() { "-" } else { "inline" };
        let cells = [
            plain(&metadata.namespace),
            plain(&metadata.name),
            condition(bundle, READY),
            condition(bundle, SYNCED),
            condition(bundle, HEALTHY),
            plain(status.counts.objects),
            plain(bundle.revision().map_or(no_revision.into(), |current| current.revision.to_string())),
            plain(status.repairs.count),
            plain(age(metadata.creation_timestamp)),
            condition(bundle, SOURCE_READY),
            plain(status.source.as_ref().map_or("-".into(), |it| it.short_id())),
        ];
        cells[columns.clone()].to_vec()
    };
    let header = [
        "NAMESPACE",
        "NAME",
        "READY",
        "SYNCED",
        "HEALTHY",
        "OBJECTS",
        "REVISION",
        "REPAIRS",
        "AGE",
        "SOURCE",
        "COMMIT",
    ];
    output::table_with(&header[columns.clone()], with_header, bundles.iter().map(row).collect());
}

fn print_detail(bundle: &Bundle) {
    let status = &bundle.status;
    let counts = status.counts;
    let revision = bundle.revision().map(|current| format!("revision {}, ", current.revision)).unwrap_or_default();
    let totals = format!(
        "{revision}{}, {} in sync, {} healthy",
        counted(counts.objects, "object"),
        counts.synced,
        counts.healthy
    );
    styled(bold(), format_args!("Bundle {}", bundle.id())).plain(format_args!(": {totals}")).print();
    let width = if bundle.spec.source.is_some() { 12 } else { 10 };
    if let Some(source) = bundle.source_description() {
        plain(format_args!("{:width$} {source}", "Source:")).print();
    }
    if let Some(Resolved { resolved, author, subject, .. }) = status.source.as_deref() {
        let by = if author.is_empty() { String::new() } else { format!(" by {author}") };
        plain(format_args!("{:width$} {resolved}{by}: {subject}", "Commit:")).print();
    }
    if bundle.metadata.is_deleting {
        styled(notable(), "It is being deleted.").print();
    }
    if !bundle.is_observed() {
        styled(
            notable(),
            "No service has seen its latest spec yet; check that trueup is running, or start it with `trueup run`.",
        )
        .print();
    }
    for found in shown_conditions(status) {
        plain(format_args!("{:width$} ", format!("{}:", found.name)))
            .then(reason(&found.reason))
            .plain(format_args!("  {}", found.message))
            .print();
    }
    for warning in &status.warnings {
        styled(notable(), "Warning: ").plain(warning).print();
    }
    if !status.objects.is_empty() {
        output::raw("");
        output::table(&["OBJECT", "SYNC", "HEALTH", "NOTES"], status.objects.iter().map(object_row).collect());
    }
    if counts.objects > status.objects.len() {
        styled(dim(), format_args!("and {} more, none with a worse problem", counts.objects - status.objects.len()))
            .print();
    }
    if !status.repairs.recent.is_empty() {
        output::raw("");
        output::table(
            &["REPAIRED", "OBJECT", "CAUSED BY", "TOOK", "PATHS"],
            status.repairs.recent.iter().map(repair_row).collect(),
        );
    }
}

/// Ready usually repeats Synced or Healthy, so it is shown only when it has a reason of its own to be false.
fn shown_conditions(status: &BundleStatus) -> Vec<&Condition> {
    let mut shown: Vec<&Condition> = status.conditions.iter().filter(|condition| condition.name != READY).collect();
    if let Some(ready) = status.condition(READY)
        && ready.status != "True"
        && shown.iter().all(|other| other.reason != ready.reason)
    {
        shown.push(ready);
    }
    shown
}

fn object_row(object: &ObjectStatus) -> Vec<Line> {
    let mut notes: Vec<String> = object.phase.iter().chain([&object.message]).cloned().collect();
    notes.retain(|note| !note.is_empty());
    notes.extend(object.values.iter().map(|(name, value)| format!("{name}={value}")));
    for (label, paths) in [("drifted", &object.drifted), ("yielded", &object.yielded), ("added by hand", &object.added)]
    {
        if !paths.is_empty() {
            notes.push(format!("{label}: {}", paths.join(" ")));
        }
    }
    let health = object.health_name().unwrap_or("-");
    vec![plain(&object.object), reason(object.sync_name()), reason(health), plain(notes.join("; "))]
}

fn repair_row(repair: &Repair) -> Vec<Line> {
    vec![
        plain(format_args!("{} ago", age(repair.time))),
        plain(&repair.object),
        plain(repair.untraced.as_ref().unwrap_or(&repair.manager)),
        plain(repair.duration_ms.map_or("-".into(), |duration| format!("{duration} ms"))),
        plain(repair.paths.join(" ")),
    ]
}
