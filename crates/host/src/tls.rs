//! Whom TLS trusts: the authorities that this machine names, or a relay by its key alone.

use std::sync::Arc;

use agentcall_core::signing::{Fixed, Hash};
use anyhow::Context;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature,
    verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use rustls_platform_verifier::Verifier;
use sha2::{Digest, Sha256};

pub const HTTP: &[u8] = b"http/1.1";

pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

/// What a platform's verifier must be given, so that `SSL_CERT_FILE` adds to the system's roots.
/// On macOS it ignores that file, and on Linux it reads nothing else.
pub fn extra_roots() -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let Some(file) = std::env::var_os("SSL_CERT_FILE").filter(|file| !file.is_empty()) else {
        return Ok(Vec::new());
    };
    let roots = CertificateDer::pem_file_iter(&file).and_then(Iterator::collect);
    let mut roots: Vec<_> = roots.with_context(|| {
        format!("SSL_CERT_FILE names {}, which is not a readable PEM file", file.display())
    })?;
    let systems = openssl_probe::candidate_cert_dirs()
        .flat_map(|dir| rustls_native_certs::load_certs_from_paths(None, Some(dir)).certs);
    // One that can't be parsed would fail them all.
    roots.extend(systems.filter(|root| RootCertStore::empty().add(root.clone()).is_ok()));
    Ok(roots)
}

/// For a server that an authority vouches for.
pub fn public() -> anyhow::Result<ClientConfig> {
    let verifier = Verifier::new_with_extra_roots(extra_roots()?, provider())?;
    let config = ClientConfig::builder_with_provider(provider());
    let config = config.with_safe_default_protocol_versions()?.dangerous();
    Ok(config.with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
}

/// The SHA-256 of a certificate's public key, which outlasts a change of its names.
pub fn pin_of(certificate: &CertificateDer<'_>) -> Result<Hash, Error> {
    Ok(Fixed(
        Sha256::digest(ParsedCertificate::try_from(certificate)?.subject_public_key_info()).into(),
    ))
}

/// The ALPN name by which a client asks for the certificate that it has pinned. It is never chosen.
pub fn pin_protocol(pin: Hash) -> Vec<u8> {
    format!("agentcall-pin/{pin}").into_bytes()
}

/// Accepts a server only if it proves that it holds the key of `pin`.
pub fn pinned(pin: Hash) -> Result<ClientConfig, Error> {
    let provider = provider();
    let verifier = Pinned { pin, algorithms: provider.signature_verification_algorithms };
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let mut config = builder
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.alpn_protocols = vec![HTTP.to_vec(), pin_protocol(pin)];
    Ok(config)
}

#[derive(Debug)]
struct Pinned {
    pin: Hash,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if pin_of(certificate)? != self.pin {
            return Err(Error::General(
                "its certificate is not the one that your invite pinned".to_owned(),
            ));
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
