//! The `Accept` headers in a normal form, so that like clients share entries.
//!
//! The origin gets the same form that the variant's key holds, so the key never claims more than
//! the origin knew.

use std::borrow::Cow;

use http::header::{ACCEPT, ACCEPT_ENCODING, ACCEPT_LANGUAGE};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::syntax::{combined, field_members, only, split_once, strip_prefix_in_any_case};

/// The `Accept-Encoding` of the class that every browser is in over HTTPS.
pub const BROWSER_ENCODINGS: &str = "gzip, br";

pub fn normalise_request(headers: &mut HeaderMap) {
    if let Some(class) = encoding_class(headers) {
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static(class));
    }
    if let Some(class) = image_class(headers).and_then(|class| class.try_into().ok()) {
        headers.insert(ACCEPT, class);
    }
    if let Some(languages) = folded(headers, &ACCEPT_LANGUAGE)
        && let Ok(languages) = HeaderValue::try_from(languages)
    {
        headers.insert(ACCEPT_LANGUAGE, languages);
    }
}

/// A field's value as the origin gets it.
pub(super) fn normal_value<'a>(request: &'a HeaderMap, name: &HeaderName) -> Option<Cow<'a, [u8]>> {
    if name == ACCEPT_LANGUAGE {
        return folded(request, name).map(Cow::Owned);
    }
    if name == ACCEPT
        && let Some(class) = image_class(request)
    {
        return Some(Cow::Owned(class.into()));
    }
    if name == ACCEPT_ENCODING
        && let Some(class) = encoding_class(request)
    {
        return Some(Cow::Borrowed(class.as_bytes()));
    }
    combined(request, name)
}

/// In lower case, with no spaces. Order stays: origins read it as preference.
fn folded(request: &HeaderMap, name: &HeaderName) -> Option<Vec<u8>> {
    let mut value = combined(request, name)?.to_ascii_lowercase();
    value.retain(|byte| !byte.is_ascii_whitespace());
    Some(value)
}

/// Whether the client accepts each of these codings. `None` for one that it does not speak of.
pub fn accepts_codings<const N: usize>(
    request: &HeaderMap,
    codings: [&str; N],
) -> [Option<bool>; N] {
    let (mut verdicts, mut others) = ([None; N], None);
    for (coding, accepted) in weighed(request, ACCEPT_ENCODING) {
        let place = (codings.iter()).position(|it| coding.eq_ignore_ascii_case(it.as_bytes()));
        let verdict = match place {
            Some(place) => &mut verdicts[place],
            None if coding == b"*" => &mut others,
            None => continue,
        };
        *verdict = Some(accepted && *verdict != Some(false));
    }
    verdicts.map(|verdict| verdict.or(others))
}

/// The media types that the client names in `Accept`, but for those that it refuses.
pub fn accepted_types(request: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    weighed(request, ACCEPT).filter_map(|(kind, accepted)| accepted.then_some(kind))
}

/// A list's members, each with whether its weight lets it be sent.
fn weighed(request: &HeaderMap, name: HeaderName) -> impl Iterator<Item = (&[u8], bool)> {
    field_members(request, name).map(|member| match split_once(member, b';') {
        Some((value, weight)) => (value.trim_ascii(), is_positive(weight.trim_ascii())),
        None => (member, true),
    })
}

/// The codings that the client accepts, of the two that all browsers share. `None` for a client
/// that refuses an uncompressed body, which no class does: its header passes as it is.
fn encoding_class(request: &HeaderMap) -> Option<&'static str> {
    let [gzip, brotli, identity] = accepts_codings(request, ["gzip", "br", "identity"]);
    (identity != Some(false)).then_some(match (gzip == Some(true), brotli == Some(true)) {
        (true, true) => BROWSER_ENCODINGS,
        (true, false) => "gzip",
        (false, true) => "br",
        (false, false) => "identity",
    })
}

/// The formats that only some browsers can show.
const IMAGE_FORMATS: [&str; 4] = ["image/avif", "image/webp", "image/jxl", "image/heic"];

/// A browser's `Accept` for an image, cut down to its set of those formats. `None` for any other,
/// or if it weighs one format against another.
fn image_class(request: &HeaderMap) -> Option<String> {
    let accept = only(request, ACCEPT)?
        .to_str()
        .ok()
        .filter(|it| it.starts_with("image/"))?;
    let (mut formats, mut takes_any, mut is_from_browser) =
        ([false; IMAGE_FORMATS.len()], false, false);
    for member in accept.split(',') {
        let (kind, weight) = member
            .split_once(';')
            .map_or((member, None), |(kind, weight)| (kind, Some(weight)));
        match (kind.trim(), weight) {
            ("*/*", weight) => {
                takes_any = weight.is_none_or(|it| is_positive(it.trim().as_bytes()))
            }
            ("image/*" | "video/*", weight)
                if weight.is_none_or(|it| is_positive(it.trim().as_bytes())) => {}
            ("image/png" | "image/apng" | "image/heic-sequence", None) => {}
            ("image/svg+xml", None) => is_from_browser = true,
            (kind, None) => formats[IMAGE_FORMATS.iter().position(|it| *it == kind)?] = true,
            _ => return None,
        }
    }
    let named =
        (IMAGE_FORMATS.into_iter().zip(formats)).filter_map(|(format, has)| has.then_some(format));
    (takes_any && (is_from_browser || formats.contains(&true)))
        .then(|| Vec::from_iter(named.chain(["image/*,*/*;q=0.8"])).join(","))
}

/// A weight that cannot be read is a refusal.
fn is_positive(weight: &[u8]) -> bool {
    strip_prefix_in_any_case(weight, "q=").is_some_and(|digits| {
        digits.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.'))
            && digits.iter().any(|byte| matches!(byte, b'1'..=b'9'))
    })
}
