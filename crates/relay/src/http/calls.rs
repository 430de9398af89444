use agentcall_core::failure::{Code, Failure};
use agentcall_core::id::CallId;
use agentcall_core::limits::REQUEST_FRAME_BYTES;
use agentcall_core::name::{Address, Handle, Org};
use agentcall_core::wire::api::JobView;
use agentcall_core::wire::{self, CallEvent};
use agentcall_host::socket::{CARD_HEADER, Role, Socket};
use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use bytes::{BufMut, Bytes, BytesMut};
use futures_util::FutureExt;
use hyper_util::rt::TokioIo;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;

use super::body;
use super::extract::{Json, Path, unreadable};
use crate::Relay;
use crate::calls::Watch;
use crate::error::{Error, Result};
use crate::ops::Caller;

pub(super) fn routes() -> Router<Relay> {
    Router::new()
        .route("/v1/listen", get(listen))
        .route("/v1/calls", post(call))
        .route("/v1/lines/{org}/{handle}/calls", get(jobs))
        .route("/v1/lines/{org}/{handle}/calls/{id}", get(follow).delete(follow))
}

async fn listen(
    State(relay): State<Relay>,
    caller: Caller,
    mut request: Request,
) -> Result<Response> {
    let card = request.headers().get(CARD_HEADER);
    if card.is_some_and(|version| *version != HeaderValue::from(caller.card.version)) {
        let detail = "the relay has another version of your card; publish it, then connect";
        return Err(Error::Conflict(detail.to_owned()));
    }
    relay.limits.sockets.take(&caller.id).await?;
    let response = create_response_with_body(&request, Body::empty).map_err(|error| {
        unreadable(StatusCode::BAD_REQUEST, format!("this route is a WebSocket: {error}"))
    })?;
    let upgrade = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        if let Ok(io) = upgrade.await {
            let socket = Socket::new(TokioIo::new(io), Role::Server, relay.clock.clone()).await;
            // A task of its own, so that the handshake's state is not held while the line idles.
            let listeners = relay.metrics.listeners.clone();
            listeners.inc();
            tokio::spawn(relay.attend(caller, socket).map(move |()| listeners.dec()));
        }
    });
    Ok(response)
}

async fn call(State(relay): State<Relay>, caller: Caller, body: Body) -> Result<Watch> {
    let body = body::read(body, REQUEST_FRAME_BYTES, &relay.clock).await?;
    let request = wire::decode(&body)
        .map_err(|error| Failure::new(Code::ProtocolError, error.to_string()))?;
    drop(body);
    Ok(relay.call(&caller, request).await?.with_news().await)
}

async fn follow(
    State(relay): State<Relay>,
    method: Method,
    caller: Caller,
    Path((org, handle, id)): Path<(Org, Handle, CallId)>,
) -> Result<Watch> {
    relay.follow(&caller, &Address { org, handle }, id, method == Method::DELETE).await
}

async fn jobs(
    State(relay): State<Relay>,
    caller: Caller,
    Path((org, handle)): Path<(Org, Handle)>,
) -> Result<Json<Vec<JobView>>> {
    relay.jobs(&caller, &Address { org, handle }).await.map(Json)
}

impl IntoResponse for Watch {
    fn into_response(self) -> Response {
        let events = futures_util::stream::unfold(self, async |mut watch| {
            Some((Ok::<_, !>(framed(&watch.next().await?)), watch))
        });
        // The last header asks nginx not to hold events back.
        let headers = [
            ("content-type", "application/vnd.agentcall.events"),
            ("cache-control", "no-store"),
            ("x-accel-buffering", "no"),
        ];
        (headers, Body::from_stream(events)).into_response()
    }
}

/// An event after its length, as four big-endian bytes.
fn framed(event: &CallEvent) -> Bytes {
    let event = wire::encode(event);
    let mut frame = BytesMut::with_capacity(4 + event.len());
    frame.put_uint(event.len() as u64, 4);
    frame.put(event);
    frame.freeze()
}
