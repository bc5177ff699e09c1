//! A request that finds this node yet to apply some of the fleet's purges.

use std::rc::Rc;

use super::visit::Visit;
use super::{Response, obtain, pass};
use crate::policy::Reason;

/// Waits a little for them, and otherwise leaves the store out of it.
pub(super) async fn serve(visit: Rc<Visit>) -> Response {
    match visit.engine().fleet.get() {
        Some(fleet) if !fleet.catch_up(&visit.request.headers).await => {
            pass::pass(visit, None, Reason::Purged).await
        }
        _ => obtain::serve(visit).await,
    }
}
