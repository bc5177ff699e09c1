//! Where a mirror's requests may go, and which of them get its credentials.

use std::borrow::Cow;

use url::Url;

use super::Table;
use crate::config::{FileHost, OriginAddress, OriginConfig};

const PACKAGE_ENDINGS: &str =
    ".whl .metadata .gz .bz2 .xz .zst .zip .egg .tgz .tar .exe .msi .rpm .crate .conda /download";

#[derive(Clone, Debug, PartialEq)]
pub struct Reach {
    /// The origin under its own `Host`, and the route's prefix there, with a final slash.
    pub base: Url,
    pub file_hosts: Vec<FileHost>,
    pub kept_headers: &'static [&'static str],
    pub gets_tokens: bool,
    /// Under `authorize`, clients show the origin their own credentials.
    pub wants_credentials: bool,
    /// Each of the origin's names.
    servers: Vec<OriginAddress>,
    /// The paths on the origin to which the route's credentials go.
    scope: String,
}

impl Reach {
    pub fn new(
        table: &Table,
        origin: &OriginConfig,
        prefix: &str,
        file_hosts: Vec<FileHost>,
        wants_credentials: bool,
    ) -> Option<Reach> {
        let scheme = origin.addresses[0].scheme();
        let (host, prefix) = (origin.host.to_str().ok()?, prefix.trim_end_matches('/'));
        let base = Url::parse(&format!("{scheme}://{host}{prefix}/")).ok()?;
        let scope = base
            .join(if table.files_lie_beside { ".." } else { "." })
            .ok()?;
        Some(Reach {
            servers: (origin
                .addresses
                .iter()
                .cloned()
                .chain(OriginAddress::of(&base)))
            .collect(),
            scope: scope.path().to_owned(),
            base,
            file_hosts,
            kept_headers: table.kept_headers,
            gets_tokens: table.is_registry && !wants_credentials,
            wants_credentials,
        })
    }

    pub fn is_origin(&self, url: &Url) -> bool {
        OriginAddress::of(url).is_some_and(|server| self.servers.contains(&server))
    }

    /// Whether the route's credentials go to `url`. Naming the origin in `file_hosts` extends them
    /// to its packages wherever they lie.
    pub fn is_in_scope(&self, url: &Url) -> bool {
        self.is_origin(url)
            && (is_under(url, &self.scope) || self.lists_by_name(url) && is_package(url))
    }

    pub fn is_under_prefix(&self, url: &Url) -> bool {
        self.is_origin(url) && is_under(url, self.base.path())
    }

    pub fn lists_by_name(&self, url: &Url) -> bool {
        has_no_login(url) && self.file_hosts.iter().any(|host| host.matches(url))
    }

    pub fn lists(&self, url: &Url) -> bool {
        self.lists_by_name(url) || has_no_login(url) && self.is_origin(url)
    }

    /// Old entries of an index link to an HTTPS origin by HTTP.
    pub fn upgraded<'a>(&self, url: &'a Url) -> Cow<'a, Url> {
        if url.scheme() == "http" && self.base.scheme() == "https" {
            let mut secure = url.clone();
            if secure.set_scheme("https").is_ok() && self.is_origin(&secure) {
                return Cow::Owned(secure);
            }
        }
        Cow::Borrowed(url)
    }
}

fn has_no_login(url: &Url) -> bool {
    url.username().is_empty() && url.password().is_none()
}

fn is_under(url: &Url, prefix: &str) -> bool {
    let decoded = |text| Cow::from(percent_encoding::percent_decode_str(text));
    decoded(url.path()).starts_with(&decoded(prefix))
}

pub(super) fn is_package(url: &Url) -> bool {
    let path = url.path();
    !path.contains(';')
        && PACKAGE_ENDINGS
            .split(' ')
            .any(|ending| path.ends_with(ending))
}
