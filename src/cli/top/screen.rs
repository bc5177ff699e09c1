//! Draws `top`. Everything has a place at 80x24; a larger terminal gives the tables more rows.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Text};
use ratatui::widgets::{Paragraph, Sparkline, Wrap};

use super::live::Live;
use crate::cli::output::printable;
use crate::cli::stats::{TextTable, sections};
use crate::metrics::units::{bytes, count, per_second, percent, span};
use crate::metrics::{Rates, Summary};

/// A figure with its sparkline.
struct Trend {
    name: &'static str,
    color: Color,
    value: fn(&Rates) -> Option<f64>,
    text: fn(Option<f64>) -> String,
    /// A ratio's bars are drawn against 100%, a rate's against its highest.
    is_ratio: bool,
}

const fn ratio(name: &'static str, color: Color, value: fn(&Rates) -> Option<f64>) -> Trend {
    Trend {
        name,
        color,
        value,
        text: percent,
        is_ratio: true,
    }
}

const fn bandwidth(name: &'static str, color: Color, value: fn(&Rates) -> Option<f64>) -> Trend {
    let text = |rate: Option<f64>| per_second(rate, bytes);
    Trend {
        name,
        color,
        value,
        text,
        is_ratio: false,
    }
}

const TRENDS: [Trend; 5] = [
    ratio("Hit ratio", Color::Green, |it| it.hit_ratio),
    ratio("Byte hits", Color::Cyan, |it| it.byte_hit_ratio),
    Trend {
        name: "Requests",
        color: Color::Magenta,
        value: |it| it.per_second(it.requests),
        text: |rate| per_second(rate, count),
        is_ratio: false,
    },
    bandwidth("Sent", Color::Blue, |it| it.per_second(it.sent_bytes)),
    bandwidth("Fetched", Color::Yellow, |it| {
        it.per_second(it.fetched_bytes)
    }),
];

const FIGURES_WIDTH: u16 = 38;

pub fn draw(frame: &mut Frame, live: &Live) {
    let summary = Summary::of(&live.snapshot);
    let (snapshot, is_tall) = (&live.snapshot, frame.area().height >= 32);
    let faults = fault_lines(live);
    let wrapped = |line: &Line| line.width().div_ceil(frame.area().width.max(1).into());
    let fault_rows = faults
        .iter()
        .map(wrapped)
        .sum::<usize>()
        .min(usize::from(frame.area().height / 4));
    let advice_rows = if is_tall { 4 } else { 2 };
    let heights = [
        1,
        fault_rows as u16,
        1,
        1 + TRENDS.len() as u16,
        3,
        advice_rows,
    ];
    let rows = heights.map(Constraint::Length).into_iter();
    let rows = Layout::vertical(rows.chain([Constraint::Fill(1)]));
    let [title, wrong, parts, trends, facts, advice, tables] = rows.areas(frame.area());

    let bar = Line::from(sections::title(&live.snapshot))
        .bold()
        .reversed();
    frame.render_widget(if live.is_gone { bar.red() } else { bar }, title);
    frame.render_widget(Line::from("b, r rank; q quits").right_aligned(), title);
    let paragraph = |lines| Paragraph::new(lines).wrap(Wrap { trim: true });
    frame.render_widget(paragraph(faults), wrong);
    let count = snapshot.current_faults().count();
    let brief = format!("Faults {count}; {}", sections::parts_in_brief(&summary));
    frame.render_widget(brief, parts);
    draw_trends(frame, trends, live, &summary.overall);
    frame.render_widget(fact_lines(live, &summary), facts);
    frame.render_widget(paragraph(advice_lines(&summary)), advice);
    let mut all = vec![
        (sections::misses(snapshot, live.ranking), 3),
        (sections::routes(&summary), 1),
        (sections::pools(snapshot), 1),
        (sections::fills(snapshot), 1),
    ];
    if is_tall {
        all.insert(0, (sections::parts(&summary), 2));
    }
    frame.render_widget(table_lines(&all, tables), tables);
}

fn draw_trends(frame: &mut Frame, area: Rect, live: &Live, overall: &Rates) {
    let columns = |name: &str, now: &str, recent: &str| format!("{name:<11}{now:>11}{recent:>14}");
    let mut rows = area.rows();
    let heading = columns("", "now", &format!("last {}", span(overall.seconds)));
    frame.render_widget(Line::from(heading).dim(), rows.next().unwrap_or_default());
    for (trend, row) in TRENDS.iter().zip(rows) {
        let [figures, spark] =
            Layout::horizontal([Constraint::Length(FIGURES_WIDTH), Constraint::Fill(1)]).areas(row);
        let now = (trend.text)(live.steps.back().and_then(trend.value));
        frame.render_widget(
            columns(trend.name, &now, &(trend.text)((trend.value)(overall))),
            figures,
        );

        let shown = live
            .steps
            .iter()
            .skip(live.steps.len().saturating_sub(spark.width.into()));
        let values: Vec<f64> = shown
            .map(|step| (trend.value)(step).unwrap_or(0.0))
            .collect();
        let highest = values.iter().copied().fold(
            if trend.is_ratio {
                1.0
            } else {
                f64::MIN_POSITIVE
            },
            f64::max,
        );
        // Seven of a cell's eight heights, so that each line stands clear of the one above.
        let bars = values
            .iter()
            .map(|value| (value / highest * 7.0).ceil() as u64);
        frame.render_widget(
            Sparkline::default().data(bars).max(8).fg(trend.color),
            spark,
        );
    }
}

fn fact_lines(live: &Live, summary: &Summary) -> Text<'static> {
    let sizes = summary.size_curve.iter().filter(|size| size.factor != 1.0);
    let sizes: Vec<_> = sizes
        .map(|it| format!("{} at {}", it.texts[0], bytes(it.capacity)))
        .collect();
    let facts = [
        ("First byte", sections::first_byte(&summary.overall)),
        ("Stored", sections::disk(&live.snapshot)),
        ("Would hit", sizes.join(", ")),
    ];
    facts
        .into_iter()
        .map(|(name, fact)| format!("{name:<12}{fact}"))
        .collect()
}

/// Nodes that do not answer, then what is wrong on the others.
fn fault_lines(live: &Live) -> Vec<Line<'static>> {
    let snapshot = &live.snapshot;
    let silent = (live.failures.iter()).map(|why| format!("Not answering: {}", printable(why)));
    let faults = snapshot
        .current_faults()
        .map(|it| sections::fault(it, snapshot));
    let mut lines = Vec::from_iter(
        silent
            .chain(faults)
            .map(|text| Line::from(text).red().bold()),
    );
    if lines.is_empty() {
        lines.push(Line::from(sections::NO_FAULT).green());
    }
    lines
}

fn advice_lines(summary: &Summary) -> Vec<Line<'static>> {
    let advice = summary.advice.iter();
    let texts = advice.map(|it| format!("{} {}", printable(&it.finding), it.remedy));
    let mut lines = Vec::from_iter(texts.map(|text| Line::from(text).yellow()));
    if lines.is_empty() {
        lines.push(Line::from(summary.no_advice));
    }
    lines
}

/// Deals out the rows in rounds, each table taking its number a round, so that a long table
/// crowds out no other.
fn table_lines(tables: &[(TextTable, usize)], area: Rect) -> Text<'static> {
    let gap = usize::from(area.height >= 20);
    let mut spare = usize::from(area.height).saturating_sub(tables.len() * (1 + gap));
    let mut shares = vec![0; tables.len()];
    for _ in 0..area.height {
        for ((table, per_round), share) in tables.iter().zip(&mut shares) {
            let taken = spare.min(*per_round).min(table.rows() - *share);
            *share += taken;
            spare -= taken;
        }
    }

    let mut text = Text::default();
    for ((table, _), share) in tables.iter().zip(shares) {
        let mut lines = table
            .lines(area.width.into(), share)
            .into_iter()
            .map(Line::from);
        text.extend(std::iter::repeat_n(Line::default(), gap));
        text.extend(lines.next().map(|heading| heading.bold().underlined()));
        text.extend(lines);
    }
    text
}

#[cfg(test)]
mod tests {
    use ratatui::Terminal;
    use ratatui::backend::TestBackend;

    use super::*;

    #[test]
    fn any_size_of_terminal_can_be_drawn() {
        for (width, height) in [(0, 0), (1, 1), (20, 5), (80, 24), (400, 120)] {
            let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
            terminal
                .draw(|frame| draw(frame, &Live::default()))
                .unwrap();
            assert!(height < 24 || terminal.backend().to_string().contains("POOL"));
        }
    }
}
