//! The way a request takes.
//!
//! 1. `route`: find its route and rule, clean its headers, and name its key.
//! 2. `pass`: what no cache may answer goes straight to the origin.
//! 3. `hot`: what is fresh and in memory is answered at once.
//! 4. `obtain`: `lookup` what is stored, and use that. A `miss` joins or starts a `fill`.
//! 5. `respond`: `plan` the answer to conditions and ranges, and hand hyper a `body`.

mod behind;
mod body;
mod deadline;
mod engine;
mod entry;
mod failure;
mod fill;
mod hints;
mod hot;
mod inbound;
mod inspect;
mod invalidation;
mod location;
mod log_entry;
mod lookup;
mod miss;
mod note;
mod obtain;
mod outbound;
mod pass;
mod plan;
mod refetch;
mod refusal;
mod reply;
mod respond;
mod route;
mod scratch;
mod stale;
mod tally;
mod tunnel;
mod upload;
mod visit;
mod warm;
mod worker;

use std::future::{Ready, ready};
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::{Either, LocalBoxFuture};
use http::request::Parts;
use hyper::body::Incoming;

use crate::store::NotAtHand;

pub use body::{Chunk, ResponseBody};
pub use engine::{Engine, Setup};
pub use failure::Failure;
pub use fill::FillProgress;
pub use inbound::Peer;
pub use inspect::{BadUrl, Scope, Stored, address, explain, introduce};
pub use warm::{Fetched, Kept, Wanted, origins_error, unstored};
pub use worker::Proxy;

/// Parsers of this module, for `fuzz/`.
#[doc(hidden)]
pub mod fuzzing {
    pub use super::inbound::{Sender, clean};
    pub use super::location::for_client as location_for_client;
}

pub type Response = http::Response<ResponseBody>;

/// A hot hit is ready at once, and so pays for no future.
pub type Responding = Either<Ready<Response>, LocalBoxFuture<'static, Response>>;

impl Proxy {
    /// Answers one request. `body` is `None` if the request has none.
    pub fn handle(
        self: &Rc<Self>,
        request: Parts,
        body: Option<Incoming>,
        peer: &Peer,
    ) -> Responding {
        let line = self.request_line(&request, peer);
        let is_head = request.method == http::Method::HEAD;
        let visit = match route::route(self, request, peer) {
            Ok(visit) => Rc::new(visit.logged_as(line)),
            Err(failure) => return Either::Left(ready(self.refuse(&failure, line, is_head))),
        };
        if let Some(reason) = pass::reason(&visit, body.is_some()) {
            visit.start_clock();
            return Either::Right(pass::pass(visit, body, reason).boxed_local());
        }
        if (self.engine.fleet.get()).is_some_and(|fleet| fleet.is_behind(&visit.request.headers)) {
            visit.start_clock();
            return Either::Right(behind::serve(visit).boxed_local());
        }
        let lack = match hot::hit(&visit, peer) {
            Ok(response) => return Either::Left(ready(response)),
            Err(lack) => lack,
        };
        visit.start_clock();
        Either::Right(match lack {
            NotAtHand::OnItsWay => hot::hit_soon(visit, *peer).boxed_local(),
            NotAtHand::Unknown => obtain::serve(visit).boxed_local(),
        })
    }
}
