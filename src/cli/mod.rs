//! The command line: one file a verb.

#![allow(
    clippy::disallowed_methods,
    reason = "a verb has no clients to keep waiting"
)]

mod serve;

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// An error is printed as one line, and the exit status is 1.
type Exit = Result<ExitCode, Box<dyn Error>>;

/// A reverse-proxy file cache: the origin's exact bytes or a visible failure
#[derive(Parser)]
#[command(name = "larder", version)]
struct Cli {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// Proxy and cache an origin, in the foreground
    Serve(serve::Serve),
}

pub fn main() -> ExitCode {
    let exit = match Cli::parse().verb {
        Verb::Serve(serve) => serve.run(),
    };
    exit.unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "larder: {error}");
        ExitCode::FAILURE
    })
}
