//! Objects in the store and on their way to it. It knows a request only as a [`CacheRequest`].
//!
//! | To follow | Read |
//! |---|---|
//! | a hit | `lookup`, `entry`, `reader` |
//! | requests that share a fetch | `lock` |
//! | a response being stored | `admit`, `start`, `fill`, `stream`, `writer`, `file_writer`, `record` |
//! | the missing part of a body | `reader`, `gap`, `range_fetch`, `ranges` |
//! | a body made from a stored one | `derived`, `local` |

mod admit;
mod content;
mod deadline;
mod derived;
mod entry;
mod error;
mod file_writer;
mod fill;
mod gap;
mod gap_table;
mod local;
mod lock;
mod lookup;
mod marks;
mod origin_response;
mod range_fetch;
mod ranges;
mod reader;
mod record;
mod request;
mod resident;
mod shared;
mod start;
mod stream;
mod variant;
mod writer;

pub use admit::{Admission, admit};
pub use content::{Content, HeadRef, InFlight, Representation};
pub use deadline::{READ_DEADLINE, within};
pub use derived::{Derivation, derive, derive_unstored, derived_at_once, require_derivable};
pub use entry::{Entry, Object, Outline, decode_object, has_body};
pub use error::CacheError;
pub use gap::fill_gaps;
pub use local::{check_in_background, checked_copy};
pub use lock::{CacheLock, FetchOutcome, FillProgress, Turn, WritePermit};
pub use lookup::{Found, Lookup, StoredCopy};
pub use marks::UrlMark;
pub use origin_response::OriginResponse;
pub use ranges::{chunk_aligned, read_part_as_206};
pub use reader::{BodyReader, with_fallback};
pub use request::{CacheRequest, Fetcher};
pub use shared::{Cache, RouteCache, WorkerCache};
pub use start::{head_only, local_response, start_fill};
pub use variant::describe_variant;
pub use writer::{refresh, store_head};
