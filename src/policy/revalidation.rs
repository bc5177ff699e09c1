//! Asking the origin whether a stored response still holds, and taking in its 304 (RFC 9111 4.3).

use http::header::{
    CONTENT_ENCODING, CONTENT_RANGE, DATE, ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED,
    VARY,
};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::date::date_field;
use super::facts::Flag;
use super::syntax::{EntityTag, content_length, field_members};
use super::vary::names_secret;
use super::{Head, RequestDirectives, Sameness};
use crate::clock::Timestamp;
use crate::head_limits::MOST_HEADER_LINES;

#[derive(Clone, Debug)]
pub struct Update {
    /// Right for the client that asked. It may have gained `Set-Cookie` or `private`, so
    /// `storability` and `may_share` decide afresh who else gets it.
    pub head: Head,
    pub only_dates_moved: bool,
}

impl Head {
    /// Replaces the client's validators with ours. False if we have none to trust.
    ///
    /// A `Last-Modified` from the very second of the fetch is not trusted: a second edit within it
    /// would be answered with 304 for ever. Nor is that of one user's page: the origin would find
    /// the next user's own page no newer, and its 304 would hand that user this one.
    pub fn add_conditionals(&self, request: &mut HeaderMap) -> bool {
        let (tag, modified) = (self.tag_condition(), self.date_condition());
        for (name, validator) in [
            (IF_NONE_MATCH, tag.map(with_plain_form)),
            (IF_MODIFIED_SINCE, modified.cloned()),
        ] {
            match validator {
                Some(validator) => request.insert(name, validator),
                None => request.remove(name),
            };
        }
        tag.or(modified).is_some()
    }

    /// Servers that cannot parse their own unquoted tag ignore a date beside it.
    pub(super) fn tag_condition(&self) -> Option<&HeaderValue> {
        let bare = || self.bare_tag().filter(|_| self.date_condition().is_none());
        self.field_if(Flag::EntityTag, ETAG).or_else(bare)
    }

    pub(super) fn date_condition(&self) -> Option<&HeaderValue> {
        (self.field_if(Flag::StrongLastModified, LAST_MODIFIED))
            .filter(|_| !self.may_be_one_users() && !self.is_private())
    }

    /// `None` if the 304 names another version, or varies on a field that did not select this one.
    pub fn updated(
        &self,
        mut not_modified: HeaderMap,
        directives: &RequestDirectives,
        requested: Timestamp,
        received: Timestamp,
    ) -> Option<Update> {
        if !self.is_named_by(&not_modified) || !self.covers_vary_of(&not_modified) {
            return None;
        }
        // These describe the stored bytes and their key. Origins that compress leave them out of a
        // 304, or send those of the uncompressed form.
        for name in [ETAG, VARY, CONTENT_ENCODING, CONTENT_RANGE] {
            not_modified.remove(name);
        }
        let mut headers = self.headers.clone();
        headers.remove(DATE);
        // Each 304 may add fields. A head that would gather too many is fetched afresh.
        let unreplaced = (headers.iter()).filter(|(name, _)| !not_modified.contains_key(*name));
        if unreplaced.count() + not_modified.len() > MOST_HEADER_LINES {
            return None;
        }
        headers.extend(not_modified);
        let fetchers = RequestDirectives {
            credentials: directives.credentials || self.has(Flag::FetchedWithCredentials),
            cookie: directives.cookie || self.has(Flag::FetchedWithCookie),
            ..*directives
        };
        let mut head = Head::new(self.status, headers, &fetchers, requested, received);
        // Time passing proves nothing about bytes that were fetched before.
        let strong = self.has(Flag::StrongLastModified) && same_field(self, &head, &LAST_MODIFIED);
        head.facts.set(Flag::StrongLastModified, strong);
        head.facts.set_requester(self.facts.requester);
        head.set_digest_checked(self.is_digest_checked());
        head.facts.set(Flag::BodyId, self.has(Flag::BodyId));
        let only_dates_moved = head.facts.flags == self.facts.flags
            && (head.headers.keys())
                .all(|name| always_moves(name) || same_field(self, &head, name));
        head.set_body_id(self.facts.body_id);
        Some(Update {
            head,
            only_dates_moved,
        })
    }

    /// Which version the answer to a HEAD shows, beside this one, whose body has `length` bytes.
    pub fn sameness(
        &self,
        status: StatusCode,
        answer: &HeaderMap,
        length: Option<u64>,
    ) -> Sameness {
        let differs = |name| Some(self.headers.get(&name)? != answer.get(&name)?);
        let validators = [differs(ETAG), differs(LAST_MODIFIED)];
        // Some origins answer every HEAD with a length of zero.
        let stated = content_length(answer).filter(|&it| it > 0 || validators[0] != Some(false));
        let lengths = length.zip(stated);
        let has_validator =
            validators[0].is_some() || validators[1].is_some() && self.date_condition().is_some();
        if status != self.status {
            if status.is_success() {
                Sameness::Other
            } else {
                Sameness::Unknown
            }
        } else if validators.contains(&Some(true))
            || lengths.is_some_and(|(own, other)| own != other)
        {
            Sameness::Other
        } else if has_validator {
            Sameness::Same
        } else {
            Sameness::Unknown
        }
    }

    /// The same for another response, given the lengths of both.
    pub fn sameness_to(
        &self,
        other: &Head,
        length: Option<u64>,
        other_length: Option<u64>,
    ) -> Sameness {
        let differs = length
            .zip(other_length)
            .is_some_and(|(own, other)| own != other);
        match differs && other.status == self.status {
            true => Sameness::Other,
            false => self.sameness(other.status, &other.headers, None),
        }
    }

    /// Whether only `must-revalidate` let it be stored for a request with credentials.
    fn may_be_one_users(&self) -> bool {
        self.has(Flag::FetchedWithCredentials)
            && self.has(Flag::MustRevalidate)
            && !self.is_public()
    }

    /// RFC 9111 4.3.4, with tags compared weakly, as the origin compared them.
    fn is_named_by(&self, not_modified: &HeaderMap) -> bool {
        fn opaque(headers: &HeaderMap) -> Option<&[u8]> {
            let tag = headers.get(ETAG)?.as_bytes();
            Some(without_coding(
                EntityTag::parse(tag).map_or(tag, |tag| tag.opaque),
            ))
        }
        if let Some((stored, new)) = opaque(&self.headers).zip(opaque(not_modified)) {
            return stored == new;
        }
        let stored = date_field(&self.headers, LAST_MODIFIED);
        let dates = stored.zip(date_field(not_modified, LAST_MODIFIED));
        dates.is_none_or(|(stored, new)| stored == new)
    }

    fn covers_vary_of(&self, not_modified: &HeaderMap) -> bool {
        let stored = self.vary();
        field_members(not_modified, VARY)
            .filter(|name| !(self.is_private() && names_secret(name)))
            .all(|name| stored.as_ref().is_some_and(|vary| vary.includes(name)))
    }
}

/// Servers that compress add the coding to a tag, and leave it out of their 304.
fn without_coding(tag: &[u8]) -> &[u8] {
    let plain = ["gzip", "br", "zstd", "deflate"].iter().find_map(|coding| {
        let rest = tag.strip_suffix(coding.as_bytes())?;
        ["--", "-", ";", "+"]
            .iter()
            .find_map(|mark| rest.strip_suffix(mark.as_bytes()))
    });
    plain.unwrap_or(tag)
}

/// Apache compares tags before it adds `-gzip`, so it is offered the one without that too.
fn with_plain_form(tag: &HeaderValue) -> HeaderValue {
    let plain = ["-gzip\"", "-br\""]
        .iter()
        .find_map(|suffix| tag.as_bytes().strip_suffix(suffix.as_bytes()));
    let both = plain
        .filter(|plain| !plain.ends_with(b"-"))
        .map(|plain| [tag.as_bytes(), b", ", plain, b"\""].concat());
    (both.and_then(|both| both.try_into().ok())).unwrap_or_else(|| tag.clone())
}

fn same_field(one: &Head, other: &Head, name: &HeaderName) -> bool {
    one.headers.get_all(name) == other.headers.get_all(name)
}

fn always_moves(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "date" | "expires" | "x-request-id" | "x-amz-request-id" | "x-amz-id-2"
    )
}
