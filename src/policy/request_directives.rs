//! What a request's headers mean to a cache.

use http::{HeaderMap, StatusCode};

use super::cache_control::{CacheControl, says_no_cache};
use super::{Settings, is_credential};
use crate::clock::Timestamp;

/// The default is an anonymous request with no directives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RequestDirectives {
    /// True also under `same_for_everyone`: an entry must remember it, in case that setting goes.
    pub credentials: bool,
    pub cookie: bool,
    /// The origin gets larder's own credentials, and none of the client's.
    pub own_credentials: bool,
    /// It has one of the rule's `bypass_cookies`.
    pub bypass_cookie: bool,
    /// Its rule has `authorize`.
    pub authorize: bool,
    /// Its query has a signature, which its key lacks. That counts among `credentials`.
    pub signed: bool,
    /// It has an `Origin`, by which the answer's CORS headers may differ.
    pub cors: bool,
    /// When its signed URL stops being valid.
    pub link_expiry: Option<Timestamp>,
    pub conditional: bool,
    pub range: bool,
    pub no_store: bool,
    pub no_cache: bool,
    pub only_if_cached: bool,
    pub max_age: Option<u32>,
    pub min_fresh: Option<u32>,
    pub max_stale: Option<u32>,
    pub stale_if_error: Option<u32>,
}

impl RequestDirectives {
    pub fn read(headers: &HeaderMap, settings: &Settings) -> RequestDirectives {
        let mut directives = RequestDirectives {
            authorize: settings.authorize,
            ..RequestDirectives::default()
        };
        let mut cache_control: Option<CacheControl> = None;
        let mut pragma_no_cache = false;
        for (name, value) in headers {
            match name.as_str() {
                // What every browser sends is spared the search for a credential's mark.
                "host"
                | "user-agent"
                | "accept"
                | "accept-encoding"
                | "accept-language"
                | "connection"
                | "referer"
                | "priority"
                | "sec-ch-ua"
                | "sec-ch-ua-mobile"
                | "sec-ch-ua-platform"
                | "sec-fetch-dest"
                | "sec-fetch-mode"
                | "sec-fetch-site"
                | "sec-fetch-user"
                | "upgrade-insecure-requests" => {}
                "origin" => directives.cors = true,
                "cookie" => directives.cookie = true,
                "range" => directives.range = true,
                "if-none-match" | "if-modified-since" | "if-match" | "if-unmodified-since" => {
                    directives.conditional = true;
                }
                "cache-control" => cache_control.get_or_insert_default().read(value.as_bytes()),
                "pragma" => pragma_no_cache |= says_no_cache(value.as_bytes()),
                _ => directives.credentials |= is_credential(name),
            }
        }
        let obeyed = !settings.ignore_client_no_cache;
        let Some(cache_control) = cache_control else {
            directives.no_cache = pragma_no_cache && obeyed;
            return directives;
        };
        directives.only_if_cached = cache_control.only_if_cached;
        directives.max_stale = cache_control.max_stale;
        directives.stale_if_error = cache_control.stale_if_error;
        if obeyed {
            directives.no_store = cache_control.no_store;
            directives.no_cache = cache_control.no_cache;
            directives.max_age = cache_control.max_age;
            directives.min_fresh = cache_control.min_fresh;
        }
        directives
    }

    /// Whether this status may be the origin's refusal of larder's own credentials. S3 answers an
    /// expired session token with 400.
    pub fn is_refused_by(&self, status: StatusCode) -> bool {
        self.own_credentials && matches!(status.as_u16(), 400 | 401 | 403)
    }

    /// Whether the origin may answer this client differently from others.
    pub fn is_identified(&self, settings: &Settings) -> bool {
        (self.credentials || self.cookie) && !settings.same_for_everyone
    }
}
