//! Which responses get the `response_headers` that tell later caches how long to keep them.
//!
//! Nothing purges a browser's copy, so an error or one user's answer must never get a lifetime that
//! was meant for public content.

use http::header::{CACHE_CONTROL, SET_COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use crate::policy::{CDN_CACHE_CONTROL, CacheControl, members};

/// Who may keep a response for a configured lifetime.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Audience {
    Everyone,
    OneUser,
    Nobody,
}

impl Audience {
    /// `is_for_a_user` means that the origin gave this answer to a cookie or a credential.
    pub fn of(status: StatusCode, headers: &HeaderMap, is_for_a_user: bool) -> Audience {
        let origin = CacheControl::of(headers.get_all(CACHE_CONTROL));
        let targeted = CacheControl::of(headers.get_all(CDN_CACHE_CONTROL));
        let is_success = status.is_success() || status == StatusCode::NOT_MODIFIED;
        if !is_success
            || [&origin, &targeted]
                .iter()
                .any(|said| said.private || said.no_store)
            || headers.contains_key(SET_COOKIE)
        {
            Audience::Nobody
        } else if is_for_a_user && !origin.public && origin.shared_max_age.is_none() {
            Audience::OneUser
        } else {
            Audience::Everyone
        }
    }
}

pub(super) fn is_lifetime_header(name: &HeaderName) -> bool {
    let name = name.as_str();
    name.ends_with("cache-control")
        || matches!(
            name,
            "expires" | "surrogate-control" | "edge-control" | "x-accel-expires"
        )
}

/// Edits a lifetime header of a response that is not for everyone: it may only get stricter.
pub(super) fn restrict(
    headers: &mut HeaderMap,
    name: &HeaderName,
    value: Option<&HeaderValue>,
    audience: Audience,
) {
    let origin_bans = has_ban(&CacheControl::of(headers.get_all(name)));
    match value {
        None if origin_bans => {}
        None => drop(headers.remove(name)),
        Some(value) if only_bans(value) && origin_bans => drop(headers.append(name, value.clone())),
        Some(value) if only_bans(value) => drop(headers.insert(name, value.clone())),
        Some(value) if audience == Audience::OneUser && name == CACHE_CONTROL => {
            headers.insert(name, as_private(value));
        }
        Some(_) => {}
    }
}

fn has_ban(said: &CacheControl) -> bool {
    said.private || said.no_store || said.no_cache
}

/// As `no-store` does, which suits every response.
fn only_bans(value: &HeaderValue) -> bool {
    let said = CacheControl::of([value]);
    let times = [
        said.max_age,
        said.shared_max_age,
        said.stale_while_revalidate,
        said.stale_if_error,
    ];
    let names_a_ban = members(value.as_bytes()).any(|member| {
        [&b"private"[..], b"no-store", b"no-cache", b"max-age=0"]
            .contains(&&*member.to_ascii_lowercase())
    });
    names_a_ban && !said.public && times.into_iter().flatten().all(|time| time == 0)
}

fn as_private(value: &HeaderValue) -> HeaderValue {
    let is_about_sharing = |member: &[u8]| {
        let member = member.to_ascii_lowercase();
        member == b"public" || member == b"private" || member.starts_with(b"s-maxage")
    };
    let mut kept = vec![&b"private"[..]];
    kept.extend(members(value.as_bytes()).filter(|member| !is_about_sharing(member)));
    HeaderValue::try_from(kept.join(&b", "[..])).expect("parts of a valid value are valid")
}
