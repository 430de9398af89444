//! Finds the credentials in a request.

use agentcall_core::access::{Principal, Requester};
use axum::extract::FromRequestParts;
use axum::http::header;
use axum::http::request::Parts;

use super::extract::Client;
use crate::Relay;
use crate::error::{Error, Result};

pub(super) const ORG_KEY: &str = "x-api-key";

impl Relay {
    /// Who a request is from, by its keys or by a signature over `body`.
    pub(super) async fn identify(&self, parts: &Parts, _body: &[u8]) -> Result<Requester> {
        self.identify_by_keys(parts)
    }

    fn identify_by_keys(&self, parts: &Parts) -> Result<Requester> {
        let text = |name: &str| parts.headers.get(name)?.to_str().ok();
        let bearer = text(header::AUTHORIZATION.as_str())
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, key)| key.trim());
        let org_key = text(ORG_KEY).filter(|key| !key.is_empty());
        self.authenticate(bearer, org_key, Client::of(parts).0)
    }
}

impl FromRequestParts<Relay> for Requester {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, relay: &Relay) -> Result<Self> {
        relay.identify_by_keys(parts)
    }
}

impl FromRequestParts<Relay> for Principal {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, relay: &Relay) -> Result<Self> {
        relay.identify_by_keys(parts)?.principal.ok_or_else(Error::unauthorized)
    }
}
