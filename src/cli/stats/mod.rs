//! `larder stats`: one look at the last hour.

mod poll;
pub(super) mod sections;
mod table;

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::Args;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub(super) use poll::Poll;
pub(super) use table::TextTable;

use self::sections::Ranking;
use super::Exit;
use super::output::{self, BAD, DOUBTFUL, FAINT, GOOD, STRONG, line, printable, styled};
use super::target::{CacheLocation, block_on};
use crate::admin::{self, Remote};
use crate::metrics::units::{bytes, count, percent, span};
use crate::metrics::{Snapshot, Summary};

const WIDTH: usize = 80;
const ROWS: usize = 10;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Args)]
pub struct StatsArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// What to rank misses by
    #[arg(long, value_enum, default_value_t, value_name = "FIGURE")]
    by: Ranking,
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
            (_, false) => report(&stats, &nodes, self.by)?,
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
    ranking: Ranking,
) -> io::Result<()> {
    line(styled(STRONG, &sections::title(snapshot)))?;
    what_is_wrong(summary, snapshot)?;
    what_it_earns(summary, snapshot)?;
    what_to_change(summary, snapshot, ranking)?;
    table(&sections::fills(snapshot), ROWS)?;
    table(&sections::pools(snapshot), usize::MAX)?;
    line("")?;
    // Whatever else takes the output, such as a job's log, may keep it.
    let is_private = io::stdout().is_terminal();
    for node in nodes {
        fact("Dashboard", &link(node, is_private))?;
    }
    Ok(())
}

fn fact(name: &str, text: &str) -> io::Result<()> {
    line(format_args!("{name:<12}{text}"))
}

fn indented(sentences: [&str; 2]) -> io::Result<()> {
    let mut sentences = sentences.into_iter().filter(|it| !it.is_empty());
    sentences.try_for_each(|sentence| line(format_args!("  {}", printable(sentence))))
}

fn table(table: &TextTable, rows: usize) -> io::Result<()> {
    if table.rows() == 0 {
        return Ok(());
    }
    let lines = table.lines(WIDTH, rows);
    line(format_args!(
        "\n{}\n{}",
        styled(STRONG, &lines[0]),
        lines[1..].join("\n")
    ))
}

fn what_is_wrong(summary: &Summary, snapshot: &Snapshot) -> io::Result<()> {
    line("")?;
    if snapshot.current_faults().next().is_none() {
        line(styled(GOOD, sections::NO_FAULT))?;
    }
    for fault in &snapshot.faults {
        let text = sections::fault(fault, snapshot);
        if fault.until.is_some() {
            line(styled(FAINT, &text))?;
        } else {
            line(styled(BAD, &text))?;
            indented([&fault.cause, &fault.remedy])?;
        }
    }
    table(&sections::parts(summary), usize::MAX)?;
    table(&sections::refused(summary), usize::MAX)
}

fn what_it_earns(summary: &Summary, snapshot: &Snapshot) -> io::Result<()> {
    let all = &summary.overall;
    line(format_args!("\nIn the last {}:", span(all.seconds)))?;
    let [hits, byte_hits] =
        [all.hit_ratio, all.byte_hit_ratio].map(|ratio| styled(STRONG, &percent(ratio)));
    let (requests, sent) = (count(all.requests), bytes(all.sent_bytes));
    fact(
        "Hit ratio",
        &format!("{hits} of {requests} requests, {byte_hits} of {sent}"),
    )?;
    let (saved, fetched) = (
        styled(STRONG, &bytes(all.saved_bytes)),
        bytes(all.fetched_bytes),
    );
    fact("Saved", &format!("{saved}; the origin sent {fetched}"))?;
    fact("First byte", &sections::first_byte(all))?;
    fact("Stored", &sections::disk(snapshot))?;
    table(&sections::routes(summary), usize::MAX)
}

fn what_to_change(summary: &Summary, snapshot: &Snapshot, ranking: Ranking) -> io::Result<()> {
    line("")?;
    if summary.advice.is_empty() {
        line(summary.no_advice)?;
    }
    for advice in &summary.advice {
        line(styled(DOUBTFUL, &advice.finding))?;
        indented([advice.cause, advice.remedy])?;
    }
    table(&sections::misses(snapshot, ranking), ROWS)?;
    let shown = sections::ranked(snapshot, ranking).into_iter().take(ROWS);
    for (word, meaning) in BTreeMap::from_iter(shown.map(|it| (&it.reason, it.meaning()))) {
        line(styled(FAINT, &format!("  {word}: {meaning}")))?;
    }
    table(&sections::sizes(summary), ROWS)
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
