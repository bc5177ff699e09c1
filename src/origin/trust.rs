//! Whose certificates an HTTPS origin may show.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use rustls_platform_verifier::Verifier;
use tokio_rustls::TlsConnector;

use super::SetupError;
use super::pem::{bad_file, read_certificates};

/// Read once: hundreds of routes may share it.
static SYSTEM: LazyLock<Result<Arc<Verifier>, Error>> =
    LazyLock::new(|| Verifier::new(provider()).map(Arc::new));

fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

/// A private authority replaces the system's, so that no public one can vouch for the origin.
pub fn for_origin(ca_file: Option<&Path>) -> Result<TlsConnector, SetupError> {
    match ca_file {
        Some(path) => connector(Arc::new(Private::read(path)?)),
        None => connector(SYSTEM.clone()?),
    }
}

/// A private origin may well redirect to public storage, so both kinds of authority count.
pub fn for_redirects(ca_file: Option<&Path>) -> Result<TlsConnector, SetupError> {
    let Some(path) = ca_file else {
        return for_origin(None);
    };
    let verifier = Verifier::new_with_extra_roots(read_certificates(path)?, provider())?;
    connector(Arc::new(verifier))
}

fn connector(verifier: Arc<dyn ServerCertVerifier>) -> Result<TlsConnector, SetupError> {
    let mut config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

/// Trusts what the listed certificates signed, and those certificates themselves.
#[derive(Debug)]
struct Private {
    listed: Vec<CertificateDer<'static>>,
    chains: Arc<WebPkiServerVerifier>,
}

impl Private {
    fn read(path: &Path) -> Result<Private, SetupError> {
        let listed = read_certificates(path)?;
        let mut roots = rustls::RootCertStore::empty();
        for certificate in &listed {
            let added = roots.add(certificate.clone());
            added.map_err(|error| bad_file(path, error))?;
        }
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build();
        let chains = chains.map_err(|error| bad_file(path, error))?;
        Ok(Private { listed, chains })
    }
}

impl ServerCertVerifier for Private {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match (self.chains).verify_server_cert(leaf, intermediates, name, ocsp, now) {
            // `openssl req -x509` marks a self-signed certificate as an authority, which webpki
            // refuses in a server. It does so after checking the dates, so only the name is left.
            Err(Error::InvalidCertificate(CertificateError::Other(_)))
                if self.listed.contains(leaf) =>
            {
                rustls::client::verify_server_name(&leaf.try_into()?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        (self.chains).verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        (self.chains).verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
