//! Access control for the admin port.
//!
//! The token travels only in `Authorization`, never in a cookie or a query, and no answer carries a
//! CORS header. So another site's page in the operator's browser can neither borrow the token nor read
//! an answer.

use std::net::IpAddr;

use http::header::{AUTHORIZATION, HOST};
use http::uri::Authority;
use http::{HeaderMap, StatusCode};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::ApiError;

/// Whether the request carries one of the tokens. A wrong token is an error even where none is needed,
/// so that its owner finds out.
pub fn has_token<'a>(
    headers: &HeaderMap,
    tokens: impl IntoIterator<Item = &'a str>,
) -> Result<bool, ApiError> {
    let Some(value) = headers.get(AUTHORIZATION) else {
        return Ok(false);
    };
    // Another scheme is meant for a proxy in front of us.
    let Some(offered) = bearer(value.as_bytes()) else {
        return Ok(false);
    };
    // Digests are compared so that the time taken says nothing of a token's length either.
    let offered = Sha256::digest(offered);
    let matches = |token: &str| Sha256::digest(token)[..].ct_eq(&offered[..]).into();
    if tokens
        .into_iter()
        .any(|token| !token.is_empty() && matches(token))
    {
        Ok(true)
    } else {
        Err(ApiError::new(
            StatusCode::UNAUTHORIZED,
            "the token is wrong",
        ))
    }
}

fn bearer(value: &[u8]) -> Option<&[u8]> {
    let (scheme, token) = value.split_at_checked("Bearer ".len())?;
    scheme
        .eq_ignore_ascii_case(b"Bearer ")
        .then(|| token.trim_ascii())
}

/// A page can point its own domain at 127.0.0.1 and then read a loopback port as its own origin
/// (DNS rebinding). Its requests still name that domain.
pub fn refuse_foreign_name(headers: &HeaderMap) -> Result<(), ApiError> {
    let is_local = |host: &str| {
        host.eq_ignore_ascii_case("localhost")
            || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    };
    match headers
        .get(HOST)
        .map(|host| Authority::try_from(host.as_bytes()))
    {
        None => Ok(()),
        Some(Ok(authority)) if is_local(authority.host()) => Ok(()),
        Some(_) => Err(ApiError::new(
            StatusCode::MISDIRECTED_REQUEST,
            "without the token, a loopback admin port answers only to localhost or an IP address",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one(name: http::HeaderName, value: &str) -> HeaderMap {
        HeaderMap::from_iter([(name, value.parse().unwrap())])
    }

    #[test]
    fn only_a_whole_token_is_accepted() {
        let check = |value| has_token(&one(AUTHORIZATION, value), ["first", "second", ""]).ok();
        assert_eq!(check("Bearer first"), Some(true));
        assert_eq!(check("bearer  second"), Some(true));
        assert_eq!(check("Bearer firs"), None);
        assert_eq!(check("Bearer firstt"), None);
        assert_eq!(check("Bearer "), None);
        assert_eq!(check("Basic first"), Some(false));
    }

    #[test]
    fn a_rebound_domain_is_refused() {
        let passes = |host| refuse_foreign_name(&one(HOST, host)).is_ok();
        assert!(passes("127.0.0.1:9180") && passes("[::1]:9180") && passes("LocalHost"));
        assert!(!passes("rebound.example:9180") && !passes("127.0.0.1.example"));
    }
}
