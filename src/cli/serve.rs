//! `larder serve`: the daemon.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Args;

use super::Exit;
use crate::config::{Config, Overrides};
use crate::metrics::{log, units};
use crate::server::{Daemon, Seams, Signals};

/// A longer list of origins is cut at start-up; `larder check` has them all.
const ORIGINS_SHOWN: usize = 5;

#[derive(Args)]
pub struct ServeArgs {
    #[command(flatten)]
    overrides: Overrides,
}

impl ServeArgs {
    pub fn run(self) -> Exit {
        let signals = Signals::catch()?;
        let config = Config::load(&self.overrides)?;
        let _log = log::init(config.log_level)?;
        config.log_warnings();
        let daemon = Daemon::start(config, self.overrides, Seams::default())?;
        // A closed standard output is no reason to stop serving.
        let _ = announce(&daemon, &mut io::stdout().lock());
        signals.obey(daemon);
        Ok(ExitCode::SUCCESS)
    }
}

fn announce(daemon: &Daemon, out: &mut impl Write) -> io::Result<()> {
    for listener in &daemon.listeners {
        let scheme = if listener.tls { "https" } else { "http" };
        writeln!(out, "larder: listening on {scheme}://{}", listener.address)?;
    }
    let setup = daemon.engine().setup();
    let mut origins: Vec<String> = setup
        .config
        .routes
        .iter()
        .map(|route| route.origin.addresses[0].to_string())
        .collect();
    origins.sort();
    origins.dedup();
    if origins.len() > ORIGINS_SHOWN {
        let more = origins.split_off(ORIGINS_SHOWN).len();
        origins.push(format!("{more} more"));
    }
    writeln!(
        out,
        "larder: caching {} in {} (up to {})",
        origins.join(", "),
        Vec::from_iter((setup.config.disks.iter()).map(|it| it.path.display().to_string()))
            .join(", "),
        units::bytes(daemon.engine().disks.stats().capacity),
    )?;
    writeln!(out, "larder: admin on http://{}", daemon.admin)
}
