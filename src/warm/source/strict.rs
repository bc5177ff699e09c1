//! A list that must be sound from end to end, as for a purge.

use std::io::Read;

use super::format::Format;
use super::text::Text;
use super::{Emit, SourceItem, SourceLine, Stop, list, table};
use crate::inspect::address::Address;

/// The URLs of a list or CSV export, as they are written. An error names the first bad line.
pub fn read_list(source: &str, bytes: impl Read, limit: usize) -> Result<Vec<String>, String> {
    let mut urls = Vec::new();
    let outcome = read(bytes, limit, &mut |line, item| {
        let url = match item {
            SourceItem::Url(url) => Address::parse(url)
                .map(|_| url)
                .map_err(|bad| bad.to_string()),
            SourceItem::Bad(cause) => Err(cause.to_owned()),
            _ => Err("this is not a URL: start it with /, http:// or https://".to_owned()),
        };
        urls.push(url.map_err(|cause| Stop::at(line, cause))?.to_owned());
        Ok(())
    });
    match outcome {
        Err(Stop::Unreadable { line, cause }) => {
            Err(format!("{}: {cause}", SourceLine { source, line }))
        }
        _ => Ok(urls),
    }
}

fn read(bytes: impl Read, limit: usize, emit: Emit) -> Result<(), Stop> {
    let text = Text::open(bytes)?.at_most(limit)?;
    match Format::detect(text.head())? {
        Format::List => list::read(text, emit),
        Format::Table(layout) => table::read(text, &layout, emit),
        _ => Err(Stop::unreadable("this is no list of URLs")),
    }
}
