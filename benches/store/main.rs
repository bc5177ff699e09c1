//! The store alone, through its library interface and on the real disk.
//!
//!     cargo bench --bench store -- replay 64MiB=first.txt.gz 32MiB=second.txt.gz
//!     cargo bench --bench store -- scale 500000 5000000
#![allow(clippy::disallowed_methods, reason = "a benchmark may block")]

mod cache;
mod replay;
mod scale;

use std::error::Error;
use std::path::PathBuf;

use clap::{Parser, Subcommand};
use larder::internals::config::Size;
use larder::internals::pool::{Aio, DEFAULT_POOL, Pools};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

#[derive(Parser)]
struct Arguments {
    /// `scale` if there is none.
    #[command(subcommand)]
    command: Option<Command>,
    /// Cargo passes this to every benchmark.
    #[arg(long, global = true, hide = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Counts misses against exact LRU. A trace is gzipped lines of `id size`.
    Replay {
        #[arg(value_name = "SIZE=FILE", required = true, value_parser = sized_trace)]
        traces: Vec<(u64, PathBuf)>,
    },
    /// Measures memory, start-up, purges and hits at these numbers of objects.
    Scale { counts: Vec<u64> },
}

fn sized_trace(text: &str) -> Result<(u64, PathBuf), String> {
    let (size, path) = text.split_once('=').ok_or("expected SIZE=FILE")?;
    let size: Size = size.parse()?;
    Ok((size.0, path.into()))
}

fn main() -> Outcome {
    let command = Arguments::parse().command;
    tokio::runtime::LocalRuntime::new()?.block_on(async {
        let pools = Pools::start(0, &[], Aio::Auto)?;
        let pool = pools.get(DEFAULT_POOL).ok_or("no default pool")?;
        match command {
            Some(Command::Replay { traces }) => replay::run(&traces, &pool).await,
            Some(Command::Scale { counts }) if !counts.is_empty() => {
                scale::run(&counts, &pool).await
            }
            _ => scale::run(&[500_000, 5_000_000], &pool).await,
        }
    })
}
