//! `larder ls`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use http::Request;
use serde::Serialize;

use super::Exit;
use super::output::{self, FAINT, STRONG, bytes, count, counted, printable, span, styled};
use super::target::{Fallible, Need, Target};
use crate::admin::Body;
use crate::proxy::Stored;
use crate::proxy::address::Address;

pub const EXAMPLES: &str = "\
Examples:
  larder ls /images/ --sort size
  larder ls --du --depth 2
  larder ls --cache-dir old | larder warm - --cache-dir new";

#[derive(Args)]
pub struct Ls {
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
    target: Target,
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

#[derive(Default, Serialize)]
struct Usage {
    prefix: String,
    objects: u64,
    bytes: u64,
}

impl Ls {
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
        mut visit: impl FnMut(Stored) -> io::Result<()>,
    ) -> Fallible<()> {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        let query = query
            .extend_pairs(self.prefix.iter().map(|prefix| ("prefix", prefix)))
            .finish();
        let request =
            Request::get(format!("/objects?heads={with_heads}&{query}")).body(Body::default())?;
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
        let mut printer = Printer {
            out,
            form,
            objects: 0,
            bytes: 0,
        };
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

    fn print_usage(&self, out: &mut dyn Write) -> Fallible<()> {
        if matches!(self.sort, Some(Sort::Age | Sort::Ttl)) {
            return Err("--du sorts by size or url".into());
        }
        let prefix = self.prefix.as_deref().map(Address::parse).transpose()?;
        let depth = self
            .depth
            .saturating_add(prefix.map_or(1, |prefix| prefix.target.matches('/').count()));
        let mut groups: BTreeMap<String, (u64, u64)> = BTreeMap::new();
        self.for_each(false, |object| {
            let group = groups
                .entry(directory(&object.url, depth).to_owned())
                .or_default();
            *group = (group.0 + 1, group.1 + object.stored_bytes);
            Ok(())
        })?;
        let usage = |(prefix, (objects, bytes))| Usage {
            prefix,
            objects,
            bytes,
        };
        let mut groups: Vec<_> = groups.into_iter().map(usage).collect();
        if self.sort != Some(Sort::Url) {
            groups.sort_by_key(|group| Reverse(group.bytes));
        }
        if self.reverse {
            groups.reverse();
        }
        if self.json {
            return Ok(writeln!(out, "{}", serde_json::to_string_pretty(&groups)?)?);
        }
        let (objects, total) = groups.iter().fold((0, 0), |sum, group| {
            (sum.0 + group.objects, sum.1 + group.bytes)
        });
        writeln!(
            out,
            "{}",
            styled(STRONG, "      SIZE   SHARE     OBJECTS  PREFIX")
        )?;
        for group in &groups {
            let share = output::percent((total > 0).then(|| group.bytes as f64 / total as f64));
            writeln!(
                out,
                "{:>10}  {share:>6}  {:>10}  {}",
                bytes(group.bytes),
                count(group.objects),
                printable(&group.prefix)
            )?;
        }
        Ok(write_total(out, objects, total)?)
    }
}

/// `url` up to its path's last slash, or to the slash numbered `depth` if there are more.
fn directory(url: &str, depth: usize) -> &str {
    let url = url.split_once('?').map_or(url, |(before, _)| before);
    let in_scheme = if url.starts_with('/') { 0 } else { 2 };
    let slash = url
        .match_indices('/')
        .take(depth.saturating_add(in_scheme))
        .last();
    slash.map_or(url, |(at, _)| &url[..=at])
}

fn write_total(out: &mut dyn Write, objects: u64, size: u64) -> io::Result<()> {
    writeln!(
        out,
        "{}",
        styled(
            FAINT,
            &format!("{}, {}", counted(objects, "object"), bytes(size))
        )
    )
}

enum Form {
    /// With the URLs already printed that have variants.
    Urls(HashSet<Box<str>>),
    Table,
    Json,
}

struct Printer<'a> {
    out: &'a mut dyn Write,
    form: Form,
    objects: u64,
    bytes: u64,
}

impl Printer<'_> {
    fn print(&mut self, object: &Stored) -> io::Result<()> {
        let is_first = self.objects == 0;
        self.objects += 1;
        self.bytes += object.stored_bytes;
        match &mut self.form {
            Form::Urls(printed) => {
                if object.variant.is_none() || printed.insert(object.url.clone()) {
                    writeln!(self.out, "{}", printable(&object.url))?;
                }
                Ok(())
            }
            Form::Json => {
                self.out.write_all(if is_first { b"[\n" } else { b",\n" })?;
                Ok(serde_json::to_writer(&mut *self.out, object)?)
            }
            Form::Table => {
                if is_first {
                    writeln!(
                        self.out,
                        "{}",
                        styled(STRONG, "      SIZE       AGE  FRESH FOR  URL")
                    )?;
                }
                let (size, age) = (
                    bytes(object.stored_bytes),
                    span(object.age.unwrap_or_default().into()),
                );
                write!(
                    self.out,
                    "{size:>10}  {age:>8}  {:>9}  {}",
                    time_left(object),
                    printable(&object.url)
                )?;
                match remarks(object).join(", ") {
                    remarks if remarks.is_empty() => writeln!(self.out),
                    remarks => writeln!(self.out, "  {}", styled(FAINT, &format!("({remarks})"))),
                }
            }
        }
    }

    fn finish(self) -> io::Result<()> {
        match self.form {
            Form::Urls(_) => Ok(()),
            Form::Table => write_total(self.out, self.objects, self.bytes),
            Form::Json => writeln!(self.out, "{}]", if self.objects == 0 { "[" } else { "\n" }),
        }
    }
}

fn time_left(object: &Stored) -> String {
    match object.ttl {
        None => "no route".to_owned(),
        Some(seconds @ 1..) => span(seconds.into()),
        Some(_) => "stale".to_owned(),
    }
}

fn remarks(object: &Stored) -> Vec<String> {
    let status = object
        .status
        .filter(|&status| status != 200)
        .map(|status| format!("status {status}"));
    let part =
        (object.stored_bytes < object.size).then(|| format!("part of {}", bytes(object.size)));
    let purged = object.soft_purged.then(|| "soft-purged".to_owned());
    [
        object.variant.as_deref().map(str::to_owned),
        status,
        part,
        purged,
    ]
    .into_iter()
    .flatten()
    .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_are_grouped_by_directory_and_never_by_query() {
        assert_eq!(directory("/a/b/c.png", 2), "/a/");
        assert_eq!(directory("/a.png?from=/b/c", 2), "/");
        assert_eq!(
            directory("http://one.example/a/b/c.png", 3),
            "http://one.example/a/b/"
        );
    }
}
