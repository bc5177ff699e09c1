//! The query parameters that sign a URL. Under `authorize` they go to the origin, and leave the key.

use std::borrow::Cow;

use http::header::{AUTHORIZATION, HeaderMap, HeaderValue};

use super::syntax::{contains_in_any_case, is_listed, name_of};

/// After `X-Amz-` or `X-Goog-`.
#[rustfmt::skip]
const VERSION_4: [&str; 10] = [
    "algorithm", "credential", "date", "expires", "signedheaders", "signature", "security-token",
    "content-sha256", "region-set", "s3session-token",
];

/// CloudFront's, and the older forms of S3 and Google. Beside `Signature` only.
#[rustfmt::skip]
const BESIDE_SIGNATURE: [&str; 7] = [
    "signature", "expires", "policy", "key-pair-id", "hash-algorithm", "awsaccesskeyid",
    "googleaccessid",
];

/// Azure's. Beside `sig` only.
#[rustfmt::skip]
const BESIDE_SIG: [&str; 21] = [
    "sig", "sv", "ss", "srt", "sp", "se", "st", "spr", "sip", "sr", "si", "sdd", "ses", "skoid",
    "sktid", "skt", "ske", "sks", "skv", "saoid", "scid",
];

/// One request's query.
pub struct SignedQuery<'a> {
    parameters: &'a str,
    /// The rule's `signature_parameters`.
    listed: &'a [String],
    has_signature: bool,
    has_sig: bool,
}

impl<'a> SignedQuery<'a> {
    pub fn new(parameters: &'a str, listed: &'a [String]) -> SignedQuery<'a> {
        let (mut has_signature, mut has_sig) = (false, false);
        for name in parameters.split('&').map(name_of) {
            has_signature |= name.eq_ignore_ascii_case("signature");
            has_sig |= name.eq_ignore_ascii_case("sig");
        }
        SignedQuery {
            parameters,
            listed,
            has_signature,
            has_sig,
        }
    }

    /// The parameters that sign it, as the client wrote them.
    pub fn signature(&self) -> impl Iterator<Item = &'a str> {
        self.parameters.split('&').filter(|it| self.signs(it))
    }

    fn signs(&self, parameter: &str) -> bool {
        let name = name_of(parameter);
        let is_among =
            |names: &[&str], name: &str| names.iter().any(|it| it.eq_ignore_ascii_case(name));
        let is_version_4 = |prefix: &&str| {
            (name.split_at_checked(prefix.len())).is_some_and(|(start, rest)| {
                start.eq_ignore_ascii_case(prefix) && is_among(&VERSION_4, rest)
            })
        };
        ["x-amz-", "x-goog-"].iter().any(is_version_4)
            || self.has_signature && is_among(&BESIDE_SIGNATURE, name)
            || self.has_sig && is_among(&BESIDE_SIG, name)
            || is_listed(self.listed, name.as_bytes())
    }
}

/// A path and query less its signature. `None` if it has none.
pub fn without_signature<'a>(target: &'a str, listed: &[String]) -> Option<Cow<'a, str>> {
    let (path, parameters) = target.split_once('?')?;
    let query = SignedQuery::new(parameters, listed);
    let (mut kept, mut is_signed) = (Cow::Borrowed(path), false);
    for parameter in parameters.split('&') {
        if query.signs(parameter) {
            is_signed = true;
        } else {
            let mark = if kept.len() == path.len() { "?" } else { "&" };
            kept.to_mut().extend([mark, parameter]);
        }
    }
    is_signed.then_some(kept)
}

/// Whether a signature in the query or in `Authorization` holds for one `Range` alone.
pub fn signs_range(parameters: &str, request: &HeaderMap) -> bool {
    let lines = request
        .get_all(AUTHORIZATION)
        .iter()
        .map(HeaderValue::as_bytes);
    (parameters.split('&').map(str::as_bytes).chain(lines)).any(|text| {
        contains_in_any_case(text, "range") && contains_in_any_case(text, "SignedHeaders=")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_signs_a_url_leaves_its_key() {
        let listed = ["token".to_owned(), "auth_*".to_owned()];
        for (target, key) in [
            (
                "/a?X-Amz-Date=1&versionId=2&x-amz-signature=3",
                Some("/a?versionId=2"),
            ),
            ("/a?X-Goog-Credential=1&X-Goog-Signature=2", Some("/a")),
            (
                "/a?w=1&Expires=2&Signature=3&Key-Pair-Id=4&h=5",
                Some("/a?w=1&h=5"),
            ),
            (
                "/a?sv=1&se=2&sp=r&sig=3&rscd=inline",
                Some("/a?rscd=inline"),
            ),
            ("/a?token=1&auth_user=2&tokens=3", Some("/a?tokens=3")),
            ("/a?Expires=2&sp=3&X-Amz-Meta=4&é", None),
            ("/a", None),
        ] {
            assert_eq!(
                without_signature(target, &listed).as_deref(),
                key,
                "{target}"
            );
        }
    }
}
