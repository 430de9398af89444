//! Serves HTTP with one single-threaded runtime for each core.
//!
//! A connection stays on the thread that it was handed to, so a request costs no hand-over between
//! threads.

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::num::NonZeroUsize;
use std::thread;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use crate::connection::Connection;

const HEADER_TIMEOUT: Duration = Duration::from_secs(30);

type Accepted = (TcpStream, SocketAddr);

/// Starts the threads, each with its own `router()`. They end when the returned future is dropped.
pub(crate) fn serve<F: Fn() -> Router>(
    listener: TcpListener,
    router: F,
) -> io::Result<impl Future<Output = ()> + use<F>> {
    let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let workers = (0..cores).map(|_| spawn_worker(router())).collect::<io::Result<Vec<_>>>()?;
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

fn spawn_worker(router: Router) -> io::Result<mpsc::UnboundedSender<Accepted>> {
    let (sender, mut connections) = mpsc::unbounded_channel();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    thread::Builder::new().name("relay".to_owned()).spawn(move || {
        runtime.block_on(async {
            while let Some(accepted) = connections.recv().await {
                tokio::spawn(serve_connection(accepted, router.clone()));
            }
        });
    })?;
    Ok(sender)
}

async fn serve_connection((stream, peer): Accepted, router: Router) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let io = TokioIo::new(Connection::new(tokio::net::TcpStream::from_std(stream)?));
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request| {
        request.extensions_mut().insert(ConnectInfo(peer));
        router.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    Ok(http.serve_connection(io, service).with_upgrades().await?)
}
