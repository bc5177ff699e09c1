//! `ls --du`: objects and bytes by directory.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;

use serde::Serialize;

use super::printer::write_total;
use super::{LsArgs, Sort};
use crate::cli::output::{self, STRONG, bytes, count, printable, styled};
use crate::cli::target::Fallible;
use crate::inspect::address::Address;

#[derive(Serialize)]
struct Usage {
    prefix: String,
    objects: u64,
    bytes: u64,
}

impl LsArgs {
    pub(super) fn print_usage(&self, out: &mut dyn Write) -> Fallible<()> {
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
