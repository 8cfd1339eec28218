//! Lists a collection, page by page and item by item.

use kube::client::Body;
use serde::Deserialize;
use trueup_core::kubernetes::list::Splitter;

use super::client::{Cluster, NoReply, TIMEOUT};
use super::error::Error;
use super::item::{Item, Metadata};
use super::request::{Request, Url};

const PAGE: usize = 250;
/// How often one page may break off before the list has failed.
const MOST_BREAKS: u32 = 3;

pub(super) struct List {
    request: Request,
    /// That of the page which is being read, unless it is the first.
    token: Option<String>,
    page: Option<Page>,
    /// The items of that page that have been handed out. A later page is the same whenever it is read.
    delivered: usize,
    breaks: u32,
}

struct Page {
    body: Body,
    splitter: Splitter,
    items: usize,
}

pub(super) enum Progress {
    /// The list starts, or starts over.
    Started,
    Items(Vec<Item>),
    /// With the resourceVersion of the list.
    Ended(String),
}

impl Cluster {
    /// One complete list.
    pub async fn list(&self, collection: Url, metadata_only: bool) -> Result<Vec<Item>, Error> {
        let request = Request::get(collection);
        let request = if metadata_only { request.metadata_list() } else { request };
        let mut list = List::new(request.clone());
        let mut all = Vec::new();
        loop {
            match list.advance(self).await {
                Ok(Progress::Started) => all.clear(),
                Ok(Progress::Items(items)) => all.extend(items),
                Ok(Progress::Ended(_)) => return Ok(all),
                Err(error) if error.code() == Some(410) && list.token.is_some() => list = List::new(request.clone()),
                Err(error) => return Err(error),
            }
        }
    }

    /// Hands the first `most` items of a list to `take`, and keeps none. An item may come twice.
    pub async fn scan(&self, request: Request, most: usize, mut take: impl FnMut(Item)) -> Result<(), Error> {
        let mut list = List::new(request);
        let mut count = 0;
        while count < most {
            match list.advance(self).await? {
                Progress::Started => {}
                Progress::Items(items) => {
                    count += items.len();
                    items.into_iter().for_each(&mut take);
                }
                Progress::Ended(_) => break,
            }
        }
        Ok(())
    }

    /// Reading on would only get the same again, so this counts as an answer, which leads to a new list.
    pub(super) fn garbled(&self, error: &serde_json::Error) -> Error {
        let message = format!("the reply of {} cannot be read, at column {}", self.server, error.column());
        Error::Status { code: 502, status: serde_json::json!({"message": message}) }
    }
}

impl List {
    pub fn new(request: Request) -> Self {
        Self { request: request.with("limit", PAGE.to_string()), token: None, page: None, delivered: 0, breaks: 0 }
    }

    /// After an error it can go on, with the page that failed. Cancelling this loses no item.
    pub async fn advance(&mut self, cluster: &Cluster) -> Result<Progress, Error> {
        let Some(page) = &mut self.page else { return self.open_page(cluster).await };
        let piece = match cluster.next_piece(&mut page.body, TIMEOUT).await {
            Ok(Some(piece)) => piece,
            Ok(None) => return self.end_page(cluster),
            Err(no_reply) => {
                self.page = None;
                self.breaks += 1;
                return match no_reply {
                    NoReply::Broken(_) if self.breaks <= MOST_BREAKS => Ok(Progress::Items(Vec::new())),
                    NoReply::Broken(error) | NoReply::Other(error) => Err(error),
                };
            }
        };
        let mut items = Vec::new();
        for json in page.splitter.push(&piece) {
            page.items += 1;
            if page.items > self.delivered {
                items.push(Item::new(json).map_err(|error| cluster.garbled(&error))?);
                self.delivered += 1;
            }
        }
        Ok(Progress::Items(items))
    }

    async fn open_page(&mut self, cluster: &Cluster) -> Result<Progress, Error> {
        let request = match &self.token {
            Some(token) => self.request.clone().with("continue", token),
            None => self.request.clone(),
        };
        self.page = Some(Page { body: cluster.open(request).await?, splitter: Splitter::default(), items: 0 });
        if self.token.is_some() {
            return Ok(Progress::Items(Vec::new()));
        }
        self.delivered = 0;
        Ok(Progress::Started)
    }

    fn end_page(&mut self, cluster: &Cluster) -> Result<Progress, Error> {
        let splitter = self.page.take().map(|page| page.splitter).unwrap_or_default();
        let metadata = metadata_of(splitter.envelope(), cluster)?;
        if metadata.next_page.is_empty() {
            return Ok(Progress::Ended(metadata.resource_version));
        }
        self.token = Some(metadata.next_page);
        self.delivered = 0;
        self.breaks = 0;
        Ok(Progress::Items(Vec::new()))
    }
}

pub(super) fn metadata_of(list: &[u8], cluster: &Cluster) -> Result<Metadata, Error> {
    #[derive(Deserialize)]
    struct Envelope {
        metadata: Metadata,
    }
    let envelope: Envelope = serde_json::from_slice(list).map_err(|error| cluster.garbled(&error))?;
    Ok(envelope.metadata)
}
