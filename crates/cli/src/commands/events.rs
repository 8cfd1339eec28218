//! `trueup events`.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};
use trueup_core::events::{self, EventType, Record};
use trueup_gateway::v1::StreamEventsRequest;
use trueup_gateway::v1::gateway_service_client::GatewayServiceClient;
use trueup_runtime::cluster::{Event, Item, Url, Watch};
use trueup_runtime::describe;

use crate::exit::Exit;
use crate::flags::{Global, bundle_name, duration};
use crate::output::{self, bad, dim, good, notable, styled};

#[derive(clap::Args)]
pub struct Arguments {
    /// The Bundle [default: all in the namespace]
    name: Option<String>,
    /// Show the events of every namespace
    #[arg(short = 'A', long, conflicts_with = "name")]
    all_namespaces: bool,
    /// Keep showing new events. With -o json, each is a document of its own
    #[arg(short, long, visible_alias = "watch", short_alias = 'w')]
    follow: bool,
    /// Show only what is newer than this
    #[arg(long, value_parser = duration, value_name = "DURATION")]
    since: Option<Duration>,
    /// Read from this gateway, with the Kubernetes token in TRUEUP_TOKEN
    #[arg(long, env = "TRUEUP_GATEWAY_URL", value_name = "URL")]
    gateway: Option<String>,
    /// Trust the CA in this PEM file for the gateway's certificate
    #[arg(long, env = "TRUEUP_GATEWAY_CA", value_name = "FILE")]
    gateway_ca: Option<PathBuf>,
}

struct Printer<'a> {
    name: &'a str,
    since: jiff::Timestamp,
    is_json: bool,
    /// What has been shown, or is to be shown as one list, unless new events are followed.
    listed: Option<Vec<Record>>,
}

pub async fn run(global: &Global, arguments: Arguments) -> anyhow::Result<Exit> {
    let namespace = match &global.namespace {
        _ if arguments.all_namespaces => String::new(),
        Some(namespace) if !namespace.is_empty() => namespace.clone(),
        _ => global.namespace(&global.connect().await?),
    };
    let mut printer = Printer {
        name: bundle_name(arguments.name.as_deref().unwrap_or_default()),
        since: arguments.since.map_or(jiff::Timestamp::MIN, |age| jiff::Timestamp::now() - age),
        is_json: global.is_json(),
        listed: (!arguments.follow).then(Vec::new),
    };
    match arguments.gateway.as_deref().filter(|url| !url.is_empty()) {
        Some(url) => from_gateway(url, &arguments, namespace, &mut printer).await?,
        None => from_cluster(global, &namespace, &mut printer).await?,
    }
    match printer.listed {
        Some(records) if global.is_json() => output::json(&records),
        Some(records) if records.is_empty() => {
            output::note("There are no recent events here; -A looks in every namespace.")
        }
        _ => {}
    }
    Ok(Exit::Success)
}

async fn from_cluster(global: &Global, namespace: &str, printer: &mut Printer<'_>) -> anyhow::Result<()> {
    let cluster = global.connect().await?;
    let mut watch =
        Watch::new(&cluster, Url::new("v1", "events", namespace)).only_labelled(events::ANNOTATION).metadata_only();
    let read = |item: &Item| Record::from_event(&serde_json::from_slice(&item.json).ok()?);
    // A list that follows a broken watch repeats what was shown.
    let mut shown = HashSet::new();
    let mut listed = Vec::new();
    let mut has_listed = false;
    while !output::is_closed() {
        match watch.next().await {
            Event::Listing => listed.clear(),
            Event::Found(item) => listed.extend(read(&item).map(|record| (item.metadata.uid, record))),
            Event::Listed(_) => {
                listed.sort_by_key(|(_, record)| record.time);
                let before = std::mem::replace(&mut shown, listed.iter().map(|(uid, _)| uid.clone()).collect());
                for (uid, record) in listed.drain(..) {
                    if !before.contains(&uid) {
                        printer.print(record);
                    }
                }
                has_listed = true;
                if printer.listed.is_some() {
                    break;
                }
            }
            Event::Changed(item) if shown.insert(item.metadata.uid.clone()) => {
                if let Some(record) = read(&item) {
                    printer.print(record);
                }
            }
            Event::Deleted(item) => {
                shown.remove(&item.metadata.uid);
            }
            Event::Failing(error) if !has_listed => bail!("cannot list Events: {error}"),
            Event::Failing(error) => output::note(format_args!("warning: {error}")),
            Event::Changed(_) | Event::Resumed => {}
        }
    }
    Ok(())
}

async fn from_gateway(
    url: &str,
    arguments: &Arguments,
    namespace: String,
    printer: &mut Printer<'_>,
) -> anyhow::Result<()> {
    let token = std::env::var("TRUEUP_TOKEN").ok().filter(|token| !token.trim().is_empty());
    let token =
        token.context("a gateway needs a Kubernetes token; set TRUEUP_TOKEN=$(kubectl create token SERVICEACCOUNT)")?;
    let not_a_url = || format!("{url:?} is not a URL such as https://trueup.example.com");
    ensure!(url.starts_with("http://") || url.starts_with("https://"), not_a_url());
    let mut endpoint = Endpoint::from_shared(url.to_owned()).ok().with_context(not_a_url)?;
    if url.starts_with("https:") {
        let tls = match &arguments.gateway_ca {
            Some(file) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(
                std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?,
            )),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        endpoint = endpoint.tls_config(tls).context("cannot set up TLS; check --gateway-ca")?;
    }
    let endpoint = endpoint.connect_timeout(Duration::from_secs(10)).http2_keep_alive_interval(Duration::from_secs(30));
    let channel =
        endpoint.connect().await.map_err(|error| anyhow!("cannot reach the gateway at {url}: {}", describe(&error)))?;
    let mut request = tonic::Request::new(StreamEventsRequest {
        namespace,
        name: printer.name.into(),
        follow: arguments.follow,
        ..Default::default()
    });
    let header = format!("Bearer {}", token.trim()).parse().ok().context("TRUEUP_TOKEN is not a token")?;
    request.metadata_mut().insert("authorization", header);
    let refused = |status: tonic::Status| anyhow!("the gateway at {url} says: {}", status.message());
    let mut events = GatewayServiceClient::new(channel).stream_events(request).await.map_err(refused)?.into_inner();
    while !output::is_closed() {
        let Some(message) = events.message().await.map_err(refused)? else {
            ensure!(!arguments.follow, "the gateway at {url} has ended the stream; run this again");
            break;
        };
        if let Some(record) = message.event.and_then(|event| event.into_record()) {
            printer.print(record);
        }
    }
    Ok(())
}

impl Printer<'_> {
    fn print(&mut self, record: Record) {
        if record.time < self.since || !(self.name.is_empty() || record.bundle.name == self.name) {
            return;
        }
        if !self.is_json {
            let style = match record.what {
                EventType::Problem => bad(),
                EventType::Resolved | EventType::Synced => good(),
                _ => notable(),
            };
            let trace = record.trace_id.as_ref().map(|id| format!("  trace {id}")).unwrap_or_default();
            styled(dim(), format_args!("{:.3}", record.time))
                .plain(format_args!("  {}  ", record.bundle))
                .styled(style, record.title())
                .plain(format_args!("  {}", record.message))
                .styled(dim(), trace)
                .print();
        }
        match &mut self.listed {
            Some(listed) => listed.push(record),
            None if self.is_json => output::json(&record),
            None => {}
        }
    }
}
