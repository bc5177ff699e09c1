//! Why an origin gave no usable answer.

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;

use http::StatusCode;

/// The texts name addresses and causes, never a URL: a redirect's may hold a signature.
#[derive(Clone, Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum OriginError {
    #[error("cannot resolve {0}")]
    Dns(Arc<str>),
    #[error("cannot connect to {0}")]
    Connect(Arc<str>),
    #[error("timed out connecting to {0}")]
    ConnectTimeout(Arc<str>),
    #[error("TLS failed with {0}")]
    Tls(Arc<str>),
    #[error("all {0} connections that max_connections allows to the origin are busy")]
    Busy(usize),
    #[error("the origin timed out")]
    Timeout,
    #[error("the origin hung up without an answer")]
    HungUp,
    #[error("the origin's answer is not valid HTTP: {0}")]
    Malformed(Arc<str>),
    #[error("the origin's body was cut short")]
    CutShort,
    #[error("the origin redirects too many times")]
    Redirects,
    #[error("the origin answered with a bucket listing, which is not served")]
    Listing,
    #[error("the request's body did not arrive whole")]
    Upload,
    #[error("the body does not match the digest in its URL")]
    Digest,
    #[error("the origin's token service, {0}, is not among the route's file_hosts")]
    Unlisted(Arc<str>),
    /// Of a body that larder makes or reads itself.
    #[error("{0}")]
    Local(Arc<str>),
}

impl OriginError {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Timeout | Self::ConnectTimeout(_) => StatusCode::GATEWAY_TIMEOUT,
            Self::Busy(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Listing => StatusCode::FORBIDDEN,
            Self::Upload => StatusCode::BAD_REQUEST,
            _ => StatusCode::BAD_GATEWAY,
        }
    }

    /// No answer could be had, so a stale copy may stand in.
    pub fn is_unreachable(&self) -> bool {
        matches!(
            self,
            Self::Dns(_)
                | Self::Connect(_)
                | Self::ConnectTimeout(_)
                | Self::Tls(_)
                | Self::Busy(_)
                | Self::Timeout
                | Self::HungUp
        )
    }

    /// A fixed label for metrics and logs.
    pub fn word(&self) -> &'static str {
        self.into()
    }

    pub(super) fn before_answer(error: &hyper::Error) -> OriginError {
        if error.is_parse_too_large() {
            Self::Malformed("its head is over header_size, or has too many lines".into())
        } else if error.is_parse() {
            Self::Malformed(error.to_string().into())
        } else if error.is_user() {
            Self::Upload
        } else {
            Self::HungUp
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("{}: {cause}", path.display())]
    Certificates { path: PathBuf, cause: String },
    #[error("cannot verify HTTPS origins: {0}; install ca-certificates or set ca_file")]
    Trust(#[from] rustls::Error),
    #[error("cannot set up DNS: {0}")]
    Resolver(Box<dyn Error + Send + Sync>),
    #[error("the origin's {0} holds characters that a header cannot carry")]
    Credential(&'static str),
}
