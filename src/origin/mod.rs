//! Connections to origins. [`Client::send`] is the way in.
//!
//! An [`Origin`] holds what workers share: addresses, their health and the connection cap.
//! A [`Client`] holds one worker's idle connections to it.

mod cap;
mod client;
mod connection;
mod credentials;
mod download;
mod endpoint;
mod error;
mod guard;
mod health;
mod keep_alive;
mod names;
mod pem;
mod read_limit;
mod redirect;
mod resolver;
mod signature;
mod silence;
mod socket;
mod token;
mod trust;
mod upload;
mod upstream;

use std::sync::Arc;

pub use client::{Client, copies_of};
pub use download::Download;
pub use error::{OriginError, SetupError};
pub use guard::{Forbidden, permits};
pub use pem::{read_certificates, read_pem};
pub use redirect::FinalUrl;
pub use token::service as token_service;
pub use upload::Upload;

use crate::config;
use credentials::Credentials;
use redirect::Redirects;
use upstream::{Dialer, Upstream};

pub struct Origin {
    pub health: health::Health,
    upstream: Arc<Upstream>,
    credentials: Option<Credentials>,
    redirects: Option<Redirects>,
    tokens: Option<token::Tokens>,
    /// Kept for mirrors, whose clients ask for many indexes, one after another.
    silence: Option<silence::Silence>,
}

impl Origin {
    /// Reads certificates and the resolver's files, so it may block.
    pub fn new(config: &config::OriginConfig) -> Result<Arc<Origin>, SetupError> {
        let follows =
            !config.is_offline && (!config.follow_redirects.is_empty() || config.mirror.is_some());
        let needs_names = follows || config.addresses.iter().any(names::is_named);
        let needs_tls =
            !config.is_offline && config.addresses.iter().any(|it| it.scheme() == "https");
        let ca_file = config.ca_file.as_deref();
        let dialer = Dialer {
            cap: cap::Cap::new(config.max_connections),
            resolver: (needs_names.then(|| resolver::Resolver::new(config))).transpose()?,
            tls: needs_tls.then(|| trust::for_origin(ca_file)).transpose()?,
            connect_timeout: config.connect_timeout,
            timeout: config.timeout,
            header_size: config.header_size,
        };
        let redirects = follows.then(|| Redirects::new(config, &dialer));
        let credentials = config.credentials.as_ref().map(Credentials::new);
        Ok(Arc::new(Origin {
            health: Default::default(),
            redirects: redirects.transpose()?,
            credentials: credentials.transpose()?,
            tokens: (config.mirror.as_ref()).and_then(|it| it.gets_tokens.then(Default::default)),
            silence: config.mirror.is_some().then(Default::default),
            upstream: Upstream::new(&config.addresses, dialer),
        }))
    }

    /// Whether the hosts file or resolv.conf has changed under it. Blocks.
    pub fn is_outdated(&self) -> bool {
        let resolver = self.upstream.dialer.resolver.as_ref();
        resolver.is_some_and(|resolver| resolver.is_outdated())
    }
}
