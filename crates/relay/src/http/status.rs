//! What balancers and monitors ask.

use std::net::SocketAddr;
use std::time::Duration;

use agentcall_core::access::Principal;
use anyhow::Context;
use axum::Router;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::net::TcpListener;

use super::extract::Json;
use crate::Relay;
use crate::error::{Error, Result};

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) fn routes() -> Router<Relay> {
    probes().route("/metrics", get(metrics_for_operator))
}

/// Serves these routes alone, with no key, and goes on doing so while the relay drains.
pub(crate) async fn serve_monitors(
    relay: Relay,
    address: SocketAddr,
) -> anyhow::Result<impl Future<Output = ()>> {
    let listener = TcpListener::bind(address).await.with_context(|| {
        format!("could not listen on {address}; choose another address with --metrics-listen")
    })?;
    tracing::info!(address = %listener.local_addr()?, "serving metrics");
    let router = probes().route("/metrics", get(metrics)).with_state(relay);
    Ok(async { _ = axum::serve(listener, router).await })
}

fn probes() -> Router<Relay> {
    Router::new().route("/health", get(health)).route("/ready", get(ready))
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Health {
    status: &'static str,
    db: &'static str,
}

async fn health(State(relay): State<Relay>) -> Result<Json<Health>> {
    relay.probe(async { relay.store.read().await?.ping().await }).await?;
    Ok(Json(Health { status: "ok", db: "connected" }))
}

async fn ready(State(relay): State<Relay>) -> Result<Json<Health>> {
    if relay.drain.has_begun() {
        return Err(unavailable("this relay is stopping; use another node, or wait for it"));
    }
    if !relay.ledger.is_up() {
        return Err(unavailable(Error::Ledger));
    }
    health(State(relay)).await
}

async fn metrics_for_operator(relay: State<Relay>, who: Principal) -> Result<impl IntoResponse> {
    if !matches!(who, Principal::Operator) {
        let why = "metrics take the relay's admin key; or start it with --metrics-listen";
        return Err(Error::Forbidden(why.to_owned()));
    }
    Ok(metrics(relay).await)
}

async fn metrics(State(relay): State<Relay>) -> impl IntoResponse {
    ([(CONTENT_TYPE, OPENMETRICS)], relay.scrape().await)
}

impl Relay {
    /// A query for a monitor, which needs an answer even if the database hangs.
    pub(crate) async fn probe<T>(
        &self,
        query: impl Future<Output = agentcall_store::Result<T>>,
    ) -> Result<T> {
        let answer = tokio::time::timeout(PROBE_TIMEOUT, query).await.ok();
        let answer = answer.and_then(|answer| answer.map_err(Error::from).ok());
        answer.ok_or_else(|| unavailable("the relay cannot read its database; tell its operator"))
    }
}

fn unavailable(why: impl ToString) -> Error {
    Error::Unreadable { status: 503, detail: why.to_string() }
}
