//! Holds a body to the digest that its URL names.

use std::rc::Rc;

use http::{HeaderMap, Response, StatusCode};
use http_body::Body;

use super::context::RequestContext;
use super::response::cache_status::{CacheStatus, Forward};
use crate::cache::{self, CacheError, Representation};
use crate::digest::Digest;
use crate::metrics::Outcome;
use crate::origin::Download;
use crate::policy::{self, Answer, Head};

fn digest(context: &RequestContext, response: &HeaderMap) -> Option<Digest> {
    let (_, row, rest) = context.mirrored()?;
    row.digest(rest, response)
}

/// Drops all that is stored or on its way under the request's name.
fn discard(context: &RequestContext) -> impl FnOnce() + use<> {
    let (disks, name) = (context.engine().disks.clone(), context.name.clone());
    move || disks.invalidate(name.as_bytes())
}

/// For the answer to a GET, if it has the whole body.
pub(super) fn check_download(
    context: &RequestContext,
    response: &mut Response<Download>,
) -> Result<(), CacheError> {
    let (headers, length) = (response.headers(), response.body().size_hint().exact());
    let is_whole = match response.status() {
        StatusCode::OK => policy::covers_whole(headers, length),
        StatusCode::PARTIAL_CONTENT => policy::content_range(headers)
            .is_some_and(|(part, total)| part.start == 0 && Some(part.end) == total),
        _ => false,
    };
    let Some(digest) = digest(context, headers).filter(|_| is_whole) else {
        return Ok(());
    };
    let discard = discard(context);
    let on_verdict = move |matches: bool| {
        if !matches {
            discard();
        }
    };
    (response.body_mut().check(digest, on_verdict)).map_err(CacheError::Origin)
}

/// The digest of a body that came in ranges, and has yet to be checked.
pub(super) fn outstanding(context: &RequestContext, head: &Head) -> Option<Digest> {
    let may_lack_it = context.rule().row.is_some() && !head.is_digest_checked();
    (may_lack_it && head.status == StatusCode::OK && !context.is_head())
        .then(|| digest(context, &head.headers))?
}

/// A client who wants all of such a body gets its last bytes after the check.
pub(super) async fn check_stored(
    context: &Rc<RequestContext>,
    object: Representation,
    digest: Digest,
    cache_status: CacheStatus,
) -> Result<(Representation, CacheStatus), CacheError> {
    let length = object.content.length();
    let wants_all = match context.answer(&object.head, length) {
        Answer::Whole => true,
        Answer::Range(range) => range.start == 0 && Some(range.end) == length,
        _ => false,
    };
    if !wants_all {
        if let Some(copy) = object.whole_copy() {
            cache::check_in_background(context.clone(), copy, digest, discard(context));
        }
        return Ok((object, cache_status));
    }
    let (copy, outcome) =
        cache::checked_copy(context.clone(), object, digest, discard(context)).await?;
    let partial = (outcome.filter(|_| cache_status.outcome != Outcome::Miss))
        .map(|outcome| CacheStatus::forwarded(outcome, Forward::Partial));
    Ok((copy, partial.unwrap_or(cache_status)))
}
