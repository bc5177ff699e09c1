//! From the client's request to the origin's.

pub(super) mod buffered_upload;
pub mod inbound;
pub mod mirror;
pub mod outbound;
pub mod route;
pub(super) mod upload;
