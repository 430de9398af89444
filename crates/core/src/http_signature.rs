//! Requests signed as RFC 9421 describes, with Ed25519.
//!
//! The RFC lets a signer cover as little as it likes. A signature counts here only if it covers the
//! method, the route and the body, and is fresh. Whoever checks it must also spend its nonce.

use std::fmt::Write;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ed25519_dalek::{Signer, SigningKey};
use serde::Deserialize;
use sfv::{BareItem, Dictionary, InnerList, ListEntry, Parser};
use sha2::{Digest, Sha256};
use url::Position;

use crate::name::excerpt;
use crate::signing::{Fixed, Identity, Signature};
use crate::time::Timestamp;
use crate::wire::RelayUrl;

const FRESH_FOR: Duration = Duration::from_secs(300);
const LONGEST_NONCE: usize = 256;
const MOST_COMPONENTS: usize = 32;

/// A request as the relay received it.
pub struct Message<'a> {
    pub relay: &'a RelayUrl,
    pub method: &'a str,
    /// Without any prefix that the relay's URL has.
    pub route: &'a str,
    pub query: Option<&'a str>,
    /// A header's values, joined by a comma and a space.
    pub header: &'a (dyn Fn(&str) -> Option<String> + Sync),
    pub body: &'a [u8],
}

/// A signature that is good if the key that it names made it, and its nonce is unspent.
pub struct Claim {
    pub key_id: String,
    pub nonce: String,
    /// When the nonce may be forgotten.
    pub stale_at: Timestamp,
    base: String,
    signature: Signature,
}

#[derive(Debug, Eq, PartialEq, thiserror::Error)]
pub enum Refused {
    #[error("the {0} header is missing or malformed")]
    Header(&'static str),
    #[error("it must cover \"@method\", \"content-digest\", and \"@path\" or \"@target-uri\"")]
    CoversTooLittle,
    #[error("it covers {0:?}, which this request does not have")]
    Component(String),
    #[error("it needs the parameters created, keyid and nonce (1 to {LONGEST_NONCE} characters)")]
    Parameters,
    #[error("its alg must be ed25519")]
    Algorithm,
    #[error("it has expired, or was not created within 300 s of the relay's time; check the clock")]
    Stale,
    #[error("Content-Digest is not the SHA-256 of the body")]
    Digest,
}

impl Claim {
    /// Of several signatures, the first that meets the rules.
    pub fn of(message: &Message, now: Timestamp) -> Result<Self, Refused> {
        let inputs = (message.header)("signature-input").unwrap_or_default();
        let signatures = dictionary(message, "Signature")?;
        let digests = dictionary(message, "Content-Digest")?;
        if bytes(&digests, "sha-256") != Some(&Sha256::digest(message.body)) {
            return Err(Refused::Digest);
        }
        let mut claims = members(&inputs).map(|input| Self::one(message, input, &signatures, now));
        let first = claims.next().ok_or(Refused::Header("Signature-Input"))?;
        first.or_else(|refused| claims.find_map(Result::ok).ok_or(refused))
    }

    pub fn is_by(&self, key: &Identity) -> bool {
        key.signed(&self.base, &self.signature)
    }

    fn one(
        message: &Message,
        input: &str,
        signatures: &Dictionary,
        now: Timestamp,
    ) -> Result<Self, Refused> {
        let parsed = Parser::new(input).parse::<Dictionary>().unwrap_or_default();
        let (Some((label, received)), Some(ListEntry::InnerList(list))) =
            (input.split_once('='), parsed.values().next())
        else {
            return Err(Refused::Header("Signature-Input"));
        };
        let signature = bytes(signatures, label).and_then(|bytes| bytes.try_into().ok());
        let signature = signature.ok_or(Refused::Header("Signature"))?;

        let parameter = |name: &str| list.params.get(name);
        let time = |name| Some(Timestamp(i64::from(parameter(name)?.as_integer()?) * 1_000));
        let nonce = parameter("nonce").and_then(text);
        let nonce = nonce.filter(|nonce| (1..=LONGEST_NONCE).contains(&nonce.len()));
        let (Some(created), Some(key_id), Some(nonce)) =
            (time("created"), parameter("keyid").and_then(text), nonce)
        else {
            return Err(Refused::Parameters);
        };
        if parameter("alg").is_some_and(|alg| text(alg) != Some("ed25519")) {
            return Err(Refused::Algorithm);
        }
        if created.distance(now) > FRESH_FOR || time("expires").is_some_and(|end| end < now) {
            return Err(Refused::Stale);
        }

        let value = |name| message.component(name).ok_or_else(|| Refused::Component(excerpt(name)));
        let lines = covered(list)?.into_iter().map(|name| Ok((name, value(name)?)));
        Ok(Self {
            key_id: key_id.to_owned(),
            nonce: nonce.to_owned(),
            stale_at: created + FRESH_FOR,
            base: base(lines.collect::<Result<Vec<_>, _>>()?, received),
            signature,
        })
    }
}

impl Message<'_> {
    /// What names the relay comes from its own URL, so a signature for another host fails.
    fn component(&self, name: &str) -> Option<String> {
        let url = self.relay.as_url();
        let query = self.query.map(|query| format!("?{query}")).unwrap_or_default();
        Some(match name {
            "@method" => self.method.to_owned(),
            "@path" => self.route.to_owned(),
            "@query" => format!("?{}", self.query.unwrap_or_default()),
            "@request-target" => format!("{}{query}", self.route),
            "@target-uri" => format!("{}{}{query}", self.relay, self.route),
            "@authority" => url[Position::BeforeHost..Position::AfterPort].to_owned(),
            "@scheme" => url.scheme().to_owned(),
            header => (self.header)(header)?,
        })
    }
}

fn covered(list: &InnerList) -> Result<Vec<&str>, Refused> {
    let names = list.items.iter().map(|it| text(&it.bare_item).filter(|_| it.params.is_empty()));
    let names = names.collect::<Option<Vec<_>>>().filter(|names| names.len() <= MOST_COMPONENTS);
    let names = names.ok_or(Refused::Header("Signature-Input"))?;
    let has = |name| names.contains(&name);
    let is_enough = has("@method") && has("content-digest") && (has("@path") || has("@target-uri"));
    is_enough.then_some(names).ok_or(Refused::CoversTooLittle)
}

fn base<'a>(lines: impl IntoIterator<Item = (&'a str, String)>, parameters: &str) -> String {
    let mut base = String::new();
    lines.into_iter().for_each(|(name, value)| _ = writeln!(base, "\"{name}\": {value}"));
    base + "\"@signature-params\": " + parameters
}

/// A dictionary's members as they were written, since that is the text that was signed.
fn members(dictionary: &str) -> impl Iterator<Item = &str> {
    let (mut quoted, mut escaped) = (false, false);
    let is_separator = move |c: char| {
        quoted ^= c == '"' && !escaped;
        escaped = quoted && c == '\\' && !escaped;
        c == ',' && !quoted
    };
    dictionary.split(is_separator).map(str::trim).take(4)
}

fn dictionary(message: &Message, header: &'static str) -> Result<Dictionary, Refused> {
    let value = (message.header)(header);
    value.and_then(|value| Parser::new(&value).parse().ok()).ok_or(Refused::Header(header))
}

fn bytes<'a>(dictionary: &'a Dictionary, key: &str) -> Option<&'a [u8]> {
    let ListEntry::Item(item) = dictionary.get(key)? else { return None };
    item.bare_item.as_byte_sequence()
}

fn text(item: &BareItem) -> Option<&str> {
    item.as_string().map(sfv::StringRef::as_str)
}

/// An agent's keypair file, as the Aidress clients write it.
#[derive(Clone, Deserialize)]
pub struct Keypair {
    pub agent_id: String,
    private_key: Fixed<32>,
}

impl Keypair {
    /// The headers that sign a request.
    pub fn sign(
        &self,
        method: &str,
        route: &str,
        body: &[u8],
        nonce: &str,
        now: Timestamp,
    ) -> [(&'static str, String); 3] {
        let digest = format!("sha-256=:{}:", BASE64_STANDARD.encode(Sha256::digest(body)));
        let parameters = format!(
            r#"("@method" "@path" "content-digest");alg="ed25519";created={};keyid="{}";nonce="{nonce}""#,
            now.0 / 1_000,
            self.agent_id,
        );
        let lines = [("@method", method), ("@path", route), ("content-digest", &digest)];
        let base = base(lines.map(|(name, value)| (name, value.to_owned())), &parameters);
        let signature = SigningKey::from_bytes(&self.private_key.0).sign(base.as_bytes());
        [
            ("content-digest", digest),
            ("signature-input", format!("sig1={parameters}")),
            ("signature", format!("sig1=:{}:", BASE64_STANDARD.encode(signature.to_bytes()))),
        ]
    }
}

/// The Ed25519 keys in a Web Bot Auth directory, each with its `kid`.
pub fn published_keys(directory: &[u8]) -> Vec<(String, Identity)> {
    let directory: serde_json::Value = serde_json::from_slice(directory).unwrap_or_default();
    let keys = directory["keys"].as_array().into_iter().flatten();
    keys.filter(|key| key["kty"] == "OKP" && key["crv"] == "Ed25519")
        .filter_map(|key| Some((key["kid"].as_str()?.to_owned(), public_key(key["x"].as_str()?)?)))
        .collect()
}

/// A key in base64url, if a signature could ever verify with it.
pub fn public_key(text: &str) -> Option<Identity> {
    let bytes: Fixed<32> = text.trim_end_matches('=').parse().ok()?;
    let key = ed25519_dalek::VerifyingKey::from_bytes(&bytes.0).ok()?;
    (!key.is_weak()).then_some(Identity(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    const BODY: &[u8] = br#"{"agent_id": "a1"}"#;
    const NOW: Timestamp = Timestamp(1_700_000_000_000);

    fn key() -> SigningKey {
        SigningKey::from_bytes(&[0; 32])
    }

    fn signed() -> [(&'static str, String); 3] {
        let keypair = Keypair { agent_id: "a1".to_owned(), private_key: Fixed([0; 32]) };
        keypair.sign("POST", "/rotate", BODY, "n1", NOW)
    }

    fn check(
        headers: &[(&str, String)],
        route: &str,
        body: &[u8],
        now: Timestamp,
    ) -> Result<bool, Refused> {
        let header = |name: &str| {
            headers.iter().find(|(it, _)| it.eq_ignore_ascii_case(name)).map(|(_, it)| it.clone())
        };
        let relay = &"https://relay.example/prefix".parse().unwrap();
        let message = Message { relay, method: "POST", route, query: None, header: &header, body };
        Ok(Claim::of(&message, now)?.is_by(&Identity(Fixed(key().verifying_key().to_bytes()))))
    }

    #[test]
    fn the_aidress_vector_is_reproduced_and_verifies() {
        let expected = "sig1=:vEp+qW9QL/66dAgtkmdreDO0q9Ha/qmxdM4AO3bsuacqNSDTM5yKY57sTqPlj20YjTxQPmw8WgtTUMwShbXrDQ==:";
        assert_eq!(signed()[2].1, expected);
        assert_eq!(check(&signed(), "/rotate", BODY, NOW), Ok(true));
    }

    #[test]
    fn another_route_body_or_time_fails() {
        assert_eq!(check(&signed(), "/update", BODY, NOW), Ok(false));
        assert_eq!(check(&signed(), "/rotate", b"{}", NOW), Err(Refused::Digest));
        assert_eq!(check(&signed(), "/rotate", BODY, NOW + FRESH_FOR), Ok(true));
        for now in [NOW + Duration::from_secs(301), NOW - Duration::from_secs(301)] {
            assert_eq!(check(&signed(), "/rotate", BODY, now), Err(Refused::Stale));
        }
    }

    #[test]
    fn a_signature_that_promises_too_little_is_refused() {
        for (from, to, expected) in [
            (r#" "content-digest""#, "", Refused::CoversTooLittle),
            (r#" "@path""#, "", Refused::CoversTooLittle),
            (r#""@method" "#, "", Refused::CoversTooLittle),
            (r#";nonce="n1""#, "", Refused::Parameters),
            ("ed25519", "hmac-sha256", Refused::Algorithm),
            (";keyid", ";expires=1699999999;keyid", Refused::Stale),
            ("sig1", "other", Refused::Header("Signature")),
        ] {
            let mut headers = signed();
            headers[1].1 = headers[1].1.replace(from, to);
            assert_eq!(check(&headers, "/rotate", BODY, NOW), Err(expected), "{from}");
        }
    }

    #[test]
    fn any_label_and_spacing_verify_but_only_for_this_relay() {
        let input = r#"("@method"  "@authority" "@target-uri" "content-digest");created=1700000000; keyid="a1";nonce="a,\"b""#;
        for (host, is_ours) in [("relay.example", true), ("other.example", false)] {
            let mut headers = signed();
            let base = format!(
                "\"@method\": POST\n\"@authority\": {host}\n\"@target-uri\": https://{host}/prefix/rotate\n\
                 \"content-digest\": {}\n\"@signature-params\": {input}",
                headers[0].1
            );
            let signature = BASE64_STANDARD.encode(key().sign(base.as_bytes()).to_bytes());
            headers[1].1 = format!(r#"proxy=("@method");created=1, pyhms={input}"#);
            headers[2].1 = format!("pyhms=:{signature}:");
            assert_eq!(check(&headers, "/rotate", BODY, NOW), Ok(is_ours));
        }
    }
}
