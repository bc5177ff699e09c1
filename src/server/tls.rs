//! TLS for clients. A certificate is chosen by the names that it holds itself.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{PrivateKeyDer, ServerName};
use rustls::server::{ClientHello, ParsedCertificate, ProducesTickets, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{CipherSuite, ServerConfig};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;
pub use tokio_rustls::server::TlsStream;

use crate::config::Certificate;
use crate::origin::{SetupError, read_certificates, read_pem};

/// One for the process, so that sessions resume on any worker and across reloads.
static TICKETS: LazyLock<Result<Arc<dyn ProducesTickets>, rustls::Error>> =
    LazyLock::new(aws_lc_rs::Ticketer::new);

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error(transparent)]
    Pem(#[from] SetupError),
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error("cannot set up TLS: {0}")]
    Library(#[from] rustls::Error),
}

#[derive(Clone)]
pub struct Acceptor(TlsAcceptor);

impl Acceptor {
    /// Reads the files, so it may block.
    pub fn load(certificates: &[Certificate]) -> Result<Acceptor, TlsError> {
        let mut provider = aws_lc_rs::default_provider();
        provider
            .cipher_suites
            .sort_by_key(|suite| !is_aes_128(suite.suite()));
        // rustls would prefer it to the share that the client sent, for another round trip and
        // twice the work. Every client also has P-256.
        provider
            .kx_groups
            .retain(|group| group.name() != rustls::NamedGroup::secp384r1);
        let keys = certificates.iter().map(|each| read_pair(each, &provider));
        let keys = Certificates(keys.collect::<Result<_, _>>()?);
        let mut config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(keys));
        config.ignore_client_order = true;
        config.alpn_protocols = [&b"h2"[..], b"http/1.1", b"http/1.0"].map(Vec::from).into();
        config.ticketer = TICKETS.clone()?;
        Ok(Acceptor(Arc::new(config).into()))
    }

    /// The stream, and whether the client chose HTTP/2. The caller adds the deadline.
    pub async fn accept<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        stream: S,
    ) -> io::Result<(TlsStream<S>, bool)> {
        let stream = self.0.accept(stream).await?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((stream, is_http2))
    }
}

/// The cheapest suites on a server's processor, and those that browsers put first.
fn is_aes_128(suite: CipherSuite) -> bool {
    matches!(
        suite,
        CipherSuite::TLS13_AES_128_GCM_SHA256
            | CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256
            | CipherSuite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256
    )
}

fn read_pair(
    files: &Certificate,
    provider: &CryptoProvider,
) -> Result<Arc<CertifiedKey>, TlsError> {
    let chain = read_certificates(&files.chain)?;
    ParsedCertificate::try_from(&chain[0]).map_err(|error| bad_file(&files.chain, error))?;
    let text = read_pem(&files.key)?;
    // The parser's own messages may quote the key.
    let key = PrivateKeyDer::from_pem_slice(text.as_bytes()).map_err(|error| match error {
        _ if text.contains("ENCRYPTED") => {
            "the key has a passphrase; remove it with `openssl pkey`"
        }
        pem::Error::NoItemsFound => "has no \"BEGIN PRIVATE KEY\" section",
        _ => "damaged PEM",
    });
    let key = key.map_err(|cause| bad_file(&files.key, cause))?;
    match CertifiedKey::from_der(chain, key, provider) {
        Ok(pair) => Ok(Arc::new(pair)),
        Err(rustls::Error::InconsistentKeys(_)) => {
            let chain = files.chain.display();
            let cause = format!("is not the key of the first certificate in {chain}");
            Err(bad_file(&files.key, cause))
        }
        Err(error) => Err(bad_file(&files.key, error)),
    }
}

fn bad_file(path: &Path, cause: impl ToString) -> TlsError {
    TlsError::File {
        path: path.to_owned(),
        cause: cause.to_string(),
    }
}

#[derive(Debug)]
struct Certificates(Vec<Arc<CertifiedKey>>);

impl ResolvesServerCert for Certificates {
    /// The first that covers the name and whose kind of key the client can use; else the first.
    fn resolve(&self, hello: ClientHello) -> Option<Arc<CertifiedKey>> {
        let name = hello.server_name().and_then(|name| name.try_into().ok());
        let fits = |pair: &&Arc<CertifiedKey>| {
            name.as_ref().is_some_and(|name| covers(pair, name))
                && pair.key.choose_scheme(hello.signature_schemes()).is_some()
        };
        self.0.iter().find(fits).or(self.0.first()).cloned()
    }
}

fn covers(pair: &CertifiedKey, name: &ServerName) -> bool {
    (pair.end_entity_cert().and_then(ParsedCertificate::try_from))
        .and_then(|leaf| rustls::client::verify_server_name(&leaf, name))
        .is_ok()
}
