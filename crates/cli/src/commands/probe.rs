//! `trueup probe`: the health check for an image that has no HTTP client.

use std::net::SocketAddr;

use anyhow::Context;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::exit::Exit;
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// Where the service listens. It is asked on loopback
    #[arg(long, env = "TRUEUP_ADMIN_ADDR")]
    admin_addr: SocketAddr,
}

pub async fn run(Arguments { admin_addr }: &Arguments) -> anyhow::Result<Exit> {
    let mut stream = TcpStream::connect(("localhost", admin_addr.port())).await.context("no service is listening")?;
    let mut reply = String::new();
    stream.write_all(b"GET /readyz HTTP/1.0\r\n\r\n").await?;
    stream.read_to_string(&mut reply).await?;
    output::plain(reply.split("\r\n\r\n").nth(1).unwrap_or_default().trim()).print();
    Ok(Exit::success_if(reply.split(' ').nth(1) == Some("200")))
}
