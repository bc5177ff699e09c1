//! The way a request takes. Start with `flow`, which names every state and every move.
//!
//! | File | Its job |
//! |---|---|
//! | `flow` | The states, and the moves between them |
//! | `decision` | What a request does about what is stored |
//! | `hot` | The hit that needs no future |
//! | `fetch` | The steps of one fetch for the cache |
//! | `alias` | A moving name that stands for a fixed one, as a tag does for a digest |
//! | `digest`, `derived` | What is done to a body on its way out: checked, rewritten or compressed |
//! | `pass`, `tunnel`, `invalidation` | Requests that go to the origin as they came |
//! | `private`, `grants` | Admissions under `authorize`, and their memory |
//! | `purge` | `PURGE` on the public port |
//! | `request/` | Routing, and the request that the origin gets |
//! | `response/` | The client's head and body, `Cache-Status`, and accounting |
//! | `context`, `worker`, `engine` | What a request, a worker and the process each hold |

pub mod alias;
mod anonymous;
mod context;
mod decision;
mod derived;
mod detach;
mod digest;
mod engine;
mod error;
mod fetch;
mod flow;
mod grants;
mod hot;
mod invalidation;
mod pass;
mod private;
pub mod purge;
mod purge_queue;
pub mod request;
pub mod response;
mod scratch;
mod tunnel;
mod worker;

pub use context::RequestContext;
pub use decision::{Decision, bypass_reason, decide, refusal};
pub use engine::{Engine, Setup};
pub use error::ProxyError;
pub use flow::{Responding, obtain, serve};
pub use purge_queue::PurgeOrder;
pub use request::inbound::Peer;
pub use response::body::{Response, ResponseBody};
pub use response::stats::MeteredPiece;
pub use worker::Proxy;
