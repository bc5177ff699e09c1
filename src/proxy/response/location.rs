//! Keeps clients that follow a redirect on our side of the origin.

use std::borrow::Cow;

use http::HeaderValue;
use percent_encoding::{AsciiSet, percent_decode_str, percent_encode};
use url::Url;

use crate::config::{OriginAddress, Route};
use crate::policy::{self, Query};

/// A `Location` that names the origin, as a path on whichever name the client used.
/// `None` leaves it as it is.
pub fn for_client(route: &Route, location: &HeaderValue) -> Option<HeaderValue> {
    let location = as_browsers_read(location);
    let (reference, fragment) = location.split_at(location.find('#').unwrap_or(location.len()));
    let at_origin = without_climbs(origin_path(route, reference)?)?;
    let path = route.client_path(&at_origin)?;
    if path == at_origin && is_path(reference) {
        return None;
    }
    let guard = if starts_with_host(&path) { "/." } else { "" };
    HeaderValue::try_from(format!("{guard}{path}{fragment}")).ok()
}

/// A redirect within the site, with the client's own `parameters` that `query` kept from the origin.
/// A page's scripts read them from the address, as with a campaign's `gclid`.
pub fn with_dropped(
    location: &HeaderValue,
    host: &str,
    parameters: &str,
    query: &Query,
) -> Option<HeaderValue> {
    let site = |url: &Url| Some(url.host_str()?.trim_start_matches("www.").to_owned());
    let own = Url::parse(&format!("http://{host}/")).ok()?;
    let location = as_browsers_read(location);
    if site(&own.join(&location).ok()?) != site(&own) {
        return None;
    }
    let (reference, fragment) = location.split_at(location.find('#').unwrap_or(location.len()));
    let (path, present) = reference.split_once('?').unwrap_or((reference, ""));
    // A signature covers the whole query.
    if policy::link_expiry(reference).is_some() {
        return None;
    }
    let mut all = Vec::from_iter(policy::dropped_parameters(parameters, query, present));
    all.first()?;
    if !present.is_empty() {
        all.insert(0, present);
    }
    HeaderValue::try_from(format!("{path}?{}{fragment}", all.join("&"))).ok()
}

/// They escape bytes outside ASCII, and skip tabs.
fn as_browsers_read(location: &HeaderValue) -> String {
    Cow::from(percent_encode(location.as_bytes(), &AsciiSet::EMPTY)).replace('\t', "")
}

/// Browsers take a backslash for a slash.
fn starts_with_host(reference: &str) -> bool {
    matches!(reference.as_bytes(), [b'/', b'/' | b'\\', ..])
}

fn is_path(reference: &str) -> bool {
    reference.starts_with('/') && !starts_with_host(reference)
}

/// A `..` may leave the route's prefix or come back into it. Other targets keep their spelling,
/// which a signature may cover.
fn without_climbs(target: Cow<str>) -> Option<Cow<str>> {
    let path = target.split('?').next()?;
    if !percent_decode_str(path).decode_utf8_lossy().contains("..") {
        return Some(target);
    }
    let mut resolved = Url::parse("http://origin").ok()?;
    resolved.set_path(path);
    Some([resolved.path(), &target[path.len()..]].concat().into())
}

/// The path and query, if the reference is to the origin and does not depend on the request's path.
fn origin_path<'a>(route: &Route, reference: &'a str) -> Option<Cow<'a, str>> {
    if is_path(reference) {
        return Some(reference.into());
    }
    let (scheme, rest) = reference.split_once("//")?;
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    names_origin(route, scheme, authority).then(|| match path.starts_with('/') {
        true => path.into(),
        false => format!("/{path}").into(),
    })
}

/// The scheme counts: a redirect from http to https, made relative, would loop.
fn names_origin(route: &Route, scheme: &str, authority: &str) -> bool {
    route.origin.addresses.iter().any(|address| {
        let https = matches!(address, OriginAddress::Tcp { https: true, .. });
        let (own_scheme, default_port) = if https {
            ("https:", ":443")
        } else {
            ("http:", ":80")
        };
        let authority = authority
            .strip_suffix(default_port)
            .unwrap_or(authority)
            .as_bytes();
        (scheme.is_empty() || scheme.eq_ignore_ascii_case(own_scheme))
            && (authority.eq_ignore_ascii_case(route.origin.host.as_bytes())
                || authority.eq_ignore_ascii_case(address.authority().as_bytes()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    fn sent(config: &str, location: &str) -> String {
        let config = Config::from_toml(config, "larder.toml").unwrap();
        let location = HeaderValue::from_bytes(location.as_bytes()).unwrap();
        let sent = for_client(&config.routes[0], &location).unwrap_or(location);
        String::from_utf8(sent.as_bytes().to_vec()).unwrap()
    }

    #[test]
    fn only_the_origins_own_scheme_and_name_become_relative() {
        for (location, expected) in [
            ("http://origin.test/a?b#c", "/a?b#c"),
            ("HTTP://Origin.Test:80", "/"),
            ("//origin.test?q", "/?q"),
            ("http://origin.test//other.test/", "/.//other.test/"),
            ("https://origin.test/a", "https://origin.test/a"),
            ("http://origin.test:81/a", "http://origin.test:81/a"),
            (
                "http://origin.test@other.test/",
                "http://origin.test@other.test/",
            ),
            ("next?to=http://origin.test/", "next?to=http://origin.test/"),
        ] {
            assert_eq!(sent("origin = 'http://origin.test'", location), expected);
        }
    }

    #[test]
    fn no_spelling_of_a_path_becomes_another_host() {
        for (path, expected) in [
            ("/\\other.test", "/./\\other.test"),
            ("/\t/other.test", "/.//other.test"),
            ("/\t\t\\other.test", "/./\\other.test"),
        ] {
            let location = format!("http://origin.test{path}");
            assert_eq!(sent("origin = 'http://origin.test'", &location), expected);
        }
    }

    #[test]
    fn bytes_outside_ascii_do_not_send_the_client_to_the_origin() {
        let config = "origin = 'http://origin.test'";
        assert_eq!(sent(config, "http://origin.test/café/"), "/caf%C3%A9/");
        assert_eq!(sent(config, "/café/"), "/café/");
    }

    #[test]
    fn dot_segments_are_followed_before_the_prefix_is_turned_back() {
        let config = "[[route]]\npath = '/files/'\norigin = 'http://origin.test/bucket/'";
        assert_eq!(
            sent(config, "/bucket/../bucket/a?b=../'"),
            "/files/a?b=../'"
        );
        assert_eq!(sent(config, "/bucket/a/../b #c"), "/files/b%20#c");
        let outside = "http://origin.test/bucket/%2E./other";
        assert_eq!(sent(config, outside), outside);
    }

    #[test]
    fn a_fragment_may_follow_the_bare_prefix() {
        let config = "[[route]]\npath = '/files'\norigin = 'http://origin.test/bucket'";
        assert_eq!(sent(config, "http://origin.test/bucket#top"), "/files#top");
    }

    #[test]
    fn a_rewritten_prefix_is_turned_back() {
        let config = "[[route]]\npath = '/files/'\norigin = 'http://origin.test/bucket/'";
        assert_eq!(sent(config, "http://origin.test/bucket/a"), "/files/a");
        assert_eq!(sent(config, "/bucket/a"), "/files/a");
        assert_eq!(
            sent(config, "http://origin.test/other"),
            "http://origin.test/other"
        );
    }
}
