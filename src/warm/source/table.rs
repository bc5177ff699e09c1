//! A CSV export with a column of URLs.

use std::io::Read;

use csv_core::{ReadRecordResult, ReaderBuilder};

use super::text::{LINE_LIMIT, NOT_UTF8, Text};
use super::{Emit, SourceItem, Stop};
use crate::inspect::address::{self, looks_like_address};

const SEPARATORS: [u8; 4] = *b"\t;,|";
const COLUMN_LIMIT: usize = 16_384;
/// Names of a URL column, the surest first. Their plurals count too.
const HEADINGS: [&str; 8] = [
    "url", "address", "loc", "uri", "path", "page", "link", "top page",
];

pub fn heading_rank(cell: &str) -> Option<usize> {
    let singular = cell.strip_suffix(['s', 'S']).unwrap_or(cell);
    let matches =
        |name: &&str| name.eq_ignore_ascii_case(cell) || name.eq_ignore_ascii_case(singular);
    HEADINGS.iter().position(matches)
}

struct Row<'a> {
    bytes: &'a [u8],
    ends: &'a [usize],
}

impl Row<'_> {
    /// None if it is not UTF-8. A cell past the row's end is empty.
    fn cell(&self, column: usize) -> Option<&str> {
        let Some(&end) = self.ends.get(column) else {
            return Some("");
        };
        let start = column.checked_sub(1).map_or(0, |before| self.ends[before]);
        let cell = str::from_utf8(&self.bytes[start..end]).ok()?;
        // The parser leaves quotes that follow a space.
        Some(address::trim(address::trim(cell).trim_matches('"')))
    }

    fn is_blank_or_comment(&self) -> bool {
        // A lone `#` heads a column of row numbers.
        let is_comment = self.bytes.starts_with(b"#") && self.ends[0] > 1;
        is_comment || self.bytes.trim_ascii().is_empty()
    }
}

/// Feeds the parser line by line, because its own line count is off after a CRLF or a blank row.
fn rows(
    text: Text,
    separator: u8,
    mut visit: impl FnMut(u64, Row) -> Result<(), Stop>,
) -> Result<(), Stop> {
    let mut parser = ReaderBuilder::new().delimiter(separator).build();
    let (mut bytes, mut ends) = (vec![0; LINE_LIMIT], vec![0; COLUMN_LIMIT]);
    let (mut length, mut cells, mut row_start) = (0, 0, None);
    let endless = |line| Stop::Unreadable {
        line,
        cause: "the row does not end; is a quote left open?".into(),
    };
    text.lines(|number, line| {
        let start = *row_start.get_or_insert(number);
        for input in [line, b"\n"] {
            let (result, _, wrote, ended) =
                parser.read_record(input, &mut bytes[length..], &mut ends[cells..]);
            (length, cells) = (length + wrote, cells + ended);
            match result {
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::Record => {
                    let (bytes, ends) = (&bytes[..length], &ends[..cells]);
                    (length, cells, row_start) = (0, 0, None);
                    visit(start, Row { bytes, ends })?;
                }
                _ => return Err(endless(row_start)),
            }
        }
        Ok(())
    })?;
    row_start.map_or(Ok(()), |_| Err(endless(row_start)))
}

pub struct Layout {
    separator: u8,
    column: usize,
    /// The rows above this one are titles.
    first_line: u64,
}

/// A row of the file's start, by which the layout is told.
struct SampleRow {
    line: u64,
    cells: Vec<String>,
}

fn samples(head: &[u8], separator: u8) -> Vec<SampleRow> {
    let mut samples = Vec::new();
    let sample = |line, row: Row| {
        if !row.is_blank_or_comment() {
            let cells = (0..row.ends.len()).map(|column| row.cell(column).unwrap_or("?"));
            let cells = cells.map(str::to_owned).collect();
            samples.push(SampleRow { line, cells });
        }
        if samples.len() < 200 {
            Ok(())
        } else {
            Err(Stop::Enough)
        }
    };
    // The head may end anywhere. The quote closes a cell that it cuts, and otherwise starts a faulty
    // row; the rows before a fault are sample enough.
    let _ = Text::open(head.chain(&b"\n\""[..])).map(|text| rows(text, separator, sample));
    samples
}

impl Layout {
    /// None for a plain list, whose URLs may well hold commas.
    pub fn detect(head: &[u8]) -> Result<Option<Layout>, Stop> {
        let with = |&separator| Layout::with(head, separator);
        SEPARATORS.iter().find_map(with).transpose()
    }

    fn with(head: &[u8], separator: u8) -> Option<Result<Layout, Stop>> {
        let samples = samples(head, separator);
        let has_url = |row: &SampleRow| row.cells.iter().any(|cell| looks_like_address(cell));
        let data: Vec<_> = samples
            .iter()
            .filter(|row| has_url(row))
            .map(|row| &row.cells[..])
            .collect();
        let most = |test: &dyn Fn(&[String]) -> bool| {
            data.iter().filter(|row| test(row)).count() * 2 > data.len()
        };

        let above = &samples[..samples.iter().position(has_url)?];
        let names_urls = |row: &&SampleRow| {
            row.cells.len() > 1 && row.cells.iter().any(|cell| heading_rank(cell).is_some())
        };
        let fits_data = |row: &&SampleRow| most(&|cells| cells.len() == row.cells.len());
        let headings = above
            .iter()
            .rfind(names_urls)
            .or(above.last().filter(fits_data));
        // With no headings, `/a,b` is one URL unless something else shows it to be two cells.
        let shows_cells = separator == b'\t'
            || head.starts_with(b"\"")
            || most(&|row| !looks_like_address(&row[0]) || row[1..].iter().all(String::is_empty));
        if !most(&|row| row.len() > 1) || !(headings.is_some() || shows_cells) {
            return None;
        }
        let first_line = headings.map_or(0, |row| row.line + 1);
        let column = url_column(&data, headings.map_or(&[], |row| &row.cells));
        Some(column.map(|column| Layout {
            separator,
            column,
            first_line,
        }))
    }
}

fn url_column(data: &[&[String]], headings: &[String]) -> Result<usize, Stop> {
    let width = data.iter().map(|row| row.len()).max().unwrap_or(0);
    let urls_in = |column: usize| {
        let cells = data.iter().filter_map(|row| row.get(column));
        cells.filter(|cell| looks_like_address(cell)).count()
    };
    let fullest = (0..width).map(urls_in).max().unwrap_or(0);
    let columns: Vec<_> = (0..width)
        .filter(|&column| urls_in(column) * 2 > fullest)
        .collect();
    let ranked = |&column: &usize| Some((heading_rank(headings.get(column)?)?, column));
    match (columns.iter().filter_map(ranked).min(), &columns[..]) {
        (Some((_, column)), _) | (None, &[column]) => Ok(column),
        _ => {
            let numbers: Vec<_> = columns
                .iter()
                .map(|column| (column + 1).to_string())
                .collect();
            Err(Stop::unreadable(format!(
                "columns {} all hold URLs; give the one to warm the heading \"url\"",
                numbers.join(", ")
            )))
        }
    }
}

pub fn read(text: Text, layout: &Layout, emit: Emit) -> Result<(), Stop> {
    rows(text, layout.separator, |line, row| {
        if line < layout.first_line || row.is_blank_or_comment() {
            return Ok(());
        }
        match row.cell(layout.column) {
            None => emit(line, SourceItem::Bad(NOT_UTF8)),
            Some("") => emit(
                line,
                SourceItem::Bad(&format!("column {} is empty", layout.column + 1)),
            ),
            // Joined exports repeat their headings.
            Some(cell) if heading_rank(cell).is_some() => Ok(()),
            Some(cell) => emit(line, SourceItem::Url(cell)),
        }
    })
}
