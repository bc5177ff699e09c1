//! Keeps the secrets that travel in URLs out of logs and reports.
//!
//! A secret's name may say nothing, so a value is shown only where there is cause to think it
//! harmless. `warm` reads the access log, but needs only the URLs whose answers can be stored.

mod signs;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use memchr::{memchr, memchr2, memchr2_iter, memchr3, memchr3_iter};

use signs::{
    RANDOM_CHARACTERS, is_web_token, looks_generated, names_secret, names_version, nests_secret,
};

/// What stands in a secret's place.
pub const REDACTED: &str = "REDACTED";

/// Whom a URL's answer is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Visibility {
    Everyone,
    /// One client, or not known to be everyone. Logins, password resets and API calls are here.
    OneClient,
}

/// `text` without the query values that are named or look like secrets. It may be a message that
/// goes on after its URL.
pub fn redact_query(text: &str) -> Cow<'_, str> {
    let mut shown = Shown::of(text);
    shown.redact_query(query_start(text), Visibility::Everyone, &[]);
    shown.finish()
}

/// A request's path and query. `harmless` has the names of parameters to show, or `*`.
#[inline]
pub fn redact_target<'a>(
    target: &'a str,
    visibility: Visibility,
    harmless: &[String],
) -> Cow<'a, str> {
    // The usual hit has no query, and a path with no `name=value` and no `eyJ`.
    let first_mark = match visibility {
        Visibility::Everyone => memchr3(b'?', b'=', b'J', target.as_bytes()),
        Visibility::OneClient => Some(0),
    };
    let Some(mut end) = first_mark else {
        return Cow::Borrowed(target);
    };
    let mut shown = Shown::of(target);
    if !target[end..].starts_with('?') {
        end = query_start(target);
        shown.redact_path(end, visibility);
    }
    shown.redact_query(end, visibility, harmless);
    shown.finish()
}

/// Another page's URL, with no query, user or password.
pub(super) fn redact_referer(url: &str) -> Cow<'_, str> {
    let url = &url[..memchr2(b'?', b'#', url.as_bytes()).unwrap_or(url.len())];
    let mut shown = Shown::of(url);
    if memchr(b'@', url.as_bytes()).is_some() {
        let start = url.find("//").map_or(0, |slashes| slashes + 2);
        let authority = url[start..].split('/').next().unwrap_or_default();
        if let Some(length) = authority.rfind('@') {
            shown.hide(start, start + length);
        }
    }
    shown.redact_path(url.len(), Visibility::OneClient);
    shown.finish()
}

fn query_start(text: &str) -> usize {
    memchr(b'?', text.as_bytes()).unwrap_or(text.len())
}

/// A text whose secrets are hidden from left to right. It is copied only if it has one.
struct Shown<'a> {
    text: &'a str,
    copy: String,
    copied: usize,
}

impl<'a> Shown<'a> {
    fn of(text: &'a str) -> Self {
        Shown {
            text,
            copy: String::new(),
            copied: 0,
        }
    }

    fn redact_path(&mut self, end: usize, visibility: Visibility) {
        let separators = memchr2_iter(b'/', b';', &self.text.as_bytes()[..end]);
        self.redact_parts(0, separators.chain([end]), |part| in_path(part, visibility));
    }

    /// `mark` is where the `?` is, or else the end.
    fn redact_query(&mut self, mark: usize, visibility: Visibility, harmless: &[String]) {
        let start = mark + 1;
        if let Some(query) = self.text.as_bytes().get(start..) {
            let ends = memchr3_iter(b'&', b';', b' ', query).chain([query.len()]);
            self.redact_parts(start, ends.map(|end| start + end), |part| {
                in_query(part, visibility, harmless)
            });
        }
    }

    /// `secret` says where in a part its secret starts. It runs to the part's end.
    fn redact_parts(
        &mut self,
        mut start: usize,
        ends: impl Iterator<Item = usize>,
        secret: impl Fn(&str) -> Option<usize>,
    ) {
        for end in ends {
            if let Some(offset) = secret(&self.text[start..end]) {
                self.hide(start + offset, end);
            }
            start = end + 1;
        }
    }

    fn hide(&mut self, start: usize, end: usize) {
        if let Some(before) = self.text.get(self.copied..start) {
            self.copy.extend([before, REDACTED]);
        }
        self.copied = self.copied.max(end);
    }

    fn finish(self) -> Cow<'a, str> {
        if self.copy.is_empty() {
            return Cow::Borrowed(self.text);
        }
        Cow::Owned(self.copy + &self.text[self.copied..])
    }
}

/// Public paths and file names are full of digests, so there a random look alone does not mark a
/// secret.
fn in_path(segment: &str, visibility: Visibility) -> Option<usize> {
    if segment.len() < RANDOM_CHARACTERS {
        return None;
    }
    let (name, value) = split(segment).unwrap_or(("", segment));
    if is_web_token(value) || names_secret(name) && looks_generated(value) {
        return Some(segment.len() - value.len());
    }
    (visibility == Visibility::OneClient && !segment.contains('.') && looks_generated(segment))
        .then_some(0)
}

fn in_query(parameter: &str, visibility: Visibility, harmless: &[String]) -> Option<usize> {
    let (name, value) = match split(parameter) {
        // Base64 on its own, whose padding is no separator.
        Some((name, "" | "=")) if looks_generated(name) => ("", parameter),
        pair => pair.unwrap_or(("", parameter)),
    };
    let is_suspect = || match visibility {
        Visibility::Everyone => looks_generated(value) && !names_version(name),
        Visibility::OneClient => true,
    };
    let is_harmless = || {
        harmless
            .iter()
            .any(|listed| listed == name || listed == "*")
    };
    let is_secret = !value.is_empty()
        && (is_suspect() && !is_harmless()
            || names_secret(name)
            || is_web_token(value)
            || nests_secret(value));
    is_secret.then(|| parameter.len() - value.len())
}

/// `split_once` takes longer to set up than these few bytes take to scan.
fn split(part: &str) -> Option<(&str, &str)> {
    let equals = part.bytes().position(|byte| byte == b'=')?;
    Some((&part[..equals], &part[equals + 1..]))
}
