//! `larder ls`.

mod printer;
mod usage;

use std::collections::HashSet;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use http::Request;

use super::Exit;
use super::target::{CacheLocation, Fallible, Need};
use crate::admin::ApiBody;
use crate::inspect::ListedObject;
use printer::{Form, Printer};

pub const EXAMPLES: &str = "\
Examples:
  larder ls /images/ --sort size
  larder ls --du --depth 2
  larder ls --cache-dir old | larder warm - --cache-dir new";

#[derive(Args)]
pub struct LsArgs {
    /// Only URLs that start with this public URL, path or origin's URL
    prefix: Option<String>,
    /// Show sizes and ages even in a pipe, which otherwise gets just the URLs
    #[arg(long, short)]
    long: bool,
    /// The order [default: url, or size with --du]
    #[arg(long, value_name = "KEY")]
    sort: Option<Sort>,
    /// Turn the order round
    #[arg(long, short)]
    reverse: bool,
    /// Add up objects and bytes by path prefix
    #[arg(long)]
    du: bool,
    /// How many directories below PREFIX --du goes
    #[arg(long, value_name = "N", default_value_t = 1, requires = "du")]
    depth: usize,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: CacheLocation,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Sort {
    /// Alphabetical
    Url,
    /// Largest first
    Size,
    /// Oldest first
    Age,
    /// Soonest stale first
    Ttl,
    /// As stored, with no listing held in memory
    None,
}

impl LsArgs {
    pub fn run(self) -> Exit {
        let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        if self.du {
            self.print_usage(&mut out)?;
        } else {
            self.print_objects(&mut out)?;
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }

    fn for_each(
        &self,
        with_heads: bool,
        mut visit: impl FnMut(ListedObject) -> io::Result<()>,
    ) -> Fallible<()> {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        let query = query
            .extend_pairs(self.prefix.iter().map(|prefix| ("prefix", prefix)))
            .finish();
        let request =
            Request::get(format!("/objects?heads={with_heads}&{query}")).body(ApiBody::default())?;
        self.target.run(Need::Contents, async |client| {
            let mut objects = client.events(request).await?;
            while let Some(object) = objects.next().await? {
                visit(object)?;
            }
            Ok(())
        })
    }

    fn print_objects(&self, out: &mut dyn Write) -> Fallible<()> {
        let form = match () {
            () if self.json => Form::Json,
            () if self.long || io::stdout().is_terminal() => Form::Table,
            () => Form::Urls(HashSet::new()),
        };
        let sort = self.sort.unwrap_or(Sort::Url);
        let with_heads = !matches!(form, Form::Urls(_)) || matches!(sort, Sort::Age | Sort::Ttl);
        let mut printer = Printer::new(out, form);
        if sort == Sort::None {
            self.for_each(with_heads, |object| printer.print(&object))?;
            return Ok(printer.finish()?);
        }
        let mut objects = Vec::new();
        self.for_each(with_heads, |object| {
            objects.push(object);
            Ok(())
        })?;
        objects.sort_unstable_by(|a, b| {
            let first = match sort {
                Sort::Size => b.stored_bytes.cmp(&a.stored_bytes),
                Sort::Age => b.age.cmp(&a.age),
                Sort::Ttl => a.ttl.cmp(&b.ttl),
                Sort::Url | Sort::None => std::cmp::Ordering::Equal,
            };
            let order = first.then_with(|| (&a.url, &a.variant).cmp(&(&b.url, &b.variant)));
            if self.reverse { order.reverse() } else { order }
        });
        objects
            .iter()
            .try_for_each(|object| printer.print(object))?;
        Ok(printer.finish()?)
    }
}
