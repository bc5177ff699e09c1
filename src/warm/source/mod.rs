//! Turns the sources that `warm` is given into distinct URLs and packages. All of it blocks.
//!
//! One file a format. Each passes on what it finds, line by line, as [`SourceItem`]s, and `reader`
//! follows, counts or delivers those. A `lockfile` is read whole, by `locked`.

#![allow(
    clippy::disallowed_methods,
    reason = "runs on the verb's own reading thread"
)]

mod choice;
mod dash;
mod format;
mod hls;
mod list;
mod locked;
pub mod lockfile;
mod log;
mod named;
mod popularity;
mod reader;
mod reference;
mod sitemap;
mod strict;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod url_set;
mod xml;

use std::fmt::{self, Display};
use std::io;

pub use super::document::Document;
use super::package::Package;
pub use choice::Mirrors;
pub use named::parse as parse_name;
pub use reader::read;
pub use strict::read_list;
pub use text::DOCUMENT_LIMIT;

/// Where something was found.
#[derive(Clone, Copy)]
pub struct SourceLine<'a> {
    pub source: &'a str,
    pub line: Option<u64>,
}

impl SourceLine<'_> {
    const UNKNOWN: SourceLine<'static> = SourceLine::whole("");

    const fn whole(source: &str) -> SourceLine<'_> {
        SourceLine { source, line: None }
    }
}

impl Display for SourceLine<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.source)?;
        self.line
            .map_or(Ok(()), |line| write!(formatter, ":{line}"))
    }
}

/// Whoever wants the URLs.
pub trait UrlSink {
    /// False if no more are wanted.
    fn url(&mut self, url: &str, place: SourceLine) -> bool;

    /// The same for a package, with the name of its mirror.
    fn package(&mut self, mirror: &str, package: &Package, place: SourceLine) -> bool;

    /// An entry of a lockfile that no mirror serves.
    fn left_out(&mut self, place: SourceLine, name: &str, why: &str);

    /// Something that should have given URLs did not. No `message` holds a URL's secrets.
    fn fault(&mut self, place: SourceLine, message: &str);

    /// Something was skipped that was probably not meant as a URL.
    fn note(&mut self, place: SourceLine, message: &str);

    /// A sitemap, playlist or manifest.
    fn fetch(&mut self, url: &str) -> Result<Document, String>;
}

enum SourceItem<'a> {
    Url(&'a str),
    /// A further sitemap or playlist, and the variables that it may import.
    Document(&'a str, &'a hls::Variables),
    /// One successful request in a log.
    Request(&'a str),
    Note(&'a str),
    Bad(&'a str),
}

/// Why reading ends early.
enum Stop {
    /// No more URLs are wanted.
    Enough,
    /// The rest of this file cannot be read.
    Unreadable { line: Option<u64>, cause: String },
    /// There are too many documents, or too many fetches fail: the whole source is given up.
    Endless(String),
}

impl Stop {
    fn unreadable(cause: impl Display) -> Stop {
        let cause = cause.to_string();
        Stop::Unreadable { line: None, cause }
    }

    fn at(line: u64, cause: impl Display) -> Stop {
        let (line, cause) = (Some(line), cause.to_string());
        Stop::Unreadable { line, cause }
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Stop {
        Stop::unreadable(error)
    }
}

/// Takes an item and its line number, which is 0 for the file as a whole.
type Emit<'a> = &'a mut dyn FnMut(u64, SourceItem) -> Result<(), Stop>;
