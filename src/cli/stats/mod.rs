//! `larder stats`: one look at the last hour.

mod poll;
pub(super) mod sections;
mod table;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::Args;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub(super) use poll::Poll;
pub(super) use table::TextTable;

use super::Exit;
use super::output::{self, BAD, DOUBTFUL, GOOD, STRONG, line, styled};
use super::target::{CacheLocation, block_on};
use crate::admin::{self, Remote};
use crate::metrics::units::{bytes, count, percent, span};

const WIDTH: usize = 80;
const ROWS: usize = 10;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Args)]
pub struct StatsArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: CacheLocation,
}

impl StatsArgs {
    pub fn run(self) -> Exit {
        let nodes = self.target.daemons()?;
        let poll = block_on(async { io::Result::Ok(Poll::of(&nodes).await) })?;
        let stats = admin::StatsResponse::from(poll.sum());
        match (stats.snapshot.nodes, self.json) {
            (0, _) => {}
            (_, true) => output::json(&stats)?,
            (_, false) => report(&stats, &nodes)?,
        }
        let failures = poll.failures();
        failures
            .iter()
            .for_each(|why| output::remark(format_args!("no figures from {why}")));
        Ok(if failures.is_empty() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}

fn report(
    admin::StatsResponse { summary, snapshot }: &admin::StatsResponse,
    nodes: &[Remote],
) -> io::Result<()> {
    let all = &summary.overall;
    let fact = |name: &str, text: &str| line(format_args!("{name:<12}{text}"));
    line(styled(STRONG, &sections::title(snapshot)))?;
    line(format_args!("\nIn the last {}:", span(all.seconds)))?;
    let [hits, byte_hits] =
        [all.hit_ratio, all.byte_hit_ratio].map(|ratio| styled(STRONG, &percent(ratio)));
    fact(
        "Hit ratio",
        &format!(
            "{hits} of {} requests, {byte_hits} of {}",
            count(all.requests),
            bytes(all.sent_bytes)
        ),
    )?;
    fact(
        "Saved",
        &format!(
            "{}; the origin sent {}",
            styled(STRONG, &bytes(all.saved_bytes)),
            bytes(all.fetched_bytes)
        ),
    )?;
    fact("First byte", &sections::first_byte(all))?;
    fact("Disk", &sections::disk(snapshot))?;

    line("")?;
    if summary.advice.is_empty() {
        line(styled(GOOD, sections::no_advice(summary)))?;
    }
    for advice in &summary.advice {
        line(styled(
            if advice.fault { BAD } else { DOUBTFUL },
            &advice.finding,
        ))?;
        let mut sentences = [advice.cause, advice.remedy]
            .into_iter()
            .filter(|it| !it.is_empty());
        sentences.try_for_each(|sentence| line(format_args!("  {sentence}")))?;
    }

    let tables = [
        (sections::misses(snapshot), ROWS),
        (sections::sizes(summary), ROWS),
        (sections::routes(summary), usize::MAX),
        (sections::fills(snapshot), ROWS),
        (sections::pools(snapshot), usize::MAX),
    ];
    for (table, rows) in tables.iter().filter(|(table, _)| table.rows() > 0) {
        let lines = table.lines(WIDTH, *rows);
        line(format_args!(
            "\n{}\n{}",
            styled(STRONG, &lines[0]),
            lines[1..].join("\n")
        ))?;
    }

    line("")?;
    // Whatever else takes the output, such as a job's log, may keep it.
    let is_private = io::stdout().is_terminal();
    for node in nodes {
        fact("Dashboard", &link(node, is_private))?;
    }
    Ok(())
}

/// A browser sends the fragment to no server, so the token stays out of logs.
fn link(node: &Remote, is_private: bool) -> String {
    let rest = match node.token() {
        Some(token) if is_private => format!("#token={}", utf8_percent_encode(token, RESERVED)),
        Some(_) => " (in a terminal, the link has the token)".to_owned(),
        None => String::new(),
    };
    format!("{}/{rest}", node.url())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_gets_the_token_in_the_links_fragment() {
        let node = Remote::new("cache1:9180", Some("a+b".to_owned())).unwrap();
        assert_eq!(link(&node, true), "http://cache1:9180/#token=a%2Bb");
    }
}
