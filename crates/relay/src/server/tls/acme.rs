//! A certificate that the relay gets and renews by itself, with the TLS-ALPN-01 challenge.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use agentcall_core::signing::{Fixed, Transcript};
use agentcall_host::files;
use anyhow::{Context, Error, Result};
use async_trait::async_trait;
use futures_util::StreamExt;
use rustls_acme::acme::LETS_ENCRYPT_PRODUCTION_DIRECTORY;
use rustls_acme::{AccountCache, AcmeConfig, CertCache, CertEventOk, CertType, EventOk, KeyType};
use serde::{Deserialize, Serialize};
use url::Url;

use super::Issued;

#[derive(Clone, Deserialize, Serialize)]
pub struct Acme {
    pub domain: String,
    /// Absent: Let's Encrypt.
    pub directory: Option<Url>,
    /// An email address.
    pub contact: Option<String>,
}

impl Acme {
    pub(crate) fn order(self, cache: PathBuf) -> Result<Issued> {
        let Self { domain, directory, contact } = self;
        let client = agentcall_host::tls::public()
            .context("--acme needs the system's root certificates; install ca-certificates")?;
        let mut state = AcmeConfig::new_with_client_config([&domain], Arc::new(client))
            .directory(directory.as_ref().map_or(LETS_ENCRYPT_PRODUCTION_DIRECTORY, Url::as_str))
            .contact(contact.map(|it| format!("mailto:{}", it.trim_start_matches("mailto:"))))
            // The library's default, P-384, makes each handshake dearer.
            .certs([KeyType::EcdsaP256.into()])
            .cache(Cache(cache))
            .state();
        let resolver = state.resolver();
        let renewal = Box::pin(async move {
            while let Some(event) = state.next().await {
                match event {
                    Ok(EventOk::Cert(_, CertEventOk::DeployedNewCert)) => {
                        tracing::info!(domain, "serving a new certificate")
                    }
                    Ok(EventOk::Cert(_, CertEventOk::DeployedCachedCert)) => {
                        tracing::info!(domain, "serving the stored certificate")
                    }
                    Ok(EventOk::Cert(_, CertEventOk::CacheStore)) => {
                        tracing::debug!(domain, "stored the certificate")
                    }
                    Ok(EventOk::AccountCacheStore) => {}
                    Err(error) => tracing::error!(
                        domain, %error,
                        "could not get a certificate, and will try again; the domain's port 443 must reach this relay"
                    ),
                }
            }
        });
        Ok(Issued { resolver, renewal, answers_challenges: true })
    }
}

/// The library's own cache leaves a key's mode to the umask, and can leave half a file.
struct Cache(PathBuf);

impl Cache {
    fn file(&self, kind: &str, names: &[String], directory: &str) -> PathBuf {
        let digest = Transcript::new("acme").text(directory).text(names.join(" ")).digest();
        self.0.join(format!("{kind}-{}", Fixed(digest)))
    }

    fn load(&self, kind: &str, names: &[String], directory: &str) -> Result<Option<Vec<u8>>> {
        match std::fs::read(self.file(kind, names, directory)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => Ok(Some(read?)),
        }
    }
}

/// Only one type of certificate is ordered, so a file's name leaves the type out.
#[async_trait]
impl CertCache for Cache {
    type EC = Error;

    async fn load_cert(
        &self,
        domains: &[String],
        directory: &str,
        _: &CertType,
    ) -> Result<Option<Vec<u8>>> {
        self.load("certificate", domains, directory)
    }

    async fn store_cert(
        &self,
        domains: &[String],
        directory: &str,
        _: &CertType,
        pem: &[u8],
    ) -> Result<()> {
        files::write(&self.file("certificate", domains, directory), pem)
    }
}

#[async_trait]
impl AccountCache for Cache {
    type EA = Error;

    async fn load_account(&self, contact: &[String], directory: &str) -> Result<Option<Vec<u8>>> {
        self.load("account", contact, directory)
    }

    async fn store_account(&self, contact: &[String], directory: &str, key: &[u8]) -> Result<()> {
        files::write(&self.file("account", contact, directory), key)
    }
}
