//! A proxy on loopback, whose connections can be slow, go silent or be cut.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, sink};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

/// How long an end that never notices keeps a silent connection. It is longer than any recovery may take.
const LINGER: Duration = Duration::from_secs(150);

/// What a client says first. Whichever address it asks for, it gets the proxy's one target.
#[derive(Clone, Copy)]
pub enum Protocol {
    Tcp,
    Http,
    Socks5,
}

#[derive(Clone, Copy, PartialEq)]
enum Order {
    Forward,
    Silence,
    Refuse,
}

pub struct Proxy {
    pub port: u16,
    /// Each connection that is being forwarded holds a receiver.
    orders: watch::Sender<Order>,
    route: Arc<Route>,
    _task: AbortOnDropHandle<()>,
}

struct Route {
    target: u16,
    protocol: Protocol,
    round_trip: Duration,
    bytes: AtomicUsize,
}

impl Proxy {
    pub async fn start(target: u16) -> anyhow::Result<Self> {
        Self::start_with(target, Protocol::Tcp, Duration::ZERO).await
    }

    pub async fn start_with(target: u16, protocol: Protocol, round_trip: Duration) -> anyhow::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let port = listener.local_addr()?.port();
        let orders = watch::Sender::new(Order::Forward);
        let route = Arc::new(Route { target, protocol, round_trip, bytes: AtomicUsize::new(0) });
        let (sender, shared) = (orders.clone(), route.clone());
        let task = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let orders = sender.subscribe();
                if *orders.borrow() != Order::Refuse {
                    tokio::spawn(shared.clone().forward(client, orders));
                }
            }
        });
        Ok(Self { port, orders, route, _task: AbortOnDropHandle::new(task) })
    }

    /// For a kubeconfig: as its `server` if the protocol is TCP, and otherwise as its `proxy-url`.
    pub fn url(&self) -> String {
        let scheme = match self.route.protocol {
            Protocol::Tcp => "https",
            Protocol::Http => "http",
            Protocol::Socks5 => "socks5",
        };
        format!("{scheme}://127.0.0.1:{}", self.port)
    }

    /// How much it has forwarded, both ways.
    pub fn bytes(&self) -> usize {
        self.route.bytes.load(Ordering::Relaxed)
    }

    /// Drops from now on all that either end of an open connection sends, even its goodbye. New connections work.
    /// Says whether there was any.
    pub fn silence(&self) -> bool {
        let is_cut = *self.orders.borrow() == Order::Refuse;
        !is_cut && self.orders.send(Order::Silence).is_ok()
    }

    /// Closes the open connections, and new ones until [`Proxy::reopen`].
    pub fn cut(&self) {
        self.orders.send_replace(Order::Refuse);
    }

    pub fn reopen(&self) {
        self.orders.send_replace(Order::Forward);
    }
}

impl Route {
    async fn forward(
        self: Arc<Self>,
        mut client: TcpStream,
        mut orders: watch::Receiver<Order>,
    ) -> std::io::Result<()> {
        self.protocol.greet(&mut client).await?;
        let mut server = TcpStream::connect(("127.0.0.1", self.target)).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
        tokio::select! {
            biased;
            _ = orders.changed() => {}
            ended = async { tokio::try_join!(self.pump(from_client, to_server), self.pump(from_server, to_client)) } => {
                return ended.map(drop);
            }
        }
        if *orders.borrow() == Order::Silence {
            drop(orders);
            let swallow = async |mut end: TcpStream| copy(&mut end, &mut sink()).await;
            let _ = tokio::time::timeout(LINGER, async { tokio::join!(swallow(client), swallow(server)) }).await;
        }
        Ok(())
    }

    /// Each piece is late by half the round trip, and holds up no other.
    async fn pump(&self, mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> std::io::Result<()> {
        let (sender, mut pieces) = mpsc::channel(64);
        let read = async move {
            loop {
                let mut piece = Vec::with_capacity(16 << 10);
                let length = from.read_buf(&mut piece).await?;
                self.bytes.fetch_add(length, Ordering::Relaxed);
                if length == 0 || sender.send((Instant::now() + self.round_trip / 2, piece)).await.is_err() {
                    return Ok(());
                }
            }
        };
        let write = async {
            while let Some((due, piece)) = pieces.recv().await {
                if due > Instant::now() {
                    sleep_until(due).await;
                }
                to.write_all(&piece).await?;
            }
            to.shutdown().await
        };
        tokio::try_join!(read, write).map(drop)
    }
}

impl Protocol {
    async fn greet(self, client: &mut TcpStream) -> std::io::Result<()> {
        match self {
            Self::Tcp => Ok(()),
            Self::Http => {
                let mut head = Vec::new();
                while !head.ends_with(b"\r\n\r\n") {
                    head.push(client.read_u8().await?);
                }
                let status = if head.starts_with(b"CONNECT ") { "200 OK" } else { "405 Method Not Allowed" };
                client.write_all(format!("HTTP/1.1 {status}\r\n\r\n").as_bytes()).await
            }
            Self::Socks5 => {
                let [_version, methods] = client.read_u16().await?.to_be_bytes();
                client.read_exact(&mut vec![0; methods.into()]).await?;
                client.write_all(&[5, 0]).await?;
                // A request to connect to an address of IPv4, and its success.
                client.read_exact(&mut [0; 10]).await?;
                client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await
            }
        }
    }
}
