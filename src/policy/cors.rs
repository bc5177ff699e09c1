//! Which requests a response serves, as far as `Origin` goes.
//!
//! S3 and others send their CORS headers, and the `Vary: Origin` that should go with them, only to a
//! request that has an `Origin`. So every response is taken to depend on that header, unless it
//! grants all sites.

use http::HeaderMap;
use http::header::{ACCESS_CONTROL_ALLOW_ORIGIN, ORIGIN};

use super::{Head, Vary};

impl Head {
    /// Whether it is the same for every `Origin`.
    pub fn grants_all_sites(&self) -> bool {
        (self.headers.get(ACCESS_CONTROL_ALLOW_ORIGIN)).is_some_and(|site| site == "*")
            && !self.varies_on_origin()
    }

    pub fn varies_on_origin(&self) -> bool {
        self.vary().is_some_and(|vary| vary.includes(b"origin"))
    }
}

/// Appends the request's `Origin`, as it stands in a variant's key.
pub fn select_origin(request: &HeaderMap, out: &mut Vec<u8>) {
    Vary::on(ORIGIN).select(request, out);
}
