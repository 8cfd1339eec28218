//! Lists a collection and then follows it, for ever.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout};
use trueup_core::kubernetes::backoff::Backoff;

use super::client::{Cluster, TIMEOUT};
use super::error::Error;
use super::item::{Item, Metadata};
use super::request::{Request, Url, Verb};

const PAGE: usize = 250;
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
    /// With the token of the next page.
    Listing(String),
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
    pause: Option<Duration>,
    /// Whether `Failing` has been reported, and neither `Listed` nor `Resumed` since.
    failing: bool,
    /// Whether a request has failed since the watch was last open.
    interrupted: bool,
}

impl Cluster {
    /// One complete list.
    pub async fn list(&self, collection: Url, metadata_only: bool) -> Result<Vec<Item>, Error> {
        let mut watch = Watch { metadata_only, ..Watch::new(self, collection) };
        let mut items = Vec::new();
        loop {
            match watch.next().await {
                Event::Listing => items.clear(),
                Event::Found(item) => items.push(item),
                Event::Failing(error) => return Err(error),
                _ => return Ok(items),
            }
        }
    }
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
            pause: None,
            failing: false,
            interrupted: false,
        }
    }

    pub fn only_named(self, name: &str) -> Self {
        let escaped = name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        Self { request: self.request.with("fieldSelector", format!("metadata.name={escaped}")), ..self }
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
            if let Some(pause) = self.pause {
                tokio::time::sleep(pause).await;
                self.pause = None;
            }
            if let Err(error) = self.advance().await {
                let can_resume = error.code().is_none_or(|code| code == 429)
                    && matches!(self.phase, Phase::Connecting | Phase::Watching { .. });
                self.phase = if can_resume { Phase::Connecting } else { Phase::Start };
                self.back_off();
                // An expired version is no failure: listing again is the normal answer.
                if error.code() == Some(410) {
                    tracing::debug!("a watch has expired, so its collection is listed again");
                } else {
                    self.failing = true;
                    self.interrupted = true;
                    self.ready.push_back(Event::Failing(error));
                }
            }
        }
    }

    fn back_off(&mut self) {
        self.pause = Some(self.backoff.next_delay().min(LONGEST_PAUSE));
    }

    async fn advance(&mut self) -> Result<(), Error> {
        match &mut self.phase {
            Phase::Start => self.list(None).await,
            Phase::Listing(token) => {
                let token = token.clone();
                self.list(Some(token)).await
            }
            Phase::Connecting => self.connect().await,
            Phase::Watching { body, since, buffer } => {
                let frame = timeout(SILENCE, body.frame()).await;
                if matches!(frame, Ok(Some(Err(_)))) {
                    self.cluster.writes.reconnect();
                }
                let Ok(Some(Ok(frame))) = frame else {
                    if since.elapsed() < Duration::from_secs(1) {
                        self.back_off()
                    } else {
                        self.backoff.reset()
                    }
                    self.phase = Phase::Connecting;
                    return Ok(());
                };
                let mut lines = Vec::new();
                for piece in frame.data_ref().into_iter().flat_map(|data| data.split_inclusive(|byte| *byte == b'\n')) {
                    buffer.extend_from_slice(piece);
                    if piece.ends_with(b"\n") {
                        lines.push(std::mem::take(buffer).freeze());
                    }
                }
                for line in &lines {
                    self.read_event(line)?;
                }
                Ok(())
            }
        }
    }

    async fn list(&mut self, token: Option<String>) -> Result<(), Error> {
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: Metadata,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let mut request = self.request.clone().with("limit", PAGE.to_string());
        if let Some(token) = &token {
            request = request.with("continue", token);
        }
        let bytes = self.cluster.send(if self.metadata_only { request.metadata_list() } else { request }).await?;
        let page: Page = serde_json::from_slice(&bytes).map_err(|error| self.garbled(&error))?;
        let items = page.items.into_iter().flatten().map(|item| Item::new(bytes.slice_ref(item.get().as_bytes())));
        let items: Vec<Item> = items.collect::<Result<_, _>>().map_err(|error| self.garbled(&error))?;

        if token.is_none() {
            self.ready.push_back(Event::Listing);
        }
        self.ready.extend(items.into_iter().map(Event::Found));
        if page.metadata.next_page.is_empty() {
            self.ready.push_back(Event::Listed(page.metadata.resource_version.clone()));
            self.phase = Phase::Connecting;
            self.resource_version = page.metadata.resource_version;
            self.failing = false;
        } else {
            self.phase = Phase::Listing(page.metadata.next_page);
        }
        Ok(())
    }

    async fn connect(&mut self) -> Result<(), Error> {
        let request = self.request.clone().with("watch", "true").with("allowWatchBookmarks", "true");
        let request = request.with("resourceVersion", &self.resource_version);
        let opening =
            self.cluster.open(Verb::Watch, if self.metadata_only { request.metadata_only() } else { request });
        let body = timeout(TIMEOUT, opening).await.map_err(|_| self.cluster.unreachable("it does not answer"))??;
        self.phase = Phase::Watching { body, since: Instant::now(), buffer: BytesMut::new() };
        // Without an open watch, nothing would have shown that the connections went silent.
        if self.interrupted {
            self.interrupted = false;
            self.cluster.writes.reconnect();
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
        let event: Line = serde_json::from_slice(line).map_err(|error| self.garbled(&error))?;
        if event.r#type == "ERROR" {
            let status: serde_json::Value = serde_json::from_str(event.object.get()).unwrap_or_default();
            let code = status["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(500);
            return Err(Error::Status { code, status });
        }
        let item = Item::new(line.slice_ref(event.object.get().as_bytes())).map_err(|error| self.garbled(&error))?;
        self.resource_version.clone_from(&item.metadata.resource_version);
        match event.r#type {
            "ADDED" | "MODIFIED" => self.ready.push_back(Event::Changed(item)),
            "DELETED" => self.ready.push_back(Event::Deleted(item)),
            _ => {}
        }
        Ok(())
    }

    /// Resuming would only read the same thing again, so this counts as an answer, which leads to a new list.
    fn garbled(&self, error: &serde_json::Error) -> Error {
        let message = format!("the reply of {} cannot be read, at column {}", self.cluster.server, error.column());
        Error::Status { code: 502, status: serde_json::json!({"message": message}) }
    }
}
