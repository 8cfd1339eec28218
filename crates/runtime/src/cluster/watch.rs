//! Lists a collection and then follows it, for ever.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use kube::client::Body;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep_until};
use trueup_core::kubernetes::backoff::Backoff;
use trueup_core::kubernetes::object::is_older;

use super::client::{Cluster, NoReply};
use super::error::Error;
use super::item::Item;
use super::list::{List, Progress, metadata_of};
use super::request::{Request, Url};

/// The server sends a bookmark every minute, so a watch that is silent for longer is lost. Pings tell that much sooner,
/// but not through a proxy that answers them itself or that lacks HTTP/2.
const SILENCE: Duration = Duration::from_secs(140);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

#[derive(Debug)]
pub enum Event {
    /// A list starts. If it gets to `Listed`, whatever it lacks is gone; an unfinished list proves nothing.
    Listing,
    /// An object of a list.
    Found(Item),
    /// With the resourceVersion of the list.
    Listed(String),
    Changed(Item),
    Deleted(Item),
    /// A request failed, and will be retried.
    Failing(Error),
    /// After a failure, the watch goes on from where it was.
    Resumed,
}

enum Phase {
    Start,
    Listing(Box<List>),
    /// The connection has broken, and the server may have been restored meanwhile.
    Verifying,
    Connecting,
    Watching {
        body: Body,
        since: Instant,
        buffer: BytesMut,
    },
}

pub struct Watch {
    cluster: Cluster,
    request: Request,
    metadata_only: bool,
    phase: Phase,
    resource_version: String,
    ready: VecDeque<Event>,
    backoff: Backoff,
    paused_until: Option<Instant>,
    /// Whether `Failing` has been reported, and neither `Listed` nor `Resumed` since.
    failing: bool,
    /// Whether a request has failed since the watch was last open.
    interrupted: bool,
}

impl Watch {
    pub fn new(cluster: &Cluster, collection: Url) -> Self {
        Self {
            cluster: cluster.clone(),
            request: Request::get(collection),
            metadata_only: false,
            phase: Phase::Start,
            resource_version: String::new(),
            ready: VecDeque::new(),
            backoff: Backoff::default(),
            paused_until: None,
            failing: false,
            interrupted: false,
        }
    }

    pub fn only_named(self, name: &str) -> Self {
        self.only_with(&[("metadata.name", name)])
    }

    pub fn only_with(self, fields: &[(&str, &str)]) -> Self {
        Self { request: self.request.only_with(fields), ..self }
    }

    pub fn only_labelled(self, label: &str) -> Self {
        Self { request: self.request.with("labelSelector", label), ..self }
    }

    pub fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    /// The next event. Cancelling this loses none, but may repeat a request.
    pub async fn next(&mut self) -> Event {
        loop {
            if let Some(event) = self.ready.pop_front() {
                return event;
            }
            if let Some(end) = self.paused_until {
                sleep_until(end).await;
                self.paused_until = None;
            }
            if let Err(error) = self.advance().await {
                // A server that throttles is still the same. After any other error, only a list shows what it holds:
                // once etcd is restored, a watch is accepted at a resourceVersion that the server has yet to reach.
                if error.retry_after().is_none() || matches!(self.phase, Phase::Watching { .. }) {
                    self.phase = Phase::Start;
                }
                self.fail(error);
            }
        }
    }

    fn fail(&mut self, error: Error) {
        let delay = self.backoff.delay_after(error.to_api_error(false).category).min(LONGEST_PAUSE);
        self.pause(delay.max(error.retry_after().unwrap_or_default()));
        // An expired version is no failure: listing again is the normal answer.
        if error.code() == Some(410) {
            return tracing::debug!("a watch has expired, so its collection is listed again");
        }
        self.failing = true;
        self.interrupted = true;
        self.ready.push_back(Event::Failing(error));
    }

    fn pause(&mut self, delay: Duration) {
        self.paused_until = Some(Instant::now() + delay);
    }

    async fn advance(&mut self) -> Result<(), Error> {
        match &mut self.phase {
            Phase::Start => {
                let request = self.request.clone();
                let list = List::new(if self.metadata_only { request.metadata_list() } else { request });
                self.phase = Phase::Listing(Box::new(list));
            }
            Phase::Listing(list) => match list.advance(&self.cluster).await? {
                Progress::Started => self.ready.push_back(Event::Listing),
                Progress::Items(items) => self.ready.extend(items.into_iter().map(Event::Found)),
                Progress::Ended(resource_version) => {
                    self.ready.push_back(Event::Listed(resource_version.clone()));
                    self.phase = Phase::Connecting;
                    self.resource_version = resource_version;
                    self.failing = false;
                }
            },
            Phase::Verifying => self.verify().await?,
            Phase::Connecting => self.connect().await?,
            Phase::Watching { body, since, buffer } => {
                let piece = self.cluster.next_piece(body, SILENCE).await;
                let has_lasted = since.elapsed() >= Duration::from_secs(1);
                if has_lasted {
                    self.backoff.reset();
                }
                match piece {
                    Ok(Some(piece)) => {
                        for line in complete_lines(buffer, &piece) {
                            self.read_event(&line)?;
                        }
                    }
                    Ok(None) if has_lasted => self.phase = Phase::Connecting,
                    Ok(None) => {
                        self.phase = Phase::Connecting;
                        let delay = self.backoff.next_delay().min(LONGEST_PAUSE);
                        self.pause(delay);
                    }
                    Err(NoReply::Broken(error)) => {
                        self.cluster.reconnect();
                        self.phase = Phase::Verifying;
                        self.fail(error);
                    }
                    // Not every server sends bookmarks, so this is no failure yet.
                    Err(NoReply::Other(_)) => self.phase = Phase::Verifying,
                }
            }
        }
        Ok(())
    }

    async fn verify(&mut self) -> Result<(), Error> {
        let first = self.cluster.send(self.request.clone().with("limit", "1").metadata_list()).await?;
        let has_fallen = is_older(&metadata_of(&first, &self.cluster)?.resource_version, &self.resource_version);
        self.phase = if has_fallen { Phase::Start } else { Phase::Connecting };
        Ok(())
    }

    async fn connect(&mut self) -> Result<(), Error> {
        let request = self.request.clone().with("watch", "true").with("allowWatchBookmarks", "true");
        let request = request.with("resourceVersion", &self.resource_version);
        let body = self.cluster.open(if self.metadata_only { request.metadata_only() } else { request }).await?;
        self.phase = Phase::Watching { body, since: Instant::now(), buffer: BytesMut::new() };
        // Without an open watch, nothing would have shown that the connections went silent.
        if self.interrupted {
            self.interrupted = false;
            self.cluster.reconnect();
        }
        if self.failing {
            self.failing = false;
            self.ready.push_back(Event::Resumed);
        }
        Ok(())
    }

    fn read_event(&mut self, line: &Bytes) -> Result<(), Error> {
        #[derive(Deserialize)]
        struct Line<'a> {
            r#type: &'a str,
            object: &'a RawValue,
        }
        let event: Line = serde_json::from_slice(line).map_err(|error| self.cluster.garbled(&error))?;
        if event.r#type == "ERROR" {
            let status: serde_json::Value = serde_json::from_str(event.object.get()).unwrap_or_default();
            let code = status["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(500);
            return Err(Error::Status { code, status });
        }
        let item = Item::new(line.slice_ref(event.object.get().as_bytes()));
        let item = item.map_err(|error| self.cluster.garbled(&error))?;
        self.resource_version.clone_from(&item.metadata.resource_version);
        match event.r#type {
            "ADDED" | "MODIFIED" => self.ready.push_back(Event::Changed(item)),
            "DELETED" => self.ready.push_back(Event::Deleted(item)),
            _ => {}
        }
        Ok(())
    }
}

/// The lines that `piece` completes. The start of the next stays in `buffer`.
fn complete_lines(buffer: &mut BytesMut, mut piece: &[u8]) -> Vec<Bytes> {
    let mut lines = Vec::new();
    while let Some(end) = memchr::memchr(b'\n', piece) {
        buffer.extend_from_slice(&piece[..end]);
        lines.push(std::mem::take(buffer).freeze());
        piece = &piece[end + 1..];
    }
    buffer.extend_from_slice(piece);
    lines
}
