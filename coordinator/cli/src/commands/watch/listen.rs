//! Serves the latest metrics. It answers one request a connection, and nothing but GET /metrics.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::StreamExt;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

const CLIENTS: usize = 32;
const CLIENT_TIME: Duration = Duration::from_secs(5);
const REQUEST_BYTES: u64 = 16 << 10;

pub fn bind(address: SocketAddr) -> Result<std::net::TcpListener> {
    let listener = std::net::TcpListener::bind(address)
        .with_context(|| format!("cannot listen on {address}"))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// Returns only if the server cannot start.
pub async fn serve(
    listener: Option<std::net::TcpListener>,
    metrics: &RefCell<String>,
) -> Result<()> {
    if let Some(listener) = listener.map(TcpListener::from_std).transpose()? {
        let clients =
            futures_util::stream::poll_fn(|context| listener.poll_accept(context).map(Some));
        let client = async |client: std::io::Result<(TcpStream, _)>| match client {
            Ok((stream, _)) => {
                drop(tokio::time::timeout(CLIENT_TIME, answer(stream, metrics)).await)
            }
            // Out of descriptors, most likely.
            Err(_) => tokio::time::sleep(CLIENT_TIME).await,
        };
        clients.for_each_concurrent(CLIENTS, &client).await;
    }
    std::future::pending().await
}

async fn answer(mut stream: TcpStream, metrics: &RefCell<String>) -> std::io::Result<()> {
    let mut lines = BufReader::new((&mut stream).take(REQUEST_BYTES)).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}
    let (status, body) = match request.split([' ', '?']).take(2).collect::<Vec<_>>()[..] {
        ["GET", "/metrics"] => ("200 OK", metrics.borrow().clone()),
        _ => ("404 Not Found", "The metrics are at /metrics.\n".into()),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; \
         charset=utf-8\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    stream.write_all((head + &body).as_bytes()).await
}
