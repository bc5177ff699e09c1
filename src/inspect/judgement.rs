//! The rules' verdicts in words, for what is stored and for what the origin would answer now.

use std::rc::Rc;
use std::time::Duration;

use http::header::{LOCATION, SET_COOKIE};
use http::{HeaderMap, Method};
use http_body_util::BodyExt;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::cache::{CacheError, OriginResponse};
use crate::metrics::{OriginTimes, redact_query, units};
use crate::origin::{Download, OriginError};
use crate::policy::{self, Head, Reason, RequestKind, Source};
use crate::proxy::request::outbound;
use crate::proxy::{self, RequestContext};
use crate::store::Demand;

/// A body is read only to time it, so only this far.
const LONGEST_READ: Duration = Duration::from_secs(2);
const LARGEST_READ: u64 = 8 << 20;

/// What bears on caching. Any other header may hold a secret.
#[rustfmt::skip]
const SHOWN_HEADERS: [&str; 17] = [
    "cache-control", "cdn-cache-control", "expires", "date", "age", "etag", "last-modified", "vary",
    "content-type", "content-length", "content-encoding", "surrogate-key", "cache-tag", "cache-tags",
    "x-cache-tags", "xkey", "location",
];

#[derive(Serialize, Deserialize)]
pub struct Judgement {
    pub because: String,
    /// The word that `Cache-Status` would carry, for a refusal.
    pub reason: Option<Reason>,
    /// The header that decided it.
    pub header: Option<String>,
    /// The setting or header that would change it.
    pub remedy: Option<String>,
}

/// The origin's answer just now.
#[derive(Serialize, Deserialize)]
pub struct OriginProbe {
    pub status: Option<u16>,
    pub headers: Vec<String>,
    pub storable: bool,
    /// Absent if the origin was not asked, as when offline.
    pub times: Option<OriginTimes>,
    /// Why `times` ends before the body does, if it does.
    pub unfinished: Option<String>,
    #[serde(flatten)]
    pub judgement: Judgement,
}

impl Judgement {
    pub(super) fn plain(because: &str) -> Judgement {
        Judgement {
            because: because.to_owned(),
            reason: None,
            header: None,
            remedy: None,
        }
    }

    pub(super) fn refusal(reason: Reason) -> Judgement {
        Judgement {
            reason: Some(reason),
            remedy: Some(reason.remedy().to_owned()),
            ..Judgement::plain(reason.meaning())
        }
    }

    pub(super) fn refusal_of(reason: Reason, context: &RequestContext, head: &Head) -> Judgement {
        Judgement {
            header: policy::deciding_header(reason, &context.request.headers, head),
            remedy: Some(
                match policy::storability(&context.directives, head, context.settings()) {
                    Err(own) if own == reason => {
                        policy::remedy(&context.directives, head, context.settings())
                    }
                    _ => reason.remedy().to_owned(),
                },
            ),
            ..Judgement::refusal(reason)
        }
    }

    /// `state`, then the response's lifetime and the header or setting that gives it.
    pub(super) fn lifetime(state: &str, context: &RequestContext, head: &Head) -> Judgement {
        let lifetime = head.lifetime_for(&context.directives, context.settings());
        let headers: &[&str] = match lifetime.source {
            Source::CdnCacheControl => &["cdn-cache-control"],
            Source::SharedMaxAge | Source::MaxAge | Source::Credentials => &["cache-control"],
            Source::NoCache => &["cdn-cache-control", "cache-control"],
            Source::Expires => &["expires"],
            Source::AccelExpires => &["x-accel-expires"],
            Source::Guess => &["last-modified"],
            _ => &[],
        };
        let length = units::span(lifetime.duration.as_secs_f64());
        Judgement {
            because: format!(
                "{state} Its lifetime, {length}, comes from {}.",
                lifetime.source.meaning()
            ),
            reason: None,
            header: first_line(&head.headers, headers),
            remedy: Some(policy::remedy(
                &context.directives,
                head,
                context.settings(),
            )),
        }
    }
}

fn line(headers: &HeaderMap, name: &str) -> Option<String> {
    let value = policy::combined(headers, name)?;
    let value = String::from_utf8_lossy(&value);
    Some(match name == LOCATION {
        true => format!("{name}: {}", redact_query(&value)),
        false => format!("{name}: {value}"),
    })
}

/// The first of `names` that is there, as `name: value`.
pub(super) fn first_line(headers: &HeaderMap, names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| line(headers, name))
}

/// Sends the request that a fill would, and stores nothing of the answer.
pub(super) async fn ask_origin(context: &Rc<RequestContext>) -> OriginProbe {
    try_origin(context)
        .await
        .unwrap_or_else(|error| OriginProbe {
            status: None,
            headers: Vec::new(),
            storable: false,
            times: context.trace().times(),
            unfinished: None,
            judgement: Judgement {
                because: error.to_string(),
                remedy: None,
                ..Judgement::refusal(Reason::OriginError)
            },
        })
}

async fn try_origin(context: &Rc<RequestContext>) -> Result<OriginProbe, CacheError> {
    let (request, requested) = (context.for_cache(), context.now());
    let response = outbound::read(context, Method::GET, |_| {}).await?;
    let mut headers: Vec<_> = SHOWN_HEADERS
        .iter()
        .filter_map(|name| line(response.headers(), name))
        .collect();
    headers.extend(
        response
            .headers()
            .get(SET_COOKIE)
            .map(|_| format!("{SET_COOKIE}: (not shown)")),
    );

    let response = OriginResponse::new(request, RequestKind::Get, response, None, requested)
        .ok_or(CacheError::Unavailable)?;
    let head = &response.head;
    let verdict = (proxy::bypass_reason(context, false).map_or(Ok(()), Err))
        .and_then(|()| response.storability(request))
        .and_then(|()| {
            let key = request.key(&[]);
            request.store().admit(&key, response.length, Demand::Warm)?;
            Ok(())
        });
    let judgement = match (verdict, head.vary()) {
        (Err(reason), _) => Judgement::refusal_of(reason, context, head),
        (Ok(()), _) if head.is_private() => Judgement::lifetime(
            "It may be shared among clients whom the origin admits.",
            context,
            head,
        ),
        (Ok(()), None) => Judgement::lifetime("It may be shared.", context, head),
        (Ok(()), Some(vary)) => {
            let state = format!(
                "It may be shared among requests with the same {}.",
                vary.joined(" and ")
            );
            Judgement::lifetime(&state, context, head)
        }
    };
    Ok(OriginProbe {
        status: Some(response.status.as_u16()),
        headers,
        storable: verdict.is_ok(),
        unfinished: read_body(context, response.download).await.err(),
        times: context.trace().times(),
        judgement,
    })
}

/// An error says why it was not read to its end.
async fn read_body(context: &RequestContext, mut download: Download) -> Result<(), String> {
    let mut read = 0;
    let reading = async {
        while let Some(frame) = download.frame().await {
            let length = frame?.data_ref().map_or(0, |bytes| bytes.len());
            context.for_cache().note_read(&mut download, length);
            read += length as u64;
            if read > LARGEST_READ {
                return Ok(false);
            }
        }
        Ok::<_, OriginError>(true)
    };
    match timeout(LONGEST_READ, reading).await {
        Ok(Ok(true)) => Ok(()),
        Ok(Err(error)) => Err(error.to_string()),
        _ => Err(format!("stopped reading after {}", units::bytes(read))),
    }
}
