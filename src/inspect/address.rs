//! A URL or bare path as people write it, spelled as a browser would ask for it.

use std::borrow::Cow;

use http::uri::Authority;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use url::{Host, Position, Url};

use crate::metrics::redact_query;

/// Above any request line that the daemon would take.
const ADDRESS_LIMIT: usize = 64 << 10;

/// Only what cannot stand in a request is escaped. Keys are raw paths, so anything more would turn a
/// listed path into another object's.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadAddress {
    #[error("{0:?} is not a URL: start it with /, http:// or https://")]
    NoStart(String),
    #[error("{0:?} has no valid host")]
    Host(String),
    #[error("the URL holds a user name or password; send credentials as a header")]
    Credentials,
    #[error("{0:?} holds a control character")]
    Control(String),
    #[error("the URL is over {} KiB", ADDRESS_LIMIT >> 10)]
    TooLong,
}

#[derive(Debug, PartialEq)]
pub struct Address<'a> {
    /// None for a bare path.
    pub site: Option<Site<'a>>,
    /// The path and query.
    pub target: Cow<'a, str>,
}

#[derive(Debug, PartialEq)]
pub struct Site<'a> {
    pub https: bool,
    /// In lower case, and without its scheme's default port.
    pub authority: Cow<'a, str>,
}

impl<'a> Address<'a> {
    pub fn parse(text: &'a str) -> Result<Address<'a>, BadAddress> {
        if text.len() > ADDRESS_LIMIT {
            return Err(BadAddress::TooLong);
        }
        let text = trim(text.split_once('#').map_or(text, |(before, _)| before));
        let (site, as_typed) = match split_scheme(text) {
            Some((https, rest)) => {
                let (authority, target) =
                    rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
                (Some(Site::parse(https, authority, text)?), target)
            }
            None if text.starts_with('/') => (None, text),
            None => return Err(BadAddress::NoStart(excerpt(text))),
        };
        if as_typed.bytes().any(|byte| byte.is_ascii_control()) {
            return Err(BadAddress::Control(excerpt(text)));
        }
        let mut target = Cow::from(utf8_percent_encode(as_typed, ESCAPED));
        if !target.starts_with('/') {
            target.to_mut().insert(0, '/');
        }
        Ok(Address { site, target })
    }

    pub fn append_to(&self, text: &mut String) {
        if let Some(site) = &self.site {
            text.push_str(if site.https { "https://" } else { "http://" });
            text.push_str(&site.authority);
        }
        text.push_str(&self.target);
    }

    pub fn spelled(&self) -> String {
        let mut text = String::new();
        self.append_to(&mut text);
        text
    }
}

impl<'a> Site<'a> {
    pub fn url(&self, target: &str) -> Option<Url> {
        let scheme = if self.https { "https" } else { "http" };
        Url::parse(&format!("{scheme}://{}{target}", self.authority)).ok()
    }

    fn parse(https: bool, authority: &'a str, whole: &str) -> Result<Site<'a>, BadAddress> {
        if authority.contains('@') {
            return Err(BadAddress::Credentials);
        }
        let invalid = || BadAddress::Host(excerpt(whole));
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => {
                (host, Some(port.parse::<u16>().map_err(|_| invalid())?))
            }
            _ => (authority, None),
        };
        let default_port = if https { 443 } else { 80 };
        let is_plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-');
        if !host.is_empty() && host.bytes().all(is_plain) && port != Some(default_port) {
            let authority = authority.into();
            return Ok(Site { https, authority });
        }
        let host = Host::parse(host).map_err(|_| invalid())?;
        // A URL's host may hold marks, such as braces, that a request's may not.
        Authority::try_from(host.to_string()).map_err(|_| invalid())?;
        let authority = match port.filter(|&port| port != default_port) {
            Some(port) => format!("{host}:{port}").into(),
            None => host.to_string().into(),
        };
        Ok(Site { https, authority })
    }
}

fn split_scheme(text: &str) -> Option<(bool, &str)> {
    let after = |scheme: &str| {
        let (start, rest) = text.split_at_checked(scheme.len())?;
        start.eq_ignore_ascii_case(scheme).then_some(rest)
    };
    let plain = || after("http://").map(|rest| (false, rest));
    after("https://").map(|rest| (true, rest)).or_else(plain)
}

pub fn has_scheme(text: &str) -> bool {
    split_scheme(text).is_some()
}

pub fn looks_like_address(text: &str) -> bool {
    text.starts_with('/') || has_scheme(text)
}

/// Resolves a reference found in the document at `base`. Under a bare path the result is one too.
pub fn join(base: &str, reference: &str) -> Option<String> {
    const NO_SITE: &str = "http://bare.invalid";
    let site = if has_scheme(base) { "" } else { NO_SITE };
    let url = Url::parse(&format!("{site}{base}")).ok()?;
    let url = url.join(reference).ok()?;
    let is_bare = &url[..Position::BeforePath] == NO_SITE;
    Some(
        if is_bare {
            &url[Position::BeforePath..]
        } else {
            url.as_str()
        }
        .to_owned(),
    )
}

/// Also takes off the invisible marks that pasting and concatenating leave behind.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|mark: char| mark.is_whitespace() || matches!(mark, '\u{feff}' | '\u{200b}'))
}

/// Enough of a user's text to know it by, less the secrets in its query.
pub fn excerpt(text: &str) -> String {
    let text = redact_query(text);
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_spelled_as_a_browser_asks() {
        for (typed, spelled) in [
            (" /a?b=c#top\r", "/a?b=c"),
            ("/a  # the home page", "/a"),
            ("/café menu.pdf?q=é", "/caf%C3%A9%20menu.pdf?q=%C3%A9"),
            ("/caf%c3%a9/../x//y", "/caf%c3%a9/../x//y"),
            ("HTTPS://Example.COM:443", "https://example.com/"),
            ("http://example.com:443?x", "http://example.com:443/?x"),
            ("http://bücher.example/", "http://xn--bcher-kva.example/"),
            ("http://[::1]/a", "http://[::1]/a"),
            ("http://[::1]:81/a", "http://[::1]:81/a"),
        ] {
            assert_eq!(Address::parse(typed).unwrap().spelled(), spelled);
        }
    }

    #[test]
    fn what_is_no_address_is_refused_without_showing_a_password() {
        for typed in [
            "",
            "a.png",
            "ftp://a/b",
            "http:///a",
            "http://a:x/",
            "/a\x1b[2J",
        ] {
            assert!(Address::parse(typed).is_err(), "{typed}");
        }
        let with_password = Address::parse("http://me:secret@example.com/");
        assert_eq!(with_password, Err(BadAddress::Credentials));
    }

    #[test]
    fn a_host_that_no_request_could_name_is_refused() {
        for mark in ['{', '}', '"', '`', '｛'] {
            let typed = format!("http://a{mark}b.example/");
            assert!(matches!(Address::parse(&typed), Err(BadAddress::Host(_))));
        }
    }

    #[test]
    fn references_resolve_against_paths_and_urls() {
        assert_eq!(join("/v/a.m3u8?t=1", "../b/1.ts").unwrap(), "/b/1.ts");
        assert_eq!(
            join("/v/a.m3u8", "https://c.example/1.ts").unwrap(),
            "https://c.example/1.ts"
        );
        assert_eq!(
            join("https://c.example/v/a", "1.ts").unwrap(),
            "https://c.example/v/1.ts"
        );
    }
}
