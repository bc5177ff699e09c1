//! What a client may ask of an origin to which the route adds its own credentials.

use http::{Method, StatusCode};
use percent_encoding::percent_decode;

use crate::config::{self, CredentialsConfig};

/// Query parameters that make an object store list, describe or rewrite instead of read.
const SUB_RESOURCES: &str = "accelerate acl analytics attributes comp continuation-token cors \
    delete delimiter encryption intelligent-tiering inventory legal-hold lifecycle list-type \
    location logging marker max-keys metrics notification object-lock ownershipcontrols \
    partnumber policy policystatus prefix publicaccessblock replication requestpayment restore \
    restype retention select session start-after tagging torrent uploadid uploads versionid \
    versioning versions website _method";
const SUB_RESOURCE_FAMILIES: [&str; 3] = ["response-", "x-amz-", "x-goog-"];
/// Each server behind us may decode the path once more.
const MOST_DECODINGS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Forbidden {
    #[error("this route allows only GET and HEAD")]
    Method,
    #[error("the path leaves this route's prefix")]
    Escape,
    #[error("this route serves objects, not listings")]
    Listing,
    #[error("this route serves objects, not their sub-resources")]
    SubResource,
    #[error("this mirror serves packages, and no other part of its origin")]
    NoPackage,
}

impl Forbidden {
    pub fn status(&self) -> StatusCode {
        match self {
            Forbidden::Method => StatusCode::METHOD_NOT_ALLOWED,
            _ => StatusCode::FORBIDDEN,
        }
    }
}

/// `path_and_query` and `prefix` are as the origin gets them. Without credentials, anything goes.
pub fn permits(
    origin: &config::OriginConfig,
    method: &Method,
    path_and_query: &str,
    prefix: &str,
) -> Result<(), Forbidden> {
    let Some(credentials) = &origin.credentials else {
        return Ok(());
    };
    if !matches!(*method, Method::GET | Method::HEAD) {
        return Err(Forbidden::Method);
    }
    let is_s3 = matches!(credentials, CredentialsConfig::S3 { .. });
    check(path_and_query, prefix, is_s3)
}

fn check(path_and_query: &str, prefix: &str, is_s3: bool) -> Result<(), Forbidden> {
    let (path, query) = (path_and_query.split_once('?')).unwrap_or((path_and_query, ""));
    // `/bucket` must not reach `/bucket-private`.
    let rest = (path.strip_prefix(prefix.trim_end_matches('/')))
        .filter(|rest| rest.is_empty() || rest.starts_with('/'))
        .ok_or(Forbidden::Escape)?;
    let rest = fully_decoded(rest).ok_or(Forbidden::Escape)?;
    let mut segments = rest.split(|byte| b"/\\".contains(byte));
    if segments.any(is_dots) || rest.iter().any(u8::is_ascii_control) {
        return Err(Forbidden::Escape);
    }
    if is_s3 && matches!(rest.last(), None | Some(b'/')) {
        return Err(Forbidden::Listing);
    }
    if query.split(['&', ';']).any(is_sub_resource) {
        return Err(Forbidden::SubResource);
    }
    Ok(())
}

fn fully_decoded(text: &str) -> Option<Vec<u8>> {
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..MOST_DECODINGS {
        let decoded: Vec<u8> = percent_decode(&bytes).collect();
        if decoded.len() == bytes.len() {
            return Some(decoded);
        }
        bytes = decoded;
    }
    None
}

/// Servlet containers drop what follows `;`, and Windows drops trailing spaces.
fn is_dots(segment: &[u8]) -> bool {
    let name = segment.split(|byte| b";?#".contains(byte)).next();
    matches!(name.map(<[u8]>::trim_ascii), Some(b"." | b".."))
}

fn is_sub_resource(parameter: &str) -> bool {
    let name = parameter.split('=').next().unwrap_or_default();
    fully_decoded(name).is_none_or(|name| {
        let name = name.trim_ascii().to_ascii_lowercase();
        (SUB_RESOURCES.split(' ')).any(|known| known.as_bytes() == name)
            || (SUB_RESOURCE_FAMILIES.iter()).any(|family| name.starts_with(family.as_bytes()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_keys_pass() {
        for key in [
            "a.txt",
            "a%20b/c+d",
            "%C3%A9",
            "100%25",
            "a..b/...",
            "@scope%2Fname",
            "app.js?v=3",
        ] {
            for prefix in ["/bucket/", "/bucket", "/"] {
                assert_eq!(check(&format!("/bucket/{key}"), prefix, true), Ok(()));
            }
        }
    }

    #[test]
    fn no_spelling_leaves_the_prefix() {
        for rest in [
            "-private/key",
            "/../other/key",
            "/%2e%2E/key",
            "/..%2fkey",
            "/%252e%252e/key",
            "/%2525252525252e./key",
            "/a/..\\..\\key",
            "/..;x/key",
            "/..",
            "/.",
            "/key%00",
        ] {
            let verdict = check(&format!("/bucket{rest}"), "/bucket", false);
            assert_eq!(verdict, Err(Forbidden::Escape), "{rest}");
        }
    }

    #[test]
    fn a_bucket_has_no_directories_but_a_site_has() {
        for path in [
            "/bucket",
            "/bucket/",
            "/bucket//",
            "/bucket/%2F",
            "/bucket/a/",
        ] {
            assert_eq!(check(path, "/bucket/", true), Err(Forbidden::Listing));
            assert_eq!(check(path, "/bucket/", false), Ok(()));
        }
    }

    #[test]
    fn sub_resources_are_refused_in_any_spelling() {
        for query in [
            "acl",
            "v=1&%61CL=",
            "versionId=1",
            "response-content-type=a",
        ] {
            let verdict = check(&format!("/key?{query}"), "/", false);
            assert_eq!(verdict, Err(Forbidden::SubResource), "{query}");
        }
    }
}
