//! A certificate authority of the test's own, and TLS for the scripted origin and the raw client.

use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, ServerConfig, ServerConnection, StreamOwned};

use super::{Client, DEADLINE, Origin, Reply, Request, Setup};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key, as PEM.
#[derive(Clone)]
pub struct Identity {
    pub chain: String,
    pub key: String,
}

impl Authority {
    pub fn new() -> Authority {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let name = &mut params.distinguished_name;
        name.push(DnType::CommonName, "test authority");
        Authority(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// `names` may hold wildcards and IP addresses.
    pub fn issue(&self, names: &[&str]) -> Identity {
        let names: Vec<_> = names.iter().map(|&name| name.to_owned()).collect();
        self.sign(CertificateParams::new(names).unwrap())
    }

    pub fn sign(&self, params: CertificateParams) -> Identity {
        let key = KeyPair::generate().unwrap();
        Identity {
            chain: params.signed_by(&key, &self.0).unwrap().pem(),
            key: key.serialize_pem(),
        }
    }

    /// Trusts this authority alone, and offers these protocols.
    pub fn client_config(&self, protocols: &[&str]) -> Arc<ClientConfig> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let mut config = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = protocols.iter().map(|name| (*name).into()).collect();
        Arc::new(config)
    }

    /// An HTTP/1.1 client that has verified `name`.
    #[track_caller]
    pub fn connect(&self, address: SocketAddr, name: &str) -> Client {
        let socket = TcpStream::connect(address).unwrap();
        let stream = handshake(&self.client_config(&[]), socket, name).unwrap();
        Client::over(stream.sock.try_clone().unwrap(), |_| Box::new(stream))
    }
}

pub fn handshake(
    config: &Arc<ClientConfig>,
    mut socket: TcpStream,
    name: &str,
) -> std::io::Result<StreamOwned<ClientConnection, TcpStream>> {
    socket.set_read_timeout(Some(DEADLINE))?;
    let name = name.to_owned().try_into().unwrap();
    let mut session = ClientConnection::new(config.clone(), name).unwrap();
    session.complete_io(&mut socket)?;
    Ok(StreamOwned::new(session, socket))
}

impl Identity {
    /// Writes `NAME.pem` and `NAME.key`, and gives the table that names them.
    pub fn install(&self, setup: &Setup, name: &str) -> String {
        setup.write(&format!("{name}.pem"), &self.chain);
        setup.write(&format!("{name}.key"), &self.key);
        format!("[[certificate]]\nchain = '{name}.pem'\nkey = '{name}.key'\n")
    }

    /// An HTTPS origin that shows this certificate.
    pub fn origin(&self, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Origin {
        let chain = vec![CertificateDer::from_pem_slice(self.chain.as_bytes()).unwrap()];
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).unwrap();
        let config = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let config = Arc::new(config.with_single_cert(chain, key).unwrap());
        let wrap = move |socket| -> Box<dyn super::Stream> {
            let session = ServerConnection::new(config.clone()).unwrap();
            Box::new(StreamOwned::new(session, socket))
        };
        Origin::over(wrap, script)
    }
}
