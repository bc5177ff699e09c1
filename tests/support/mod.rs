//! A synchronous harness: a scripted [`Origin`], the real binary as [`Larder`], and a raw
//! [`Client`], ordered by [`Gate`]s. Whatever waits panics after [`DEADLINE`], so a hang is never
//! mistaken for a visible failure.
//!
//! ```ignore
//! let (body, gate) = (Pattern::new("film", 1, 3 * MIB), Gate::new());
//! let origin = Origin::always(Reply::fresh(body).pause_at(MIB, &gate));
//! let larder = Larder::start(&origin);
//! let mut client = larder.connect();
//! assert_eq!(client.begin(Request::get("/film")).status, 200);
//! client.expect(body.part(0..MIB));
//! gate.open();
//! client.expect_rest(body.part(MIB..3 * MIB));
//! larder.get_hit("/film").assert_body(body);
//! assert_eq!(origin.count("/film"), 1);
//! ```
#![allow(
    dead_code,
    unused_imports,
    reason = "each test binary uses its own share"
)]

pub mod cache;
mod client;
mod content;
mod crowd;
mod daemon;
mod message;
mod mount;
mod names;
mod origin;
mod port;
mod process;
mod recipe;
mod reply;
mod setup;
mod stalling_disk;
mod tls;
mod traffic;
mod waiting;
mod ways;
mod wire;

pub use client::Client;
pub use content::{Content, GIB, KIB, MIB, Pattern, sha256};
pub use daemon::Larder;
pub use message::{Headers, Request, Response};
pub use mount::Mount;
pub use names::{NameServer, Record};
pub use origin::Origin;
pub use port::Port;
pub use process::{Output, Process, larder_command, run, wrapped};
pub use recipe::recipe;
pub use reply::{Reply, single_range};
pub use rustix::process::Signal;
pub use setup::Setup;
pub use stalling_disk::{DiskCall, StallingDisk};
pub use tls::{Authority, Identity, handshake};
pub use traffic::{ODD_PREFIX, mixed_origin};
pub use waiting::{DEADLINE, Gate, eventually, in_parallel, unix_time, wait_until};
pub use ways::every_way;
pub use wire::{Stream, Wire};
