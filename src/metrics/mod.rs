//! What the daemon counts and logs.
//!
//! Each worker writes its own counters through a [`Recorder`]. [`Metrics::snapshot`] adds them up
//! into plain data, from which `/metrics`, `stats`, `top` and the dashboard are all drawn.

mod access_log;
mod advice;
mod catalog;
mod counter;
mod estimate;
mod exchange;
mod fault_log;
mod faults;
mod figures;
mod histogram;
pub mod log;
mod misses;
mod origin_trace;
mod parts;
mod process;
mod prometheus;
mod recorder;
mod redact;
mod registry;
mod series;
mod size_curve;
mod snapshot;
mod spool;
mod summary;
#[cfg(test)]
mod tests;
mod traffic;
pub mod units;

pub use access_log::{AccessLog, LogWriter, RequestLine};
pub use estimate::SizeEstimate;
pub use exchange::{Exchange, Limit, Outcome, ReadSource};
pub use fault_log::FaultLog;
pub use faults::Fault;
pub use figures::{Figures, LabelCounts};
pub use histogram::Histogram;
pub use misses::Miss;
pub use origin_trace::{OpenRequest, OriginTimes, OriginTrace};
pub use parts::Part;
pub use process::Process;
pub use prometheus::{CONTENT_TYPE, exposition};
pub use recorder::{Recorder, RouteRecorder};
pub use redact::{REDACTED, Visibility, redact_query, redact_target};
pub use registry::Metrics;
pub use snapshot::{
    AGE_BOUNDS, DiskFigures, FillFigures, FleetFigures, OriginFigures, Outage, PoolFigures,
    Snapshot, StoreFigures,
};
pub use summary::{Rates, Summary};
pub use traffic::{RouteTraffic, Traffic};
