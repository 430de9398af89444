use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};
use url::{Host, Url};

/// The base of a relay's routes. Keys are sent to it, so it is HTTPS or on loopback.
#[derive(Clone, Debug, Eq, PartialEq, DeserializeFromStr, SerializeDisplay)]
pub struct RelayUrl(Url);

impl RelayUrl {
    pub fn is_loopback(&self) -> bool {
        match self.0.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        }
    }

    pub fn as_url(&self) -> &Url {
        &self.0
    }

    pub fn is_https(&self) -> bool {
        self.0.scheme() == "https"
    }
}

impl FromStr for RelayUrl {
    type Err = InvalidUrl;

    fn from_str(text: &str) -> Result<Self, InvalidUrl> {
        let url = Url::parse(text.trim()).map_err(|_| InvalidUrl::Malformed)?;
        let is_bare = url.username().is_empty()
            && url.password().is_none()
            && url.query().is_none()
            && url.fragment().is_none();
        if !is_bare || !matches!(url.scheme(), "http" | "https") {
            return Err(InvalidUrl::Malformed);
        }
        let url = Self(url);
        if !url.is_https() && !url.is_loopback() {
            return Err(InvalidUrl::Plain);
        }
        Ok(url)
    }
}

/// With no slash at the end, so that a route can follow.
impl fmt::Display for RelayUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str().trim_end_matches('/'))
    }
}

#[derive(Debug, Eq, PartialEq, thiserror::Error)]
pub enum InvalidUrl {
    #[error("a relay's URL looks like https://relay.example.com, with no login, query or fragment")]
    Malformed,
    #[error("plain HTTP is only for loopback, since keys travel on it; use https://")]
    Plain,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_stays_on_loopback() {
        for url in [
            "http://127.0.0.1:7433",
            "http://[::1]:1",
            "http://localhost",
            "https://a.example/relay",
        ] {
            assert_eq!(format!("{url}/").parse::<RelayUrl>().unwrap().to_string(), url);
        }
        for url in ["http://10.0.0.1", "http://localhost.example", "http://0.0.0.0"] {
            assert_eq!(url.parse::<RelayUrl>(), Err(InvalidUrl::Plain));
        }
        assert_eq!("http://127.0.0.1@a.example".parse::<RelayUrl>(), Err(InvalidUrl::Malformed));
    }
}
