//! `larder check`: does all that a start would do with a config, short of binding and storing.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, ValueHint};
use serde_json::json;

use super::target::{Fallible, block_on};
use super::{Exit, output};
use crate::admin::{AdminClient, Contact};
use crate::config::{Config, Overrides, Period, RouteRule};
use crate::proxy::Setup;
use crate::server::tls::Acceptor;
use crate::store::check_size;

#[derive(Args)]
pub struct CheckArgs {
    /// The file to check; the same as --config
    #[arg(value_hint = ValueHint::FilePath)]
    file: Option<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl CheckArgs {
    pub fn run(mut self) -> Exit {
        self.overrides.config = self.file.or(self.overrides.config);
        let config = match Config::load(&self.overrides) {
            Ok(config) => config,
            Err(error) => {
                for line in format!("larder: {}", error.snippet()).lines() {
                    writeln!(io::stderr(), "{}", output::printable(line))?;
                }
                if self.overrides.config.is_none() && self.overrides.origin.is_empty() {
                    output::remark("to check a file, name it: larder check FILE");
                }
                return Ok(ExitCode::FAILURE);
            }
        };
        config
            .disks
            .iter()
            .try_for_each(|disk| check_size(disk.max_size))?;
        if !config.certificates.is_empty() {
            Acceptor::load(&config.certificates)?;
        }
        let config = Setup::new(config, None)?.config;
        let needs_restart = needs_restart(&config);
        let warnings: Vec<_> = config.warnings.iter().map(ToString::to_string).collect();

        if self.json {
            let needs_restart = needs_restart.ok().flatten();
            let report = json!({ "config": serde_json::to_value(config.effective())?, "needs_restart": needs_restart, "warnings": warnings });
            output::json(&report)?;
            return Ok(ExitCode::SUCCESS);
        }
        output::line(toml::to_string(config.effective())?.trim_end())?;
        for route in config.mirrors.iter().map(|&index| &config.routes[index]) {
            output::line(format!(
                "\n# The rules of the mirror {:?}, in order:",
                route.name
            ))?;
            for rule in &route.rules {
                output::line(format!("#   {}", describe(rule)))?;
            }
        }
        let next = match needs_restart {
            Ok(None) => "no daemon is running on its cache directory".to_owned(),
            Ok(Some(keys)) if keys.is_empty() => "a reload applies all of it".to_owned(),
            Ok(Some(keys)) => format!("only a restart changes {}", keys.join(", ")),
            Err(error) => format!("whether it needs a restart is not known: {error}"),
        };
        for warning in &warnings {
            output::remark(format!("warning: {warning}"));
        }
        let but = if warnings.is_empty() {
            ""
        } else {
            ", with warnings"
        };
        output::remark(format!("the config is valid{but}; {next}"));
        Ok(ExitCode::SUCCESS)
    }
}

fn describe(rule: &RouteRule) -> String {
    let lifetime = match (rule.policy.force_ttl, rule.policy.max_ttl) {
        _ if rule.row.is_some_and(|row| row.is_refused) => "refused".to_owned(),
        _ if rule.bypass => "never stored".to_owned(),
        (Some(Duration::ZERO), _) | (None, Some(Duration::ZERO) | None) => {
            "confirmed on every use".to_owned()
        }
        (Some(ttl), _) => format!("fresh for {}", Period(ttl)),
        (None, Some(ttl)) => format!("fresh for at most {}", Period(ttl)),
    };
    let mechanisms = rule.row.iter().flat_map(|row| row.mechanisms());
    let traits = mechanisms.fold(lifetime, |traits, next| traits + ", " + next);
    format!("{}: {traits}", rule.pattern.as_deref().unwrap_or_default())
}

/// None if no daemon is running.
fn needs_restart(config: &Config) -> Fallible<Option<Vec<&'static str>>> {
    let Some(daemon) = Contact::find(&config.directories())? else {
        return Ok(None);
    };
    let daemon = AdminClient::Remote(daemon);
    let running = block_on(async { Fallible::Ok(daemon.get_promptly("/fixed-settings").await?) })?;
    Ok(Some(config.needs_restart(&running)))
}
