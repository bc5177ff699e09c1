//! The command line: one file a verb.

#![allow(
    clippy::disallowed_methods,
    reason = "a verb has no clients to keep waiting"
)]

mod check;
mod clients;
mod explain;
mod generate;
mod ls;
mod mirrors;
mod output;
mod purge;
mod reload;
mod serve;
mod stats;
mod target;
mod top;
mod verify;
mod warm;

use std::error::Error;
use std::io;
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
    Serve(serve::ServeArgs),
    /// Validate a config, print the settings in force, and say what needs a restart
    Check(check::CheckArgs),
    /// Have the daemon read its config, certificates and secrets again
    Reload(reload::ReloadArgs),
    /// Fill the cache from URL lists, sitemaps, access logs, playlists, lockfiles, images or models
    #[command(after_help = warm::EXAMPLES)]
    Warm(warm::WarmArgs),
    /// Print what to set in package managers, so that they use the mirrors
    #[command(after_help = clients::EXAMPLES)]
    Clients(clients::ClientsArgs),
    /// Say what would become of a request, and why
    #[command(after_help = explain::EXAMPLES)]
    Explain(explain::ExplainArgs),
    /// List what is stored
    #[command(after_help = ls::EXAMPLES)]
    Ls(ls::LsArgs),
    /// Remove objects, or mark them stale, by URL, prefix or tag
    #[command(after_help = purge::EXAMPLES)]
    Purge(purge::PurgeArgs),
    /// Check every stored byte against its checksum
    #[command(after_help = verify::NOTES)]
    Verify(verify::VerifyArgs),
    /// Make shell completions, man pages or the config schema
    #[command(subcommand)]
    Generate(generate::GenerateArgs),
    /// Show the last hour's hit ratios, the costliest misses, and what to change
    Stats(stats::StatsArgs),
    /// Watch the cache live
    Top(top::TopArgs),
}

pub fn main() -> ExitCode {
    crate::sys::fix_heap_limits();
    let exit = match Cli::parse().verb {
        Verb::Serve(serve) => serve.run(),
        Verb::Check(check) => check.run(),
        Verb::Reload(reload) => reload.run(),
        Verb::Generate(generate) => generate.run(),
        Verb::Warm(warm) => warm.run(),
        Verb::Clients(clients) => clients.run(),
        Verb::Explain(explain) => explain.run(),
        Verb::Ls(ls) => ls.run(),
        Verb::Purge(purge) => purge.run(),
        Verb::Verify(verify) => verify.run(),
        Verb::Stats(stats) => stats.run(),
        Verb::Top(top) => top.run(),
    };
    exit.unwrap_or_else(|error| {
        // Whoever closed the pipe has read enough. Other tools die of SIGPIPE here.
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return ended_by(libc::SIGPIPE);
        }
        output::remark(error);
        ExitCode::FAILURE
    })
}

/// The status by which a shell knows that `signal` ended a process.
fn ended_by(signal: i32) -> ExitCode {
    ExitCode::from(128 + signal as u8)
}
