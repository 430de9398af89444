//! Passes an HTTP request to the node that holds the MCP session or task that it names.
//!
//! It goes through the database with its keys and its content, so both ways are encrypted.

use std::io;
use std::net::SocketAddr;

use agentcall_core::id::NodeId;
use agentcall_core::wire;
use axum::Router;
use axum::body::Body;
use axum::extract::{ConnectInfo, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use axum::response::Response;
use bytes::Bytes;
use futures_util::stream::try_unfold;
use http_body_util::BodyExt;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Relay;
use crate::cluster::{Answer, Crossing, Errand};
use crate::error::{Error, Result};

/// No agent has this id, so no stored header can pass for a request.
const PURPOSE: &str = "@tunnel";

type Headers = Vec<(String, Bytes)>;

#[derive(Deserialize, Serialize)]
struct Sent {
    client: Option<SocketAddr>,
    method: String,
    target: String,
    headers: Headers,
    body: Bytes,
}

impl Relay {
    pub(super) async fn tunnel(&self, to: NodeId, request: Parts, body: Bytes) -> Result<Response> {
        let sent = Sent {
            client: request.extensions.get().map(|ConnectInfo(client)| *client),
            method: request.method.to_string(),
            target: request.uri.to_string(),
            headers: listed(&request.headers),
            body,
        };
        let mut crossing = Crossing::open(self, to, Errand::Request(self.lock(&sent))).await;
        let (status, headers): (u16, Headers) =
            self.next_part(&mut crossing).await.ok_or_else(|| Error::Unreadable {
                status: 502,
                detail: "the node that holds this session did not answer, and may have acted on \
                         the request; check before you send it again"
                    .to_owned(),
            })?;
        let chunks = try_unfold((self.clone(), crossing), async |(relay, mut crossing)| {
            let chunk: Option<Option<Bytes>> = relay.next_part(&mut crossing).await;
            let chunk = chunk.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?;
            io::Result::Ok(chunk.map(|chunk| (chunk, (relay, crossing))))
        });
        let mut response = Response::new(Body::from_stream(chunks));
        *response.status_mut() = status.try_into().unwrap_or_default();
        *response.headers_mut() = mapped(headers);
        Ok(response)
    }

    /// The other end.
    pub(crate) async fn serve_tunnel(self, by: Router, sent: Bytes, answer: Answer) -> Option<()> {
        let Sent { client, method, target, headers, body } = self.unlock(&sent)?;
        let request = Request::builder().method(&*method).uri(target);
        let mut request = request.extension(ConnectInfo(client?)).body(Body::from(body)).ok()?;
        *request.headers_mut() = mapped(headers);
        let Ok(response) = TowerToHyperService::new(by).call(request).await;

        let (head, mut body) = response.into_parts();
        answer.send(self.lock(&(head.status.as_u16(), listed(&head.headers))), false).await?;
        while let Some(frame) = body.frame().await {
            answer.send(self.lock(&Some(frame.ok()?.data_ref()?)), false).await?;
        }
        answer.send(self.lock(&None::<Bytes>), true).await
    }

    async fn next_part<T: DeserializeOwned>(&self, crossing: &mut Crossing) -> Option<T> {
        self.unlock(&crossing.next().await?)
    }

    fn lock(&self, value: &impl Serialize) -> Bytes {
        self.vault.encrypt(PURPOSE, &wire::encode(value)).into()
    }

    fn unlock<T: DeserializeOwned>(&self, locked: &[u8]) -> Option<T> {
        wire::decode(&self.vault.decrypt(PURPOSE, locked)?).ok()
    }
}

fn listed(headers: &HeaderMap) -> Headers {
    let bytes = |value: &HeaderValue| Bytes::copy_from_slice(value.as_bytes());
    headers.iter().map(|(name, value)| (name.to_string(), bytes(value))).collect()
}

fn mapped(headers: Headers) -> HeaderMap {
    let header = |(name, value): (String, Bytes)| {
        Some((HeaderName::try_from(name).ok()?, HeaderValue::from_maybe_shared(value).ok()?))
    };
    headers.into_iter().filter_map(header).collect()
}
