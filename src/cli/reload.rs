//! `larder reload`: has the daemon read its config again, and reports how that went.

use std::process::ExitCode;

use clap::Args;

use super::target::{CacheLocation, Fallible, block_on};
use super::{Exit, output};
use crate::admin::Reloaded;

#[derive(Args)]
pub struct ReloadArgs {
    #[command(flatten)]
    target: CacheLocation,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl ReloadArgs {
    pub fn run(self) -> Exit {
        let daemon = self.target.daemon()?;
        let reloaded: Reloaded =
            block_on(async { Fallible::Ok(daemon.post("/reload", &()).await?) })?;
        match reloaded.needs_restart.as_slice() {
            _ if self.json => output::json(&reloaded)?,
            [] => output::line("reloaded")?,
            keys => output::line(format!(
                "reloaded; only a restart changes {}",
                output::printable(&keys.join(", "))
            ))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
