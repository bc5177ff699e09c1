//! `larder clients`: what to set in each client, as a shell script, a file's contents or JSON.

mod settings;

use std::io;
use std::process::ExitCode;

use clap::{Args, ValueHint};
use url::Url;

use super::output::{self, printable};
use super::target::{CacheLocation, Fallible, SettingsSource, block_on};
use super::{Exit, mirrors};
use crate::inspect::MirrorSummary;
use settings::{Client, Settings};

pub const EXAMPLES: &str = "\
Examples:
  eval \"$(larder clients)\"
  larder clients pip npm --url https://cache.example.org
  larder clients cargo --file >> ~/.cargo/config.toml

The output is a shell script. It exports the variables, and shows the files in comments.";

#[derive(Args)]
pub struct ClientsArgs {
    /// Only these [default: all that have a mirror]
    #[arg(value_name = "CLIENT", ignore_case = true)]
    clients: Vec<Client>,
    /// Where clients reach this cache [default: public_url, or else the listener's address]
    #[arg(long, value_name = "URL", value_hint = ValueHint::Url)]
    url: Option<String>,
    /// The route to use, where there are several mirrors of a kind; may be repeated
    #[arg(long = "mirror", value_name = "ROUTE")]
    mirrors: Vec<String>,
    /// Print only the lines for one client's file
    #[arg(long, requires = "clients", conflicts_with = "json")]
    file: bool,
    /// Print the settings as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: CacheLocation,
}

impl ClientsArgs {
    pub fn run(self) -> Exit {
        let settings = self.settings(&self.mirrors()?)?;
        if self.json {
            output::json(&settings)?;
        } else if self.file {
            print_file(&settings)?;
        } else {
            print_script(&settings)?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn mirrors(&self) -> Fallible<Vec<MirrorSummary>> {
        let url = self.url.as_deref().map(site).transpose()?;
        let all = match self.target.daemon_or_config()? {
            SettingsSource::Daemon(daemon) => block_on(mirrors::of(&daemon))?,
            SettingsSource::Config(config) => MirrorSummary::all(&config, &config.listeners),
        };
        if all.is_empty() {
            return Err(
                "no mirror is configured; give --config a file in which a route has `mirror`"
                    .into(),
            );
        }
        let mut mirrors = mirrors::chosen(all, &self.mirrors)?;
        for mirror in &mut mirrors {
            mirror.public_url = url.clone().or(mirror.public_url.take());
        }
        if mirrors.iter().any(|mirror| mirror.public_url.is_none()) && !self.target.admin.is_empty()
        {
            output::remark("the address is the daemon's own; from another machine, give --url");
        }
        Ok(mirrors)
    }

    fn settings(&self, mirrors: &[MirrorSummary]) -> Fallible<Vec<Settings>> {
        let all = <Client as clap::ValueEnum>::value_variants();
        let mut settings = Vec::new();
        for client in all
            .iter()
            .filter(|it| self.clients.is_empty() || self.clients.contains(it))
        {
            let own = Vec::from_iter(mirrors.iter().filter(|it| it.kind == client.kind()));
            if own.is_empty() && !self.clients.is_empty() {
                return Err(
                    format!("{client} needs a route with mirror = \"{}\"", client.kind()).into(),
                );
            }
            settings.extend(client.settings(&own));
        }
        Ok(settings)
    }
}

/// The error does not quote the URL, which may hold a password.
fn site(url: &str) -> Fallible<String> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && (url.username(), url.password(), url.query(), url.fragment())
                == ("", None, None, None)
    };
    let url = Url::parse(url).ok().filter(is_plain);
    let url = url.ok_or("--url takes the cache's address, such as https://cache.example.org")?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

fn print_script(settings: &[Settings]) -> Fallible<()> {
    for (number, it) in settings.iter().enumerate() {
        if number > 0 {
            output::line("")?;
        }
        match &it.file {
            Some(file) => comment(&format!("{}: in {}", it.client, file.path))?,
            None => comment(&it.client.to_string())?,
        }
        it.notes.iter().try_for_each(|note| comment(note))?;
        for line in it.file.iter().flat_map(|file| file.contents.lines()) {
            comment(&format!("  {line}"))?;
        }
        for (name, value) in &it.variables {
            output::line(format_args!("export {name}={}", shlex::try_quote(value)?))?;
        }
    }
    Ok(())
}

fn comment(text: &str) -> io::Result<()> {
    output::line(format!("# {}", printable(text)).trim_end())
}

fn print_file(settings: &[Settings]) -> Fallible<()> {
    let files = Vec::from_iter(settings.iter().filter_map(|it| it.file.as_ref()));
    let Some(first) = files.first() else {
        let notes = Vec::from_iter(settings.iter().flat_map(|it| it.notes.clone()));
        return Err(format!(
            "there is no file to print; leave out --file. {}",
            notes.join(" ")
        )
        .trim_end()
        .into());
    };
    if files.iter().any(|file| file.path != first.path) {
        return Err("--file prints one file; name one client, and one mirror with --mirror".into());
    }
    Ok(files
        .iter()
        .try_for_each(|file| output::line(&file.contents))?)
}
