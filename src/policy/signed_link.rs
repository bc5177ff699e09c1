//! The expiry that a signed URL states. Past it the origin refuses the URL, so no copy may serve.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use percent_encoding::percent_decode_str;

use super::syntax::number;
use crate::clock::Timestamp;

/// Unix times from 2001 to 2286, in seconds. A smaller number is a duration or an id.
const PLAUSIBLE: std::ops::Range<u64> = 1_000_000_000..10_000_000_000;

/// The earliest expiry in the query of `url`. One that cannot be read counts as past.
pub fn link_expiry(url: &str) -> Option<Timestamp> {
    expiry(url, false)
}

/// The same for a URL that is known to be signed, under whatever name.
pub fn signed_link_expiry(url: &str) -> Option<Timestamp> {
    expiry(url, true)
}

fn expiry(url: &str, is_known_signed: bool) -> Option<Timestamp> {
    let (_, query) = url.split_once('?')?;
    let query = LinkQuery {
        text: query.split_once('#').map_or(query, |(query, _)| query),
        is_known_signed,
    };
    // A JWT may stand under any name, also one that another scheme uses.
    let expiries = (query.parameters())
        .filter_map(|(name, value)| query.expiry_in(name, value).or_else(|| jwt_end(value)));
    expiries
        .min()
        .map(|seconds| Timestamp(seconds.saturating_mul(1000)))
}

struct LinkQuery<'a> {
    text: &'a str,
    is_known_signed: bool,
}

impl<'a> LinkQuery<'a> {
    fn parameters(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.text.split('&').filter_map(|pair| pair.split_once('='))
    }

    fn get(&self, wanted: &str) -> Option<Cow<'a, str>> {
        let (_, value) = (self.parameters()).find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
        Some(decoded(value))
    }

    /// In seconds since the epoch.
    fn expiry_in(&self, name: &str, value: &str) -> Option<u64> {
        let mut lowered = [0; "temp_url_expires".len() + 1];
        // Cut to one byte more than the longest that is known, a longer name still matches none.
        let length = name.len().min(lowered.len());
        let lowered = &mut lowered[..length];
        lowered.copy_from_slice(&name.as_bytes()[..length]);
        lowered.make_ascii_lowercase();
        match &*lowered {
            b"x-amz-expires" => Some(self.after("x-amz-date", value).unwrap_or(0)),
            b"x-goog-expires" => Some(self.after("x-goog-date", value).unwrap_or(0)),
            b"x-oss-expires" => Some(self.after("x-oss-date", value).unwrap_or(0)),
            // Azure: the link's end, and that of the key that signed it.
            b"se" | b"ske" if self.get("sig").is_some() => {
                Some(instant(&decoded(value)).unwrap_or(0))
            }
            // S3's older form, CloudFront, Google, Swift, and nginx's secure_link.
            b"expires" | b"expire" | b"expiry" | b"expiration" | b"exp" | b"e" | b"validto"
            | b"temp_url_expires" => unix_time(value).filter(|_| self.is_signed()),
            b"policy" if self.is_signed() => cloudfront_policy_end(&decoded(value)),
            // Akamai: `st=...~exp=...~hmac=...`.
            b"hdnts" | b"hdnea" | b"hdntl" | b"__token__" => {
                let token = decoded(value);
                unix_time(token.split('~').find_map(|it| it.strip_prefix("exp="))?)
            }
            _ => None,
        }
    }

    /// `seconds` after the time of signing, which the parameter `date` holds.
    fn after(&self, date: &str, seconds: &str) -> Option<u64> {
        Some(instant(&self.get(date)?)?.saturating_add(number(seconds.as_bytes())?))
    }

    fn is_signed(&self) -> bool {
        self.is_known_signed
            || self.parameters().any(|(name, _)| {
                let name = name.to_ascii_lowercase();
                let marks = ["sig", "token", "md5", "hash", "hmac", "key", "auth"];
                marks.iter().any(|mark| name.contains(mark)) || matches!(&*name, "s" | "st" | "h")
            })
    }
}

fn decoded(value: &str) -> Cow<'_, str> {
    percent_decode_str(value).decode_utf8_lossy()
}

/// Written in seconds or milliseconds.
fn unix_time(text: &str) -> Option<u64> {
    let count = number(text.as_bytes())?;
    [count, count / 1000]
        .into_iter()
        .find(|seconds| PLAUSIBLE.contains(seconds))
}

/// ISO 8601, in its long or compact form. A bare date is its midnight in UTC.
fn instant(text: &str) -> Option<u64> {
    let time = match text.contains('T') {
        true => text.parse::<jiff::Timestamp>(),
        false => format!("{text}T00:00Z").parse(),
    };
    time.ok()?.as_second().try_into().ok()
}

fn json_in(base64: &str) -> Option<serde_json::Value> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(base64).ok()?).ok()
}

fn jwt_end(token: &str) -> Option<u64> {
    let claims = token.strip_prefix("eyJ")?.split('.').nth(1)?;
    Some(json_in(claims)?["exp"].as_f64()? as u64)
}

/// CloudFront's base64 has `~` for the 63rd digit, and pads with `_`.
fn cloudfront_policy_end(policy: &str) -> Option<u64> {
    let policy = json_in(&policy.trim_end_matches('_').replace('~', "_"))?;
    policy["Statement"][0]["Condition"]["DateLessThan"]["AWS:EpochTime"].as_u64()
}
