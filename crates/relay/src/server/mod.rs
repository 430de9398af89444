//! Serves HTTP with one single-threaded runtime for each core.
//!
//! A connection stays on the thread that it was handed to, so a request costs no hand-over between
//! threads.

pub(crate) mod connection;
pub(crate) mod drain;
pub(crate) mod tls;
pub(crate) mod transport;

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::num::NonZeroUsize;
use std::pin::Pin;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use agentcall_core::serving::forwarded;
use agentcall_core::serving::shares::Holder;
use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use futures_util::FutureExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use ipnet::IpNet;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::mpsc;

use crate::Relay;
use crate::http::Front;
use crate::server::connection::Connection;
use crate::server::drain::Drain;
use crate::server::transport::Entry;

const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
const HEADER_BYTES: usize = 64 << 10;
const TOO_MANY: &str = r#"{"detail":"the relay has no room for another connection; retry in 1 s"}"#;
const TOO_SLOW: &[u8] =
    b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";
/// A client that has just connected has this long to begin its request when the relay stops.
const LAST_CALL: Duration = Duration::from_millis(100);
/// One thread carries this many with ease.
const FEW_LISTENERS: i64 = 256;

struct Worker {
    connections: mpsc::UnboundedSender<Accepted>,
    /// Each of its connections holds a copy for as long as it speaks HTTP.
    load: Arc<()>,
}

type Accepted = (TcpStream, SocketAddr, Arc<()>);

/// With as long a queue as the system allows, since after a restart every listener comes at once.
pub(crate) fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(u16::MAX.into())
}

/// Starts the threads. They end when the returned future is dropped.
pub(crate) fn serve(
    listener: TcpListener,
    entry: Entry,
    relay: Relay,
) -> io::Result<impl Future<Output = ()>> {
    let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let workers = (0..cores)
        .map(|_| spawn_worker(entry.clone(), relay.clone()))
        .collect::<io::Result<Vec<_>>>()?;
    Ok(async move {
        tokio::select! {
            () = accept(listener, &workers, &relay) => {}
            () = relay.drain.closed() => {}
        }
        // The threads still have listeners' sockets, and requests to finish.
        std::future::pending().await
    })
}

/// A connection goes to a thread that has the fewest. On a small relay that is the first such, so
/// that both ends of a sealed call are usually on one thread, and its frames wake no other.
async fn accept(listener: TcpListener, workers: &[Worker], relay: &Relay) {
    for turn in (0..workers.len()).cycle() {
        match listener.accept().await.and_then(|(stream, peer)| Ok((stream.into_std()?, peer))) {
            Ok((stream, peer)) => {
                let first = if relay.metrics.listeners.get() > FEW_LISTENERS { turn } else { 0 };
                let in_order = workers[first..].iter().chain(&workers[..first]);
                let idlest = in_order.min_by_key(|worker| Arc::strong_count(&worker.load));
                let Worker { connections, load } = idlest.expect("there is one for each core");
                _ = connections.send((stream, peer, load.clone()));
            }
            Err(error) => {
                // Usually a lack of descriptors, which an immediate retry would meet again.
                tracing::warn!(%error, "could not accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

fn spawn_worker(entry: Entry, relay: Relay) -> io::Result<Worker> {
    let (sender, mut connections) = mpsc::unbounded_channel::<Accepted>();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let front = Arc::new(Front::new(relay.clone()));
    thread::Builder::new().name("relay".to_owned()).spawn(move || {
        runtime.block_on(async {
            while let Some((stream, peer, load)) = connections.recv().await {
                let holder = if is_gateway(&entry, peer) {
                    Holder::Gateway
                } else {
                    Holder::Peer(peer.ip())
                };
                let mut claim = relay.capacity.connections.claim(holder);
                if !claim.grow_to(1) {
                    turn_away(stream, &entry);
                    continue;
                }
                let served = admit(stream, peer, entry.clone(), front.clone(), relay.drain.clone());
                tokio::spawn(relay.drain.wait_for(served).map(move |_| drop((claim, load))));
            }
        });
    })?;
    Ok(Worker { connections: sender, load: Arc::default() })
}

fn is_gateway(entry: &Entry, peer: SocketAddr) -> bool {
    peer.ip().to_canonical().is_loopback() || forwarded::is_proxy(&entry.proxies, peer.ip())
}

/// Waits for nothing, and spends no TLS handshake on it.
fn turn_away(mut stream: TcpStream, entry: &Entry) {
    if entry.tls.is_none() {
        // Closing with the request unread would reset the connection.
        _ = stream.read(&mut [0; 16 << 10]);
        let answer = format!(
            "HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\n\
             content-type: application/json\r\ncontent-length: {}\r\n\r\n{TOO_MANY}",
            TOO_MANY.len()
        );
        _ = stream.write_all(answer.as_bytes());
    }
}

async fn admit(
    stream: TcpStream,
    peer: SocketAddr,
    entry: Entry,
    front: Arc<Front>,
    drain: Drain,
) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let connection = Connection::new(tokio::net::TcpStream::from_std(stream)?);
    let answer = |request, client| front.serve(request, client);
    if let Some(tls) = &entry.tls {
        // Boxed, so that a plain connection does not pay for the room that TLS takes.
        return Box::pin(async {
            let secured = tokio::time::timeout(HEADER_TIMEOUT, tls.accept(connection)).await??;
            serve_connection(Box::new(secured), peer, &entry.proxies, answer, &drain).await
        })
        .await;
    }
    // Anyone else would be sending a key across a network in the clear.
    if is_gateway(&entry, peer) {
        serve_connection(connection, peer, &entry.proxies, answer, &drain).await?;
    }
    Ok(())
}

async fn serve_connection<F: Future<Output = Response>>(
    io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    peer: SocketAddr,
    proxies: &[IpNet],
    answer: impl Fn(Request, SocketAddr) -> F,
    drain: &Drain,
) -> anyhow::Result<()> {
    let io = TokioIo::new(io);
    let service = service_fn(|request: hyper::Request<Incoming>| {
        let headers = request.headers().get_all("x-forwarded-for");
        let hops =
            headers.iter().rev().flat_map(|value| value.to_str().unwrap_or_default().rsplit(','));
        let client = SocketAddr::new(forwarded::client(proxies, peer.ip(), hops), peer.port());
        // Boxed, so that an idle connection keeps no room for it.
        Box::pin(answer(request.map(Body::new), client)).map(Ok::<_, !>)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_header_size(HEADER_BYTES);
    let mut connection = http.serve_connection(io, service).with_upgrades();
    let closing = async {
        drain.closed().await;
        tokio::time::sleep(LAST_CALL).await;
    };
    let served = tokio::select! {
        biased;
        served = &mut connection => Some(served),
        () = closing => None,
    };
    let served = match served {
        Some(served) => served,
        None => {
            Pin::new(&mut connection).graceful_shutdown();
            (&mut connection).await
        }
    };
    // An idle connection is told nothing, which its client could take for its next answer.
    if served.as_ref().is_err_and(hyper::Error::is_timeout)
        && let Some(parts) = connection.into_parts().filter(|parts| !parts.read_buf.is_empty())
    {
        let mut io = parts.io.into_inner();
        io.write_all(TOO_SLOW).await?;
        io.shutdown().await?;
    }
    Ok(served?)
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, duplex};

    use super::*;

    async fn answer_to(sent: &str) -> String {
        let (socket, mut client) = duplex(1 << 10);
        client.write_all(sent.as_bytes()).await.unwrap();
        let peer = ([127, 0, 0, 1], 1).into();
        let answer = async |_, _| Response::default();
        serve_connection(socket, peer, &[], answer, &Drain::default()).await.unwrap_err();
        let mut answer = String::new();
        client.read_to_string(&mut answer).await.unwrap();
        answer
    }

    #[tokio::test(start_paused = true)]
    async fn slow_headers_get_a_408_and_an_idle_connection_nothing() {
        assert!(answer_to("GET / HTTP/1.1\r\nHost: a").await.starts_with("HTTP/1.1 408 "));
        assert_eq!(answer_to("").await, "");
        assert!(!answer_to("GET / HTTP/1.1\r\nHost: a\r\n\r\n").await.contains("408"));
    }
}
