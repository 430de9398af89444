//! Serves HTTP with one single-threaded runtime for each core.
//!
//! A connection stays on the thread that it was handed to, so a request costs no hand-over between
//! threads.

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::num::NonZeroUsize;
use std::thread;
use std::time::Duration;

use agentcall_core::forwarded;
use axum::Router;
use axum::extract::ConnectInfo;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use ipnet::IpNet;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use crate::connection::Connection;
use crate::transport::Entry;

const HEADER_TIMEOUT: Duration = Duration::from_secs(30);

type Accepted = (TcpStream, SocketAddr);

/// Starts the threads, each with its own `router()`. They end when the returned future is dropped.
pub(crate) fn serve<F: Fn() -> Router>(
    listener: TcpListener,
    entry: Entry,
    router: F,
) -> io::Result<impl Future<Output = ()> + use<F>> {
    let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let workers = (0..cores)
        .map(|_| spawn_worker(entry.clone(), router()))
        .collect::<io::Result<Vec<_>>>()?;
    Ok(async move {
        for worker in workers.iter().cycle() {
            match listener.accept().await.and_then(|(stream, peer)| Ok((stream.into_std()?, peer)))
            {
                Ok(accepted) => drop(worker.send(accepted)),
                Err(error) => {
                    // Usually a lack of descriptors, which an immediate retry would meet again.
                    tracing::warn!(%error, "could not accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    })
}

fn spawn_worker(entry: Entry, router: Router) -> io::Result<mpsc::UnboundedSender<Accepted>> {
    let (sender, mut connections) = mpsc::unbounded_channel();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    thread::Builder::new().name("relay".to_owned()).spawn(move || {
        runtime.block_on(async {
            while let Some(accepted) = connections.recv().await {
                tokio::spawn(admit(accepted, entry.clone(), router.clone()));
            }
        });
    })?;
    Ok(sender)
}

async fn admit((stream, peer): Accepted, entry: Entry, router: Router) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let connection = Connection::new(tokio::net::TcpStream::from_std(stream)?);
    if let Some(tls) = &entry.tls {
        // Boxed, so that a plain connection does not pay for the room that TLS takes.
        return Box::pin(async {
            let secured = tokio::time::timeout(HEADER_TIMEOUT, tls.accept(connection)).await??;
            serve_connection(Box::new(secured), peer, &entry.proxies, router).await
        })
        .await;
    }
    // Anyone else would be sending a key across a network in the clear.
    if peer.ip().to_canonical().is_loopback() || forwarded::is_proxy(&entry.proxies, peer.ip()) {
        serve_connection(connection, peer, &entry.proxies, router).await?;
    }
    Ok(())
}

async fn serve_connection(
    io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    peer: SocketAddr,
    proxies: &[IpNet],
    router: Router,
) -> anyhow::Result<()> {
    let io = TokioIo::new(io);
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request: hyper::Request<_>| {
        let headers = request.headers().get_all("x-forwarded-for");
        let hops =
            headers.iter().rev().flat_map(|value| value.to_str().unwrap_or_default().rsplit(','));
        let client = SocketAddr::new(forwarded::client(proxies, peer.ip(), hops), peer.port());
        request.extensions_mut().insert(ConnectInfo(client));
        router.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    Ok(http.serve_connection(io, service).with_upgrades().await?)
}
