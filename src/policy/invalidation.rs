//! What a request that changes the origin makes out of date (RFC 9111 4.4).

use http::header::{CONTENT_LOCATION, LOCATION};
use http::uri::PathAndQuery;
use http::{HeaderMap, Method, StatusCode};
use url::{Position, Url};

/// Stands for our own authority while a relative reference is resolved.
const OWN_HOST: &str = "own.invalid";

/// The request's target, and each `Location` or `Content-Location` under one of `own_authorities`.
pub fn invalidated_paths(
    method: &Method,
    status: StatusCode,
    response: &HeaderMap,
    path_and_query: &str,
    own_authorities: &[&str],
) -> Vec<String> {
    if method.is_safe() || !(status.is_success() || status.is_redirection()) {
        return Vec::new();
    }
    let mut paths = vec![path_and_query.to_owned()];
    for name in [LOCATION, CONTENT_LOCATION] {
        if let Some(Ok(reference)) = response
            .get(name)
            .map(|value| str::from_utf8(value.as_bytes()))
            && let Some(path) = own_path(reference, path_and_query, own_authorities)
            && !paths.contains(&path)
        {
            paths.push(path);
        }
    }
    paths
}

fn own_path(reference: &str, target: &str, own_authorities: &[&str]) -> Option<String> {
    let base = Url::parse(&format!("http://{OWN_HOST}{target}")).ok()?;
    let url = base.join(reference).ok()?;
    let is_own = |authority: &&str| {
        Url::parse(&format!("{}://{authority}", url.scheme()))
            .is_ok_and(|own| own.origin() == url.origin())
    };
    let is_ours = url.origin() == base.origin() || own_authorities.iter().any(is_own);
    let path = &url[Position::BeforePath..Position::AfterQuery];
    // Nothing is stored under a target that no request can carry.
    (is_ours && path.starts_with('/') && PathAndQuery::try_from(path).is_ok())
        .then(|| path.to_owned())
}
