//! How the verbs write for people and for programs.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use clap::builder::styling::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

pub use crate::metrics::units::{bytes, percent, span};

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

pub use crate::terminal::{count, counted, printable};

/// [`printable`], in `style` if standard output is a terminal that wants colour.
pub fn styled(style: Style, text: &str) -> String {
    static COLOURED: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        io::stdout().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
    });
    let style = if *COLOURED { style } else { PLAIN };
    format!("{style}{}{style:#}", printable(text))
}

/// Prose that starts at column `indent`, broken between words to fit a terminal.
pub fn wrapped(style: Style, indent: usize, text: &str) -> String {
    let columns = ratatui::crossterm::terminal::size()
        .ok()
        .filter(|_| io::stdout().is_terminal());
    let width = columns.map_or(usize::MAX, |(columns, _)| {
        usize::from(columns).saturating_sub(indent).max(30)
    });
    let lines: Vec<_> = break_lines(text, width)
        .iter()
        .map(|line| styled(style, line))
        .collect();
    lines.join(&format!("\n{:indent$}", ""))
}

fn break_lines(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < width => line.extend([" ", word]),
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

/// Unlike `println!`, this makes a closed pipe an error and not a panic.
pub fn line(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout().lock(), "{text}")
}

pub fn json(value: &impl Serialize) -> io::Result<()> {
    line(serde_json::to_string_pretty(value)?)
}

/// A line on standard error. If that is closed, there is nobody to tell.
pub fn remark(text: impl Display) {
    let _ = writeln!(
        io::stderr().lock(),
        "larder: {}",
        printable(&text.to_string())
    );
}

/// Drawn on standard error if that is a terminal, and cleared when it is dropped.
pub fn progress_bar() -> ProgressBar {
    let template =
        "{spinner} {wide_bar:.cyan/dim} {human_pos}/{human_len}{prefix}  {msg}  {eta:>3} left";
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = ProgressBar::no_length().with_style(style.progress_chars("━╸─"));
    bar.with_finish(ProgressFinish::AndClear)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_drive_the_terminal() {
        assert_eq!(printable("/café"), "/café");
        assert_eq!(
            printable("a\x1b[2J\u{9b}\r\n\u{202e}b"),
            r"a\u{1b}[2J\u{9b}\r\n\u{202e}b"
        );
    }

    #[test]
    fn lines_break_between_words_only() {
        assert_eq!(
            break_lines("to be or /not/to/be/at/all", 5),
            ["to be", "or", "/not/to/be/at/all"]
        );
    }

    #[test]
    fn counts_are_exact() {
        assert_eq!(
            [0, 999, 1000, 12_003_045].map(count),
            ["0", "999", "1,000", "12,003,045"]
        );
    }
}
