//! Keeps clients that follow a redirect on our side of the origin.

use http::HeaderValue;

use crate::config::{OriginAddress, Route};

/// A `Location` that names the origin, as a path on whichever name the client used.
/// `None` leaves it as it is.
pub(super) fn for_client(route: &Route, location: &HeaderValue) -> Option<HeaderValue> {
    let location = location.to_str().ok()?;
    let path = match location.split_once("//") {
        Some((scheme, rest)) if !scheme.contains(['/', '?', '#']) => {
            let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
            names_origin(route, scheme, authority).then_some(path)?
        }
        _ => location.starts_with('/').then_some(location)?,
    };
    let rooted = if path.starts_with('/') {
        path.to_owned()
    } else {
        format!("/{path}")
    };
    let path = route.client_path(&rooted)?;
    // A browser would take what follows two slashes for a host.
    let guard = if path.starts_with("//") || path.starts_with("/\\") {
        "/."
    } else {
        ""
    };
    HeaderValue::try_from(format!("{guard}{path}")).ok()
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
        let location = HeaderValue::from_str(location).unwrap();
        let sent = for_client(&config.routes[0], &location).unwrap_or(location);
        sent.to_str().unwrap().to_owned()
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
