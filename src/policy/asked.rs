//! What a request's headers mean to a cache.

use http::{HeaderMap, StatusCode};

use super::directives::{Directives, says_no_cache};
use super::{Settings, is_credential};
use crate::clock::Timestamp;

/// The default is an anonymous request with no directives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Asked {
    /// True also under `same_for_everyone`: an entry must remember it, in case that setting goes.
    pub credentials: bool,
    pub cookie: bool,
    /// The origin gets larder's own credentials, and none of the client's.
    pub own_credentials: bool,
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

impl Asked {
    pub fn read(headers: &HeaderMap, settings: &Settings) -> Asked {
        let mut asked = Asked::default();
        let mut directives: Option<Directives> = None;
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
                "origin" => asked.cors = true,
                "cookie" => asked.cookie = true,
                "range" => asked.range = true,
                "if-none-match" | "if-modified-since" | "if-match" | "if-unmodified-since" => {
                    asked.conditional = true;
                }
                "cache-control" => directives.get_or_insert_default().read(value.as_bytes()),
                "pragma" => pragma_no_cache |= says_no_cache(value.as_bytes()),
                _ => asked.credentials |= is_credential(name),
            }
        }
        let obeyed = !settings.ignore_client_no_cache;
        let Some(directives) = directives else {
            asked.no_cache = pragma_no_cache && obeyed;
            return asked;
        };
        asked.only_if_cached = directives.only_if_cached;
        asked.max_stale = directives.max_stale;
        asked.stale_if_error = directives.stale_if_error;
        if obeyed {
            asked.no_store = directives.no_store;
            asked.no_cache = directives.no_cache;
            asked.max_age = directives.max_age;
            asked.min_fresh = directives.min_fresh;
        }
        asked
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
