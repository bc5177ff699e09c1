//! Decides where a GET or HEAD is answered from: the store, a fill under way, or a new fill.

use std::rc::Rc;

use futures_util::FutureExt;

use super::Response;
use super::body::Content;
use super::failure::Failure;
use super::fill::{Errand, Place};
use super::lookup::{self, Found};
use super::miss::{Miss, Queue};
use super::note::{Forward, Note};
use super::reply::Reply;
use super::respond;
use super::stale::Stale;
use super::visit::Visit;
use crate::metrics::Outcome;
use crate::policy::{Reason, Reuse, Why};

pub(super) async fn serve(visit: Rc<Visit>) -> Response {
    let note = Note::forwarded(Outcome::Miss, Forward::Partial);
    // A body found damaged or outdated has been dropped, so the second try is a plain miss.
    for _ in 0..2 {
        match respond::reply(&visit, obtain(&visit).await).await {
            Ok(response) => return response,
            Err(Failure::Changed | Failure::Unavailable) => {}
            Err(Failure::BadAnswer(_)) => break,
            Err(failure) => return respond::fail(&visit, &failure, note),
        }
    }
    let miss = Miss {
        visit: &visit,
        stale: None,
        forward: Forward::Partial,
    };
    let reply = Box::pin(miss.ask_as_it_came(Reason::OriginError)).await;
    Box::pin(respond::reply(&visit, reply))
        .await
        .unwrap_or_else(|failure| respond::fail(&visit, &failure, note))
}

pub(super) async fn obtain(visit: &Rc<Visit>) -> Reply {
    let mut queue = Queue::default();
    loop {
        let endings = visit.engine().fills.endings(visit.name.as_bytes());
        let (found, stored) = match consult(visit).await {
            Ok(consulted) => consulted,
            Err(failure) => return Reply::Failed(failure, Note::local(Outcome::Miss)),
        };
        let vacant = if found.marker.is_some() {
            Forward::VaryMiss
        } else {
            Forward::UriMiss
        };
        let (stale, forward) = match stored {
            None => (None, vacant),
            Some((stored, Reuse::Fresh)) => return stored.reply(Note::HIT),
            Some((stored, Reuse::Stale)) => return stored.reply(Note::STALE),
            Some((stored, Reuse::StaleWhileRevalidate)) => {
                refresh_in_background(visit, found, &stored, endings);
                return stored.reply(Note::STALE);
            }
            Some((stored, Reuse::Revalidate(Why::Stale))) => (Some(stored), Forward::Stale),
            Some((stored, Reuse::Revalidate(Why::Range))) => (Some(stored), Forward::Partial),
            Some((stored, Reuse::Revalidate(Why::Request))) => (Some(stored), Forward::Request),
            Some((_, Reuse::Unusable(_))) => (None, Forward::Request),
        };
        let lacks_lifetime = (stale.as_ref()).is_some_and(|stale| {
            stale
                .object
                .head
                .lacks_lifetime(&visit.asked, visit.settings())
        });
        let miss = Miss {
            visit,
            stale,
            forward,
        };
        if let Some(reply) = miss.resolve(found, endings, &mut queue).await {
            if lacks_lifetime && !visit.warming {
                visit.lane.recorder.lacked_lifetime();
            }
            return reply;
        }
    }
}

/// What is stored, with its body held open, and what the rules make of it.
async fn consult(visit: &Visit) -> Result<(Found, Option<(Stale, Reuse)>), Failure> {
    let mut found = lookup::look_up(visit).await?;
    let Some(object) = found.object.clone() else {
        return Ok((found, None));
    };
    let Some(content) = lookup::open(visit, object.version.key(), &object.body).await? else {
        found.object = None;
        return Ok((found, None));
    };
    // Better a 504 now than a cut at the first gap.
    let has_gaps = matches!(&content, Content::File(file, _) if !file.is_whole());
    if has_gaps && visit.asked.only_if_cached && !visit.asked.range {
        return Ok((found, None));
    }
    let reuse = visit.reuse_stored(&object.head, object.length(), object.soft_purged);
    Ok((found, Some((Stale { object, content }, reuse))))
}

fn refresh_in_background(visit: &Rc<Visit>, found: Found, stale: &Stale, endings: u32) {
    // Its answer could not be stored, and would take the stale copy with it.
    if visit.asked.no_store {
        return;
    }
    if let Place::Leader(seat) = visit
        .engine()
        .fills
        .join_or_lead(visit, &found.key, endings)
    {
        let errand = Errand {
            visit: visit.clone(),
            found,
            stale: Some(stale.clone()),
            forward: Forward::Stale,
            seat,
        };
        visit.proxy.spawn(errand.run().map(drop));
    }
}
