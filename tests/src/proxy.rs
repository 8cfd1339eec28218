//! A TCP proxy on loopback, whose connections can be made to go silent or be cut.

use std::time::Duration;

use tokio::io::{copy, copy_bidirectional, sink};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

/// How long an end that never notices keeps a silent connection. It is longer than any recovery may take.
const LINGER: Duration = Duration::from_secs(150);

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
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn start(target: u16) -> anyhow::Result<Self> {
        let listener = TcpListener::bind(("127.0.0.1", trueup_sandbox::free_port()?)).await?;
        let port = listener.local_addr()?.port();
        let orders = watch::Sender::new(Order::Forward);
        let sender = orders.clone();
        let task = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let orders = sender.subscribe();
                if *orders.borrow() != Order::Refuse {
                    tokio::spawn(forward(client, target, orders));
                }
            }
        });
        Ok(Self { port, orders, _task: AbortOnDropHandle::new(task) })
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

async fn forward(mut client: TcpStream, target: u16, mut orders: watch::Receiver<Order>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", target)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::select! {
        biased;
        _ = orders.changed() => {}
        ended = copy_bidirectional(&mut client, &mut server) => {
            ended?;
            return Ok(());
        }
    }
    if *orders.borrow() == Order::Silence {
        drop(orders);
        let swallow = async |mut end: TcpStream| copy(&mut end, &mut sink()).await;
        let _ = tokio::time::timeout(LINGER, async { tokio::join!(swallow(client), swallow(server)) }).await;
    }
    Ok(())
}
