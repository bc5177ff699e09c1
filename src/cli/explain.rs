//! `larder explain`.

use std::io;
use std::net::IpAddr;
use std::process::ExitCode;

use clap::{Args, ValueHint};

use super::Exit;
use super::output::{self, DOUBTFUL, FAINT, GOOD, STRONG, bytes, printable, span, styled};
use super::target::{CacheLocation, Need};
use crate::admin::explain::ExplainRequest;
use crate::inspect::explain::{Explanation, Judgement, OriginProbe, Prediction, StoredVariant};

pub const EXAMPLES: &str = "\
Examples:
  larder explain /app.css
  larder explain https://example.com/account -H 'Cookie: a=b' --fetch";

const NAME_WIDTH: usize = 12;

#[derive(Args)]
pub struct ExplainArgs {
    /// A public URL, a path or the origin's own URL
    #[arg(value_hint = ValueHint::Url)]
    url: String,
    /// A header of the request to explain, as 'Name: value'; may be repeated
    #[arg(long = "header", short = 'H', value_name = "HEADER")]
    headers: Vec<String>,
    /// The request's method, if it is not GET
    #[arg(long, short = 'X')]
    method: Option<String>,
    /// The client's address, for `allow`, `deny` and `purge_from`; by default 127.0.0.1
    #[arg(long, value_name = "ADDRESS")]
    client: Option<IpAddr>,
    /// Also ask the origin, and judge its answer. Nothing is stored
    #[arg(long)]
    fetch: bool,
    /// Print the explanation as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: CacheLocation,
}

impl ExplainArgs {
    pub fn run(self) -> Exit {
        let need = if self.fetch {
            Need::Origins
        } else {
            Need::Contents
        };
        let question = ExplainRequest {
            url: self.url,
            headers: self.headers,
            fetch: self.fetch,
            method: self.method,
            client: self.client,
        };
        let explanation = self.target.run(need, async |client| {
            Ok(client.post("/explain", &question).await?)
        })?;
        if self.json {
            output::json(&explanation)?;
        } else {
            print(&explanation)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn styled_field(name: &str, text: &str) -> io::Result<()> {
    output::line(format_args!(
        "{}{text}",
        styled(STRONG, &format!("{name:<NAME_WIDTH$}"))
    ))
}

fn field(name: &str, text: &str) -> io::Result<()> {
    styled_field(name, &output::wrapped(output::PLAIN, NAME_WIDTH, text))
}

fn print(explanation: &Explanation) -> io::Result<()> {
    let Explanation { route, rule, .. } = explanation;
    let at = |line: Option<usize>| match (&explanation.config_file, line) {
        (Some(file), Some(line)) => format!(" ({file}:{line})"),
        _ => String::new(),
    };
    field("Key", &explanation.key)?;
    field(
        "Route",
        &format!("{}{}, to {}", route.name, at(route.line), route.origin),
    )?;
    match (&rule.pattern, rule.is_cautious) {
        (_, true) => field(
            "Rule",
            "the strictest of several: an origin could read this path as another",
        )?,
        (Some(pattern), _) => field("Rule", &format!("{pattern}{}", at(rule.line)))?,
        (None, _) => field("Rule", "none; the route's own settings apply")?,
    }
    if explanation.stored.is_empty() {
        field("Stored", "nothing")?;
    }
    for (index, copy) in explanation.stored.iter().enumerate() {
        print_copy(if index == 0 { "Stored" } else { "" }, copy)?;
    }
    if explanation.more_variants > 0 {
        field(
            "",
            &format!(
                "and {} more variants",
                output::count(explanation.more_variants)
            ),
        )?;
    }
    let style = if explanation.decision == Prediction::Hit {
        GOOD
    } else {
        DOUBTFUL
    };
    print_judgement(
        "Decision",
        &styled(style, explanation.decision.into()),
        &explanation.judgement,
    )?;
    explanation.origin.as_ref().map_or(Ok(()), print_probe)
}

fn print_copy(name: &str, copy: &StoredVariant) -> io::Result<()> {
    let object = &copy.object;
    let freshness = match object.ttl.unwrap_or_default() {
        _ if object.soft_purged => "marked stale by a soft purge".to_owned(),
        left @ 1.. => format!("fresh for {} more", span(left.into())),
        over => format!("stale for {}", span(over.unsigned_abs().into())),
    };
    let summary = format!(
        "{}, {}, {} old, {freshness}",
        object.status.unwrap_or_default(),
        bytes(object.size),
        span(object.age.unwrap_or_default().into())
    );
    match &object.variant {
        Some(variant) => {
            let mark = if copy.is_selected {
                styled(GOOD, " (selected)")
            } else {
                String::new()
            };
            styled_field(name, &format!("{}: {summary}{mark}", printable(variant)))?;
        }
        None => field(name, &summary)?,
    }
    if let Some(ranges) = &copy.ranges {
        let ranges: Vec<_> = ranges
            .iter()
            .map(|[first, last]| format!("{first}-{last}"))
            .collect();
        field(
            "",
            &format!(
                "  only {} is here: bytes {}",
                bytes(object.stored_bytes),
                ranges.join(", ")
            ),
        )?;
    }
    if !copy.tags.is_empty() {
        field("", &format!("  tags: {}", copy.tags.join(" ")))?;
    }
    Ok(())
}

fn print_judgement(name: &str, verdict: &str, judgement: &Judgement) -> io::Result<()> {
    let reason = judgement
        .reason
        .map(|reason| format!(" ({reason})"))
        .unwrap_or_default();
    styled_field(name, &format!("{verdict}{reason}"))?;
    field("", &judgement.because)?;
    judgement
        .header
        .iter()
        .try_for_each(|header| field("Decided by", header))?;
    judgement
        .remedy
        .iter()
        .try_for_each(|remedy| field("To change", remedy))
}

fn print_probe(probe: &OriginProbe) -> io::Result<()> {
    output::line("")?;
    field(
        "Origin",
        &probe
            .status
            .map_or("no answer".to_owned(), |status| format!("answers {status}")),
    )?;
    for header in &probe.headers {
        styled_field("", &styled(FAINT, header))?;
    }
    if let Some(times) = probe.times {
        let time = |millis: Option<u64>| millis.map_or("-".to_owned(), |it| format!("{it} ms"));
        let [connect, first_byte] = [times.connect_ms, times.first_byte_ms].map(time);
        let (total, note) = (times.total_ms, probe.unfinished.as_ref());
        let note = note.map(|why| format!(" ({why})")).unwrap_or_default();
        let text = format!("connect {connect}, first byte {first_byte}, total {total} ms{note}");
        field("Time", &text)?;
    }
    let verdict = if probe.storable {
        styled(GOOD, "would be stored")
    } else {
        styled(DOUBTFUL, "would not be stored")
    };
    print_judgement("Its answer", &verdict, &probe.judgement)
}
