//! Package mirrors. A kind is a table of paths, in one small file; the mechanisms are shared.
//!
//! | Mechanism | Is in |
//! |---|---|
//! | Which hosts may be reached | `reach` |
//! | Rewritten links | `links/`, as a derived body |
//! | Digests | `crate::digest`, `origin/download.rs` |
//! | Tokens and redirects | `origin/token.rs`, `origin/redirect.rs` |
//! | Lifetimes | `config/resolve/mirror.rs`, which makes a rule of each row |
//! | Requests and aliases | `proxy/request/mirror.rs`, `proxy/alias.rs` |
//!
//! The *rest* of a path is what follows the route's prefix, with no leading slash.

mod apt;
mod cargo;
mod conda;
mod go;
mod huggingface;
mod links;
mod maven;
mod npm;
mod oci;
mod pypi;
mod reach;
mod table;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::{Position, Url};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64_with_seed};

pub use links::{LARGEST_INDEX, Linker, Links, too_large};
pub use pypi::normalised as normalised_project;
pub use reach::Reach;
use reach::is_package;
pub use table::{Life, Row, Table};

use crate::config::FileHost;
use crate::limited_log;

/// Starts the rest of a path that holds another URL: `_files/[sha256-HEX/]SCHEME/HOST/PATH`.
const FILES: &str = "_files/";
const MOST_UNLISTED: usize = 8;

#[derive(
    Clone,
    Copy,
    Debug,
    Hash,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumIter,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Pypi,
    Npm,
    Cargo,
    Oci,
    Huggingface,
    Apt,
    Go,
    Maven,
    Conda,
}

impl Kind {
    pub fn table(self) -> &'static Table {
        match self {
            Kind::Pypi => &pypi::TABLE,
            Kind::Npm => &npm::TABLE,
            Kind::Cargo => &cargo::TABLE,
            Kind::Oci => &oci::TABLE,
            Kind::Huggingface => &huggingface::TABLE,
            Kind::Apt => &apt::TABLE,
            Kind::Go => &go::TABLE,
            Kind::Maven => &maven::TABLE,
            Kind::Conda => &conda::TABLE,
        }
    }
}

#[derive(Debug)]
pub struct Mirror {
    pub kind: Kind,
    /// The cache's own URL, without the route's path or a final slash.
    pub public_url: Option<String>,
    /// The route's path, with a final slash.
    pub path: String,
    pub reach: Reach,
    route_name: String,
    /// A hash of the settings that decide its links.
    settings_hash: u64,
    /// Hosts to which the origin has pointed, and that `file_hosts` lacks.
    unlisted: Mutex<BTreeSet<String>>,
}

/// Where the rest of a path is fetched from.
#[derive(Debug, PartialEq)]
pub enum Location {
    Origin,
    FileHost(Url),
    /// With the line that `file_hosts` lacks.
    Unlisted(String),
    Malformed,
}

impl Mirror {
    pub fn new(
        kind: Kind,
        route_name: &str,
        path: &str,
        public_url: Option<&str>,
        reach: Reach,
    ) -> Arc<Mirror> {
        let bare_path = path.trim_end_matches('/');
        let public_url = public_url.map(|url| {
            let url = url.trim_end_matches('/');
            url.strip_suffix(bare_path)
                .filter(|it| !it.ends_with('/'))
                .unwrap_or(url)
                .to_owned()
        });
        let mut hasher = Xxh3Default::new();
        let settings = (
            &reach.file_hosts,
            reach.base.as_str(),
            reach.wants_credentials,
        );
        settings.hash(&mut hasher);
        Arc::new(Mirror {
            settings_hash: hasher.finish(),
            kind,
            public_url,
            path: format!("{bare_path}/"),
            reach,
            route_name: route_name.to_owned(),
            unlisted: Mutex::default(),
        })
    }

    pub fn table(&self) -> &'static Table {
        self.kind.table()
    }

    /// The URL that clients are given, with a final slash, for one who reached the cache at `host`.
    pub fn base(&self, https: bool, host: &str) -> String {
        match &self.public_url {
            Some(url) => [url, &self.path[..]].concat(),
            None => [if https { "https://" } else { "http://" }, host, &self.path].concat(),
        }
    }

    /// Differs whenever a link for a client with this `base` would.
    pub fn recipe(&self, base: &str) -> u64 {
        xxh3_64_with_seed(base.as_bytes(), self.settings_hash)
    }

    /// What follows the route's prefix in one of the origin's paths, with any query.
    pub fn rest<'a>(&self, origin_path: &'a str) -> &'a str {
        (origin_path.get(self.reach.base.path().len()..)).unwrap_or_default()
    }

    /// One spelling for the client's paths that mean the same, so that all clients share a copy.
    pub fn canonical<'a>(&self, path: &'a str) -> Cow<'a, str> {
        match path.strip_prefix(&self.path).map(self.table().canonical) {
            Some(Cow::Owned(rest)) if rest != path[self.path.len()..] => {
                [&self.path[..], &rest].concat().into()
            }
            _ => path.into(),
        }
    }

    /// The same path as the origin needs it spelled.
    pub fn for_origin<'a>(&self, path: &'a str) -> Cow<'a, str> {
        match path
            .strip_prefix(&self.path)
            .and_then(self.table().for_origin)
        {
            Some(rest) => [&self.path[..], &rest].concat().into(),
            None => path.into(),
        }
    }

    pub fn locate(&self, rest: &str) -> Location {
        let table = self.table();
        if let Some(named) = (table.names_host)(rest) {
            // If that host is not listed, the origin is asked: it may relay the host.
            let url = Url::parse(&format!("{}://{named}", self.reach.base.scheme())).ok();
            let listed = url.filter(|url| self.reach.lists_by_name(url));
            return listed.map_or(Location::Origin, Location::FileHost);
        }
        let Some(inner) = rest.strip_prefix(FILES).filter(|_| table.has_links()) else {
            return Location::Origin;
        };
        let after_digest = after_digest(inner).filter(|_| table.links_name_digests);
        match embedded_url(after_digest.unwrap_or(inner)) {
            // Such a file has a plain path here, and this form would get round that path's rules.
            Some(url) if self.reach.is_under_prefix(&url) && after_digest.is_none() => {
                Location::Malformed
            }
            Some(url) if self.fetches(&url) => Location::FileHost(url),
            Some(url) => Location::Unlisted(FileHost::name_of(&url)),
            None => Location::Malformed,
        }
    }

    /// Whether a path on the origin's side of the route is fetched from another server than the origin.
    pub fn is_elsewhere(&self, origin_path: &str) -> bool {
        let location = self.locate(self.rest(origin_path));
        matches!(location, Location::FileHost(url) if !self.reach.is_origin(&url))
    }

    /// The origin's host may have an admin API too, so outside the route's prefix only packages count.
    fn fetches(&self, url: &Url) -> bool {
        self.reach.lists_by_name(url)
            || self.reach.lists(url)
                && (is_package(url)
                    || self.table().links_name_digests && self.reach.is_in_scope(url))
    }

    /// The URL from which the rest of a path comes.
    pub fn source_of(&self, rest: &str) -> Url {
        match self.locate(rest) {
            Location::FileHost(url) => url,
            _ => (self.reach.base.join(&format!("./{rest}")))
                .unwrap_or_else(|_| self.reach.base.clone()),
        }
    }

    /// The rest of the path under which this mirror serves `url`, with its query and fragment.
    /// `None` if its host is not listed, which is then noted.
    pub fn link(&self, url: &Url) -> Option<String> {
        let url = self.reach.upgraded(url);
        let own = url[Position::BeforePath..].strip_prefix(self.reach.base.path());
        match own.filter(|_| self.reach.is_origin(&url)) {
            Some(rest) => Some(rest.to_owned()),
            None => self.file_link(&url, "", &url[Position::BeforePath..]),
        }
    }

    /// The rest under `_files` for `path` on the host of `url`. `None` as for [`Mirror::link`].
    fn file_link(&self, url: &Url, digest_segment: &str, path: &str) -> Option<String> {
        // A directory is the base of further links.
        if !(self.fetches(url) || self.reach.lists(url) && url.path().ends_with('/')) {
            if matches!(url.scheme(), "http" | "https") {
                self.note_host(FileHost::name_of(url));
            }
            return None;
        }
        Some(file_rest(url, digest_segment, path))
    }

    /// The path under which clients get a file that lies outside the route's prefix, or all that start
    /// so. A crate has none: its path holds a checksum that its URL lacks.
    pub fn path_of_file(&self, url: &Url, is_prefix: bool) -> Option<String> {
        let is_linked = self.table().has_links()
            && !self.table().links_name_digests
            && !self.reach.is_under_prefix(url)
            && (self.fetches(url) || is_prefix && self.reach.lists(url));
        is_linked.then(|| self.path.clone() + &file_rest(url, "", &url[Position::BeforePath..]))
    }

    pub fn note_unlisted(&self, url: &Url) {
        if matches!(url.scheme(), "http" | "https") && !self.reach.lists(url) {
            self.note_host(FileHost::name_of(url));
        }
    }

    pub fn note_host(&self, host: String) {
        let mut unlisted = self.unlisted.lock();
        if unlisted.len() < MOST_UNLISTED && !unlisted.contains(&host) {
            limited_log::warn(format_args!("{}", self.about_unlisted(&host)));
            unlisted.insert(host);
        }
    }

    /// One sentence for each, since the config was loaded.
    pub fn unlisted(&self) -> Vec<String> {
        (self.unlisted.lock().iter())
            .map(|host| self.about_unlisted(host))
            .collect()
    }

    fn about_unlisted(&self, host: &str) -> String {
        let hosts =
            (self.reach.file_hosts.iter().map(ToString::to_string)).chain([host.to_owned()]);
        format!(
            "The origin of route {:?} points to {host}, which larder does not fetch from. To cache those files, set file_hosts = {:?}",
            self.route_name,
            Vec::from_iter(hosts)
        )
    }
}

fn file_rest(server: &Url, digest_segment: &str, path: &str) -> String {
    let host = &server[Position::BeforeHost..Position::AfterPort];
    format!("{FILES}{digest_segment}{}/{host}{path}", server.scheme())
}

/// What follows `sha256-HEX/`. A digest in any other spelling would not be checked.
fn after_digest(inner: &str) -> Option<&str> {
    let (hex, rest) = inner.strip_prefix("sha256-")?.split_once('/')?;
    let is_hex = hex
        .bytes()
        .all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'));
    (hex.len() == 64 && is_hex).then_some(rest)
}

fn embedded_url(inner: &str) -> Option<Url> {
    let (scheme @ ("http" | "https"), rest) = inner.split_once('/')? else {
        return None;
    };
    let (host, path) = rest.split_once('/')?;
    // pip escapes the colon before a port.
    let host = percent_encoding::percent_decode_str(host)
        .decode_utf8()
        .ok()?;
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_:[]".contains(&byte);
    let url = Url::parse(&format!("{scheme}://{host}/{path}")).ok()?;
    let decoded = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy();
    let climbs = decoded
        .split(['/', '\\', ';'])
        .any(|segment| segment == "..");
    (!host.is_empty() && host.bytes().all(is_plain) && !climbs).then_some(url)
}
