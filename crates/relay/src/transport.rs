//! How keys get to the relay unseen: loopback, its own TLS, or a proxy that adds TLS.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use agentcall_core::wire::RelayUrl;
use agentcall_host::tls::{pin_of, provider};
use anyhow::{Context, Result, ensure};
use ipnet::IpNet;
use nix::net::if_::InterfaceFlags;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::DataFolder;

pub enum Security {
    /// Plain HTTP on loopback. Anywhere else, a certificate of the relay's own that its invites pin.
    Automatic,
    /// PEM files, from an authority that clients trust.
    Certificate { chain: PathBuf, key: PathBuf },
    /// Plain HTTP, from these proxies and no one else.
    BehindProxy(Vec<IpNet>),
}

pub(crate) struct Transport {
    pub(crate) public_url: RelayUrl,
    /// How commands on the relay's own machine reach it.
    pub(crate) local_url: RelayUrl,
    pub(crate) entry: Entry,
}

/// What each connection goes through.
#[derive(Clone, Default)]
pub(crate) struct Entry {
    pub(crate) tls: Option<TlsAcceptor>,
    pub(crate) proxies: Arc<[IpNet]>,
}

impl Transport {
    pub(crate) fn new(
        security: Security,
        bound: SocketAddr,
        public_url: Option<RelayUrl>,
        data: &DataFolder,
    ) -> Result<Self> {
        let local = SocketAddr::new(
            match bound.ip() {
                IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
                IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
                specific => specific,
            },
            bound.port(),
        );
        let https_url = |given: Option<RelayUrl>| {
            let url = given.map_or_else(|| default_url(bound), Ok)?;
            ensure!(
                url.is_https(),
                "this relay serves TLS, so its --public-url must start with https://"
            );
            Ok(url)
        };
        match security {
            Security::Automatic if bound.ip().is_loopback() => {
                let local_url: RelayUrl = format!("http://{bound}").parse()?;
                Ok(Self {
                    public_url: public_url.unwrap_or_else(|| local_url.clone()),
                    local_url,
                    entry: Entry::default(),
                })
            }
            Security::Automatic => {
                let url = https_url(public_url)?;
                let (chain, key) = data.own_certificate(url.host(), local.ip())?;
                let mut transport = Self::with_tls(url, local, chain, key)?;
                transport.public_url = transport.public_url.pinned(transport.local_url.pin());
                Ok(transport)
            }
            Security::Certificate { chain, key } => {
                Self::with_tls(https_url(public_url)?, local, chain, key)
            }
            Security::BehindProxy(proxies) => {
                let public_url = public_url
                    .filter(RelayUrl::is_https)
                    .context("--behind-proxy needs the proxy's https:// URL as --public-url")?;
                let local_url =
                    format!("http://{local}").parse().unwrap_or_else(|_| public_url.clone());
                Ok(Self {
                    public_url,
                    local_url,
                    entry: Entry { tls: None, proxies: proxies.into() },
                })
            }
        }
    }

    fn with_tls(
        public_url: RelayUrl,
        local: SocketAddr,
        chain_file: PathBuf,
        key_file: PathBuf,
    ) -> Result<Self> {
        let unusable = |path: &PathBuf, what| {
            format!("could not read {what} from {}; give a PEM file", path.display())
        };
        let chain: Vec<_> = CertificateDer::pem_file_iter(&chain_file)
            .and_then(Iterator::collect)
            .with_context(|| unusable(&chain_file, "certificates"))?;
        let pin = pin_of(chain.first().with_context(|| unusable(&chain_file, "a certificate"))?)?;
        let key = PrivateKeyDer::from_pem_file(&key_file)
            .with_context(|| unusable(&key_file, "a private key"))?;
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .with_context(|| {
                format!("{} is not the key of {}", key_file.display(), chain_file.display())
            })?;
        // By its key, since the certificate need not name this machine's own address.
        let local_url = format!("https://{local}").parse::<RelayUrl>()?.pinned(Some(pin));
        Ok(Self {
            public_url,
            local_url,
            entry: Entry { tls: Some(Arc::new(config).into()), proxies: Arc::default() },
        })
    }
}

/// On a wildcard address, the first one that is on a LAN rather than a tunnel.
fn default_url(mut bound: SocketAddr) -> Result<RelayUrl> {
    if bound.ip().is_unspecified() {
        let not_lan = InterfaceFlags::IFF_LOOPBACK | InterfaceFlags::IFF_POINTOPOINT;
        let lan = nix::ifaddrs::getifaddrs()?
            .filter(|interface| {
                interface.flags.contains(InterfaceFlags::IFF_RUNNING)
                    && !interface.flags.intersects(not_lan)
            })
            .find_map(|interface| Some(interface.address?.as_sockaddr_in()?.ip()));
        bound.set_ip(
            lan.context(
                "this machine has no LAN address; say how others reach it with --public-url",
            )?
            .into(),
        );
        tracing::warn!(
            "invites will name this machine's LAN address, {bound}; if others reach it another way, give --public-url"
        );
    }
    Ok(format!("https://{bound}").parse()?)
}
