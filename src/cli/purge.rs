//! `larder purge`.

use std::io;
use std::process::ExitCode;

use clap::{ArgGroup, Args, ValueHint};

use super::Exit;
use super::output::{self, bytes, counted};
use super::target::{CacheLocation, Need};
use crate::admin::purge::{PurgeRequest, PurgeResponse};
use crate::warm::source::read_list;

pub const EXAMPLES: &str = "\
Examples:
  larder purge /logo.png https://example.com/app.css
  larder purge --prefix /images/ --dry-run
  larder purge --tag product-42 --soft";

/// Leaves room for the JSON around them in the API's limit.
const INPUT_LIMIT: usize = 12 << 20;

#[derive(Args)]
#[command(group(ArgGroup::new("what").required(true).multiple(true)))]
pub struct PurgeArgs {
    /// Public URLs, paths or the origin's URLs, each with all its variants and ranges. - reads them
    /// from standard input
    #[arg(value_name = "URL", group = "what", value_hint = ValueHint::Url)]
    urls: Vec<String>,
    /// Every URL that starts with this; may be repeated
    #[arg(long = "prefix", value_name = "PREFIX", group = "what")]
    prefixes: Vec<String>,
    /// Every response with this tag in Surrogate-Key, Cache-Tag, xkey or the like; may be repeated
    #[arg(long = "tag", value_name = "TAG", group = "what")]
    tags: Vec<String>,
    /// Everything
    #[arg(long, group = "what", conflicts_with_all = ["urls", "prefixes", "tags"])]
    all: bool,
    /// Keep the objects and mark them stale, so that they are revalidated
    #[arg(long)]
    soft: bool,
    /// Count what would go, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: CacheLocation,
}

impl PurgeArgs {
    pub fn run(mut self) -> Exit {
        if self.urls.iter().any(|url| url == "-") {
            self.urls.retain(|url| url != "-");
            // One bad line stops the purge: half of one would look like the whole.
            self.urls.extend(read_list(
                "standard input",
                io::stdin().lock(),
                INPUT_LIMIT,
            )?);
        }
        let has_star = self
            .urls
            .iter()
            .chain(&self.prefixes)
            .any(|url| url.ends_with('*'));
        let request = PurgeRequest {
            urls: self.urls,
            prefixes: self.prefixes,
            tags: self.tags,
            all: self.all,
            soft: self.soft,
            dry_run: self.dry_run,
        };
        let purged: PurgeResponse = self.target.run(Need::Contents, async |client| {
            Ok(client.post("/purge", &request).await?)
        })?;
        if self.json {
            output::json(&purged)?;
        } else {
            let others = if purged.fleet {
                " here, and told the fleet"
            } else {
                ""
            };
            output::line(sentence(&purged) + others)?;
        }
        if purged.objects == 0 && has_star {
            output::remark("* is no wildcard here: give what comes before it to --prefix");
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn sentence(purged: &PurgeResponse) -> String {
    let what = format!(
        "{} ({})",
        counted(purged.objects, "object"),
        bytes(purged.bytes)
    );
    match (purged.dry_run, purged.soft) {
        (false, false) => format!("Purged {what}"),
        (false, true) => format!("Marked {what} stale"),
        (true, false) => format!("Would purge {what}"),
        (true, true) => format!("Would mark {what} stale"),
    }
}
