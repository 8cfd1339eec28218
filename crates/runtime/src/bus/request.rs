//! Requests to a queue group, of any size and any duration.
//!
//! A queue group would spread the chunks of one request over its members. So only the first goes there, and the
//! member that gets it asks for the rest. While it works it says so, which tells a slow replica from a dead one.
//!
//! NATS goes on dealing requests to a frozen process or a silent connection for minutes. So the group is named after
//! the replicas that are present, and they leave a dead member behind in the old one.

use std::sync::PoisonError;
use std::time::Duration;

use async_nats::{HeaderMap, StatusCode, Subscriber};
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::SelectAll;
use tokio::sync::watch;
use tokio::time::timeout;

use super::chunks::{Assembler, Chunk, Message};
use super::connection::Bus;
use super::error::{Error, refused};
use super::inbox::{Inbox, SILENCE};
use super::peers::{Peers, View};

/// A reply with this header is not the answer. If it has a reply subject, the rest of the request is to go there.
const WORKING: &str = "Trueup-Working";
const MAX_IDLE_INBOXES: usize = 64;
const WORKING_INTERVAL: Duration = Duration::from_secs(1);

fn working() -> Chunk {
    let mut headers = HeaderMap::new();
    headers.insert(WORKING, "1");
    (headers, Bytes::new())
}

impl Bus {
    pub async fn request(&self, subject: &str, payload: Bytes) -> Result<Bytes, Error> {
        // Subscribing costs the server more than a message does, so an inbox serves one request after another.
        let idle = || self.inboxes.lock().unwrap_or_else(PoisonError::into_inner);
        let used = idle().pop();
        let mut inbox = match used {
            Some(inbox) => inbox,
            None => self.inbox().await?,
        };
        let answer = self.exchange(subject, payload, &mut inbox).await?;
        let mut idle = idle();
        if idle.len() < MAX_IDLE_INBOXES {
            idle.push(inbox);
        }
        Ok(answer)
    }

    async fn exchange(&self, subject: &str, payload: Bytes, inbox: &mut Inbox) -> Result<Bytes, Error> {
        let address = inbox.new_address();
        let mut chunks = self.split(payload);
        if let Some(first) = chunks.next() {
            self.send(subject, Some(&address), first).await?;
        }
        let mut assembler = Assembler::default();
        loop {
            let reply = inbox.next(&address).await?;
            if reply.status == Some(StatusCode::NO_RESPONDERS) {
                return Err(Error::NoResponders(subject.into()));
            }
            if reply.headers.as_ref().is_none_or(|headers| headers.get(WORKING).is_none()) {
                match assembler.take(&reply) {
                    Some(answer) => return Ok(answer.payload),
                    None => continue,
                }
            }
            if let Some(rest) = &reply.reply {
                for chunk in chunks.by_ref() {
                    self.send(rest, None, chunk).await?;
                }
            }
        }
    }

    /// Takes every request on a subject.
    pub async fn serve(&self, subject: &str) -> Result<Requests, Error> {
        let subscriber = self.client.subscribe(subject.to_owned()).await.map_err(refused)?;
        Ok(Requests { bus: self.clone(), subscribers: SelectAll::from_iter([subscriber]), joined: None, share: None })
    }

    /// Takes this replica's share of the requests on a subject.
    pub async fn share(&self, subject: &str, peers: &Peers) -> Requests {
        let mut views = peers.views();
        // A bus that does not allow the service its presence never gives a view, and must still be served.
        let _ = timeout(WORKING_INTERVAL, views.wait_for(Option::is_some)).await;
        let share = Share { subject: subject.into(), views, group: None };
        Requests { bus: self.clone(), subscribers: SelectAll::new(), joined: None, share: Some(share) }
    }

    async fn inbox(&self) -> Result<Inbox, Error> {
        if !self.is_connected() {
            return Err(Error::Disconnected);
        }
        let prefix = self.client.new_inbox();
        let subscribed = timeout(SILENCE, self.client.subscribe(format!("{prefix}.*"))).await;
        let subscriber = subscribed.map_err(|_| Error::Disconnected)?.map_err(refused)?;
        Ok(Inbox::new(prefix, subscriber))
    }
}

pub struct Requests {
    bus: Bus,
    /// The current subscription, and earlier ones until they have handed over what was on its way.
    subscribers: SelectAll<Subscriber>,
    /// A new subscription, while the earlier ones are being told to end.
    joined: Option<Subscriber>,
    share: Option<Share>,
}

struct Share {
    subject: String,
    views: watch::Receiver<Option<View>>,
    group: Option<String>,
}

impl Requests {
    /// The next request. Cancelling this call loses none.
    pub async fn next(&mut self) -> Option<Request> {
        loop {
            self.regroup().await?;
            tokio::select! {
                Some(first) = self.subscribers.next() => return Some(Request { bus: self.bus.clone(), first }),
                Some(changed) = async { Some(self.share.as_mut()?.views.changed().await) } => changed.ok()?,
                else => return None,
            }
        }
    }

    /// Leaves the queue group. `next` still returns the requests that were already on their way.
    pub async fn drain(&mut self) {
        self.share = None;
        if let Some(joined) = self.joined.take() {
            self.subscribers.push(joined);
        }
        drain(&mut self.subscribers).await;
    }

    /// Joins the queue group of the current view, or leaves the requests to replicas that are better able.
    ///
    /// Replicas that disagree for a moment each get a request. That is only waste, since every write is guarded.
    async fn regroup(&mut self) -> Option<()> {
        let Some(Share { subject, views, group }) = &mut self.share else { return Some(()) };
        let Some(wanted) = views.borrow_and_update().as_ref().map_or(Some("trueup".into()), View::group) else {
            *group = None;
            self.subscribers.extend(self.joined.take());
            drain(&mut self.subscribers).await;
            return Some(());
        };
        if group.as_ref() != Some(&wanted) {
            self.joined = Some(self.bus.client.queue_subscribe(subject.clone(), wanted.clone()).await.ok()?);
            *group = Some(wanted);
        }
        if self.joined.is_some() {
            drain(&mut self.subscribers).await;
            if let Some(joined) = self.joined.take() {
                self.subscribers.push(joined);
            }
        }
        Some(())
    }
}

async fn drain(subscribers: &mut SelectAll<Subscriber>) {
    for subscriber in subscribers.iter_mut() {
        let _ = subscriber.drain().await;
    }
}

pub struct Request {
    bus: Bus,
    first: async_nats::Message,
}

impl Request {
    pub fn subject(&self) -> &str {
        &self.first.subject
    }

    /// Receives the rest of the request, and replies with what `work` makes of it.
    pub async fn answer<F: Future<Output = Bytes>>(self, work: impl FnOnce(Message) -> F) -> Result<(), Error> {
        let reply = self.first.reply.as_deref().ok_or(refused("a request has no reply subject"))?;
        let mut work = std::pin::pin!(work(self.receive(reply).await?));
        loop {
            match timeout(WORKING_INTERVAL, &mut work).await {
                Ok(answer) => return self.bus.publish(reply, answer).await,
                // The work goes on without the bus: a write that has been sent cannot be taken back.
                Err(_) => {
                    let _ = self.bus.send(reply, None, working()).await;
                }
            }
        }
    }

    async fn receive(&self, reply: &str) -> Result<Message, Error> {
        let mut assembler = Assembler::default();
        if let Some(whole) = assembler.take(&self.first) {
            return Ok(whole);
        }
        let mut rest = self.bus.inbox().await?;
        let address = rest.new_address();
        self.bus.send(reply, Some(&address), working()).await?;
        loop {
            if let Some(whole) = assembler.take(&rest.next(&address).await?) {
                return Ok(whole);
            }
        }
    }
}
