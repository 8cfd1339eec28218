//! The connection to NATS, with publishing and subscribing.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;
use async_nats::connection::State;
use async_nats::{Client, ConnectOptions, Event, ServerAddr, Subscriber};
use bytes::Bytes;
use futures::StreamExt;

use super::chunks::{self, Assembler, Message};
use super::error::{Error, refused};
use super::inbox::{Inbox, SILENCE};
use crate::Readiness;
use crate::telemetry::TraceContext;

const NEED: &str = "the bus";

#[derive(Clone, Default, clap::Args)]
#[group(id = "bus")]
pub struct Settings {
    /// The NATS servers, separated by commas. A URL may hold a user and password [default: nats://127.0.0.1:4222]
    #[arg(long, env = "TRUEUP_NATS_URL", value_name = "URL", hide_env_values = true)]
    pub nats_url: Option<String>,
    /// The NATS user
    #[arg(long, env = "TRUEUP_NATS_USER", value_name = "NAME")]
    pub nats_user: Option<String>,
    /// The NATS user's password
    #[arg(long, env = "TRUEUP_NATS_PASSWORD", value_name = "TEXT", hide_env_values = true)]
    pub nats_password: Option<String>,
    /// A file that holds that password
    #[arg(long, env = "TRUEUP_NATS_PASSWORD_FILE", value_name = "FILE", conflicts_with = "nats_password")]
    pub nats_password_file: Option<PathBuf>,
    /// A NATS creds file, with a user's JWT and seed, in the place of a user and password
    #[arg(long, env = "TRUEUP_NATS_CREDS", value_name = "FILE")]
    pub nats_creds: Option<PathBuf>,
    /// Require TLS, and present the client certificate in this PEM file
    #[arg(long, env = "TRUEUP_NATS_CERT", value_name = "FILE", requires = "nats_key")]
    pub nats_cert: Option<PathBuf>,
    /// The key of that certificate
    #[arg(long, env = "TRUEUP_NATS_KEY", value_name = "FILE", requires = "nats_cert")]
    pub nats_key: Option<PathBuf>,
    /// Require TLS, and trust the CA in this PEM file
    #[arg(long, env = "TRUEUP_NATS_CA", value_name = "FILE")]
    pub nats_ca: Option<PathBuf>,
}

impl std::fmt::Debug for Settings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Settings").finish_non_exhaustive()
    }
}

#[derive(Clone)]
pub struct Bus {
    pub(super) client: Client,
    /// The inboxes that no request is using.
    pub(super) inboxes: Arc<Mutex<Vec<Inbox>>>,
}

impl Bus {
    /// Connects in the background, and reconnects for ever. It fails only on settings that can never work.
    pub async fn connect(name: &str, settings: &Settings, readiness: &Readiness) -> anyhow::Result<Self> {
        let urls = settings.nats_url.as_deref().filter(|url| !url.is_empty()).unwrap_or("nats://127.0.0.1:4222");
        let servers: Result<Vec<ServerAddr>, _> = urls.split(',').map(|url| url.trim().parse()).collect();
        let servers = servers.ok().context("TRUEUP_NATS_URL is not a NATS URL, such as nats://127.0.0.1:4222")?;
        let address =
            servers.iter().map(|server| format!("{}:{}", server.host(), server.port())).collect::<Vec<_>>().join(", ");

        readiness.needs(NEED);
        let readiness = readiness.clone();
        let options = authentication(settings, &servers)
            .await?
            .name(name)
            // Each service may then be allowed to read its own replies and no others.
            .custom_inbox_prefix(format!("trueup.inbox.{}", name.trim_start_matches("trueup-")))
            .retry_on_initial_connect()
            .max_reconnects(None)
            .reconnect_delay_callback(|tries| Duration::from_millis(50 * tries.min(10) as u64))
            .connection_timeout(Duration::from_secs(2))
            .ping_interval(Duration::from_secs(2))
            .event_callback(move |event| {
                report(&readiness, &address, event);
                std::future::ready(())
            });
        let client = options.connect(servers).await.context("cannot set up the connection to NATS")?;
        Ok(Self { client, inboxes: Arc::default() })
    }

    pub fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    /// How often it has connected. When that rises, messages may have been missed.
    pub fn connections(&self) -> u64 {
        self.client.statistics().connects.load(std::sync::atomic::Ordering::Relaxed)
    }

    pub async fn connected(&self) {
        while !self.is_connected() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// Sends a message now or never. Nothing is kept for after an outage, when it would be out of date.
    pub async fn publish(&self, subject: &str, payload: Bytes) -> Result<(), Error> {
        for chunk in self.split(payload) {
            self.send(subject, None, chunk).await?;
        }
        Ok(())
    }

    /// The subscription outlasts any outage.
    pub async fn subscribe(&self, subject: &str) -> Result<Messages, Error> {
        let subscriber = self.client.subscribe(subject.to_owned()).await.map_err(refused)?;
        Ok(Messages { subscriber, assembler: Assembler::default() })
    }

    /// Waits, briefly, until what was published has left the process.
    pub async fn flush(&self) {
        let _ = tokio::time::timeout(Duration::from_millis(500), self.client.flush()).await;
    }

    pub(super) fn split(&self, payload: Bytes) -> impl Iterator<Item = chunks::Chunk> + use<> {
        chunks::split(payload, self.client.max_payload(), TraceContext::current())
    }

    pub(super) async fn send(
        &self,
        subject: &str,
        reply: Option<&str>,
        (headers, payload): chunks::Chunk,
    ) -> Result<(), Error> {
        if !self.is_connected() {
            return Err(Error::Disconnected);
        }
        let subject = subject.to_owned();
        let sent = async {
            match reply {
                Some(reply) => {
                    self.client.publish_with_reply_and_headers(subject, reply.to_owned(), headers, payload).await
                }
                None => self.client.publish_with_headers(subject, headers, payload).await,
            }
        };
        tokio::time::timeout(SILENCE, sent).await.map_err(|_| Error::Disconnected)?.map_err(refused)
    }
}

/// How the service and the server prove who they are. Certificates are read anew for each connection.
async fn authentication(settings: &Settings, servers: &[ServerAddr]) -> anyhow::Result<ConnectOptions> {
    let mut options = ConnectOptions::new();
    if let Some(ca) = &settings.nats_ca {
        options = options.require_tls(true).add_root_certificates(ca.clone());
    }
    if let (Some(certificate), Some(key)) = (&settings.nats_cert, &settings.nats_key) {
        options = options.require_tls(true).add_client_certificate(certificate.clone(), key.clone());
    }
    if let Some(file) = &settings.nats_creds {
        let with_creds = options.credentials_file(file).await;
        return with_creds.with_context(|| format!("cannot read the NATS creds file {}", file.display()));
    }
    let decoded = |part: &str| percent_encoding::percent_decode_str(part).decode_utf8_lossy().into_owned();
    let user = settings.nats_user.clone().or_else(|| servers.iter().find_map(ServerAddr::username).map(decoded));
    let read = |file: &PathBuf| {
        std::fs::read_to_string(file).with_context(|| format!("cannot read the password in {}", file.display()))
    };
    let stored = settings.nats_password_file.as_ref().map(read).transpose()?.map(|password| password.trim().into());
    let password = settings
        .nats_password
        .clone()
        .or(stored)
        .or_else(|| servers.iter().find_map(ServerAddr::password).map(decoded));
    Ok(match (user, password) {
        (Some(user), Some(password)) => options.user_and_password(user, password),
        (Some(token), None) => options.token(token),
        (None, _) => options,
    })
}

fn report(readiness: &Readiness, address: &str, event: Event) {
    match event {
        Event::Connected => readiness.has(NEED),
        Event::Disconnected => readiness.lacks(NEED, format!("the connection to NATS at {address} is lost")),
        Event::ClientError(error) => {
            readiness.lacks(
                NEED,
                format!(
                    "cannot connect to NATS at {address} ({error}); start `nats-server`, or correct TRUEUP_NATS_URL"
                ),
            );
        }
        Event::ServerError(error) => tracing::warn!("NATS at {address} says: {error}"),
        Event::SlowConsumer(_) => {
            tracing::debug!("messages were dropped, since they came faster than they could be handled")
        }
        _ => {}
    }
}

/// The whole messages on a subject. One that lacks a chunk is lost whole.
pub struct Messages {
    subscriber: Subscriber,
    assembler: Assembler,
}

impl Messages {
    /// The next message. Cancelling this call loses none.
    pub async fn next(&mut self) -> Option<Message> {
        loop {
            if let Some(message) = self.assembler.take(&self.subscriber.next().await?) {
                return Some(message);
            }
        }
    }
}
