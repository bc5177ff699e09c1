//! One URL a line, with `#` comments.

use super::text::{NOT_UTF8, Text};
use super::{Emit, SourceItem, Stop, table};
use crate::inspect::address;

/// With more lines of prose than this, the file is not a URL list with titles.
const MOST_TITLES: u32 = 10;

pub fn read(text: Text, emit: Emit) -> Result<(), Stop> {
    let mut titles_left = MOST_TITLES;
    text.lines(|number, line| {
        if line.trim_ascii().starts_with(b"#") {
            return Ok(());
        }
        let Ok(line) = str::from_utf8(line) else {
            return emit(number, SourceItem::Bad(NOT_UTF8));
        };
        let line = unquoted(address::trim(line));
        if address::looks_like_address(line) {
            titles_left = 0;
        } else if line.is_empty() || line.starts_with('#') || table::heading_rank(line).is_some() {
            return Ok(());
        } else if titles_left > 0 && is_prose(line) {
            titles_left -= 1;
            let note = format!("{:?} is taken as a title", address::excerpt(line));
            return emit(number, SourceItem::Note(&note));
        }
        emit(number, SourceItem::Url(line))
    })
}

/// A spreadsheet quotes the cells of even a single column.
fn unquoted(line: &str) -> &str {
    let inside = |quote| line.strip_prefix(quote)?.strip_suffix(quote);
    inside('"')
        .or_else(|| inside('\''))
        .map_or(line, address::trim)
}

/// Tells prose from a URL that lacks its start, such as `img/a.png` or `a.png`.
fn is_prose(line: &str) -> bool {
    let first_word = line.split_whitespace().next().unwrap_or_default();
    !first_word.contains(['/', '.'])
}
