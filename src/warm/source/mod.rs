//! Turns the sources that `warm` is given into distinct URLs. All of it blocks.
//!
//! One file a format. Each passes on what it finds, line by line, as [`Item`]s.

#![allow(
    clippy::disallowed_methods,
    reason = "runs on the verb's own reading thread"
)]

mod format;
mod list;
mod log;
mod playlist;
mod popularity;
mod sitemap;
mod table;
#[cfg(test)]
mod tests;
mod text;

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::fs::File;
use std::hash::BuildHasher;
use std::io::{self, Read};
use std::path::Path;

use bytes::Bytes;
use foldhash::quality::RandomState;

use crate::proxy::address::{self, Address};
use format::Format;
use popularity::Popularity;
pub use text::DOCUMENT_LIMIT;
use text::Text;

/// An index of indexes of sitemaps is three deep.
const DEPTH_LIMIT: usize = 5;
/// Twice what one sitemap index may list.
const DOCUMENTS_LIMIT: usize = 100_000;

/// Where something was found.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub source: &'a str,
    pub line: Option<u64>,
}

impl Place<'_> {
    const UNKNOWN: Place<'static> = Place::whole("");

    const fn whole(source: &str) -> Place<'_> {
        Place { source, line: None }
    }
}

impl Display for Place<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.source)?;
        self.line
            .map_or(Ok(()), |line| write!(formatter, ":{line}"))
    }
}

/// Whoever wants the URLs.
pub trait Sink {
    /// False if no more are wanted.
    fn url(&mut self, url: &str, place: Place) -> bool;

    /// Something that should have given URLs did not.
    fn fault(&mut self, place: Place, message: &str);

    /// Something was passed over that was hardly meant as a URL.
    fn note(&mut self, place: Place, message: &str);

    /// The body of a sitemap or playlist.
    fn fetch(&mut self, url: &str) -> Result<Bytes, String>;
}

enum Item<'a> {
    Url(&'a str),
    /// A further sitemap or playlist.
    Document(&'a str),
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
    /// The documents never end: the whole source is given up.
    Endless(String),
}

impl Stop {
    fn unreadable(cause: impl Display) -> Stop {
        let cause = cause.to_string();
        Stop::Unreadable { line: None, cause }
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Stop {
        Stop::unreadable(error)
    }
}

/// Takes an item and its line number, which is 0 for the file as a whole.
type Emit<'a> = &'a mut dyn FnMut(u64, Item) -> Result<(), Stop>;

/// Reads the sources in order, up to `top` URLs. The logs among them are counted together, so their
/// URLs come last, the most requested first.
pub fn read(sources: &[String], top: Option<u64>, sink: &mut dyn Sink) {
    let mut reader = Reader {
        sink,
        wanted: top.unwrap_or(u64::MAX),
        seen: HashSet::default(),
        hashers: Default::default(),
        popularity: Popularity::default(),
        documents: HashSet::new(),
        ancestors: Vec::new(),
        spelled: String::new(),
    };
    for source in sources {
        match reader.source(source) {
            Err(Stop::Enough) => return,
            Err(Stop::Endless(cause) | Stop::Unreadable { cause, .. }) => {
                reader.sink.fault(Place::whole(source), &cause);
            }
            Ok(()) => {}
        }
    }
    reader.most_requested();
}

struct Reader<'a> {
    sink: &'a mut dyn Sink,
    wanted: u64,
    /// Two independent hashes of each URL passed on, which take less room than the URL.
    seen: HashSet<[u64; 2], foldhash::fast::RandomState>,
    hashers: [RandomState; 2],
    popularity: Popularity,
    documents: HashSet<String>,
    ancestors: Vec<String>,
    spelled: String,
}

impl Reader<'_> {
    fn source(&mut self, source: &str) -> Result<(), Stop> {
        if source == "-" {
            return self.file("standard input", io::stdin().lock());
        }
        let path = Path::new(source);
        let is_file = path.exists() && !path.is_dir();
        if is_file || !address::looks_like_address(source) {
            return self.file(source, File::open(path)?);
        }
        let url = match Address::parse(source) {
            Ok(address) => address.spelled(),
            // Not under its own name, which may hold a password.
            Err(bad) => {
                return self.take(
                    Item::Bad(&bad.to_string()),
                    Place::whole("the command line"),
                );
            }
        };
        if format::may_be_document(&url) {
            let body = self.sink.fetch(&url).map_err(Stop::unreadable)?;
            let text = Text::open(&body[..])?;
            if let Some(format) = Format::of_named_url(&url, text.head()) {
                return self.document(&url, format, text);
            }
        }
        let source = match address::has_scheme(source) {
            true => "",
            false => "no such file, so taken as a URL",
        };
        self.pass_on(&url, Place::whole(source))
    }

    fn file(&mut self, name: &str, bytes: impl Read) -> Result<(), Stop> {
        let text = Text::open(bytes)?;
        let format = Format::detect(text.head())?;
        self.parse(name, None, format, text)
    }

    fn parse(
        &mut self,
        source: &str,
        base: Option<&str>,
        format: Format,
        text: Text,
    ) -> Result<(), Stop> {
        let emit: Emit = &mut |line, item| {
            let line = Some(line).filter(|&line| line > 0);
            self.take(item, Place { source, line })
        };
        let outcome = match format {
            Format::List => list::read(text, emit),
            Format::Table(layout) => table::read(text, &layout, emit),
            Format::Log => log::read(text, emit),
            Format::Sitemap => sitemap::read(&text.whole()?, emit),
            Format::Playlist => playlist::read(&text.whole()?, base, emit),
        };
        if let Err(Stop::Unreadable { line, cause }) = &outcome {
            let line = *line;
            self.sink.fault(Place { source, line }, cause);
            return Ok(());
        }
        outcome
    }

    fn take(&mut self, item: Item, place: Place) -> Result<(), Stop> {
        let text = match item {
            Item::Url(text) | Item::Document(text) | Item::Request(text) => text,
            Item::Note(message) => {
                self.sink.note(place, message);
                return Ok(());
            }
            Item::Bad(cause) => {
                self.sink.fault(place, cause);
                return Ok(());
            }
        };
        let address = match Address::parse(text) {
            Ok(address) => address,
            Err(bad) => return self.take(Item::Bad(&bad.to_string()), place),
        };
        let mut url = std::mem::take(&mut self.spelled);
        url.clear();
        address.append_to(&mut url);
        let outcome = match item {
            Item::Request(_) => self.popularity.count(&url),
            Item::Document(_) => self.follow(&url, place),
            _ => self.pass_on(&url, place),
        };
        self.spelled = url;
        outcome
    }

    /// Reads a document that another one names.
    fn follow(&mut self, url: &str, place: Place) -> Result<(), Stop> {
        if self.ancestors.iter().any(|ancestor| ancestor == url) {
            let message = format!("{url} leads back to itself, so this loop is not followed");
            return self.take(Item::Bad(&message), place);
        }
        if self.documents.contains(url) {
            return Ok(());
        }
        if self.ancestors.len() == DEPTH_LIMIT {
            return Err(Stop::Endless(format!(
                "its documents nest over {DEPTH_LIMIT} deep, at {url}"
            )));
        }
        if self.documents.len() >= DOCUMENTS_LIMIT {
            return Err(Stop::Endless(format!(
                "it names over {DOCUMENTS_LIMIT} documents"
            )));
        }
        let body = self.sink.fetch(url).map_err(Stop::unreadable);
        let outcome = body.and_then(|body| {
            let text = Text::open(&body[..])?;
            self.document(url, Format::detect(text.head())?, text)
        });
        match outcome {
            Err(Stop::Unreadable { cause, .. }) => {
                self.documents.insert(url.to_owned());
                self.take(Item::Bad(&format!("{url}: {cause}")), place)
            }
            other => other,
        }
    }

    fn document(&mut self, url: &str, format: Format, text: Text) -> Result<(), Stop> {
        self.documents.insert(url.to_owned());
        // Players ask for playlists. Only crawlers ask for sitemaps.
        if matches!(format, Format::Playlist) {
            self.pass_on(url, Place::UNKNOWN)?;
        }
        self.ancestors.push(url.to_owned());
        let outcome = self.parse(url, Some(url), format, text);
        self.ancestors.pop();
        outcome
    }

    fn fingerprint(&self, url: &str) -> [u64; 2] {
        self.hashers.each_ref().map(|hasher| hasher.hash_one(url))
    }

    fn pass_on(&mut self, url: &str, place: Place) -> Result<(), Stop> {
        if self.seen.insert(self.fingerprint(url)) && !self.deliver(url, place) {
            return Err(Stop::Enough);
        }
        Ok(())
    }

    /// False if that was the last one wanted.
    fn deliver(&mut self, url: &str, place: Place) -> bool {
        self.wanted = self.wanted.saturating_sub(1);
        self.sink.url(url, place) && self.wanted > 0
    }

    fn most_requested(mut self) {
        let ranking = std::mem::take(&mut self.popularity).rank();
        for url in ranking.urls() {
            let is_new = !self.seen.contains(&self.fingerprint(url));
            if is_new && !self.deliver(url, Place::UNKNOWN) {
                return;
            }
        }
    }
}
