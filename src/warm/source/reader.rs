//! Takes the sources in turn, follows their documents, and delivers each URL once.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Cursor};
use std::path::Path;

use super::format::{self, Format};
use super::hls::{self, Variables};
use super::lockfile::Lockfile;
use super::popularity::Popularity;
use super::text::{DOCUMENT_LIMIT, Text};
use super::url_set::UrlSet;
use super::{
    Document, Emit, Mirrors, SourceItem, SourceLine, Stop, UrlSink, dash, list, locked, log, named,
    sitemap, table,
};
use crate::inspect::address::{self, Address};
use crate::metrics::redact_query;
use crate::warm::package::Package;

/// An index of indexes of sitemaps is three deep.
const DEPTH_LIMIT: usize = 5;
/// Twice what one sitemap index may list.
const DOCUMENTS_LIMIT: usize = 100_000;
/// Each failure may take minutes, so after this many in a row the other documents are not tried.
const MOST_FAILURES_IN_A_ROW: u32 = 50;

/// Reads the sources in order, up to `top` URLs. The logs among them are counted together, so their
/// URLs come last, the most requested first.
pub fn read(sources: &[String], top: Option<u64>, mirrors: &Mirrors, sink: &mut dyn UrlSink) {
    let mut reader = Reader {
        sink,
        mirrors,
        packages: HashSet::new(),
        wanted: top.unwrap_or(u64::MAX),
        seen: UrlSet::default(),
        popularity: Popularity::default(),
        documents: UrlSet::default(),
        failed_fetches: 0,
        ancestors: Vec::new(),
        spelled: String::new(),
    };
    for source in sources {
        match reader.source(source) {
            Err(Stop::Enough) => return,
            Err(Stop::Endless(cause) | Stop::Unreadable { cause, .. }) => {
                reader.sink.fault(SourceLine::whole(source), &cause);
            }
            Ok(()) => {}
        }
    }
    reader.most_requested();
}

struct Reader<'a> {
    sink: &'a mut dyn UrlSink,
    mirrors: &'a Mirrors,
    packages: HashSet<(&'a str, Package)>,
    wanted: u64,
    seen: UrlSet,
    popularity: Popularity,
    /// Each with the variables that it could import, since others may give it other URLs.
    documents: UrlSet,
    /// How many fetches have failed in a row.
    failed_fetches: u32,
    ancestors: Vec<String>,
    /// Reused, since a log has a URL on each of its millions of lines.
    spelled: String,
}

impl<'a> Reader<'a> {
    fn source(&mut self, source: &str) -> Result<(), Stop> {
        if source == "-" {
            return self.file("standard input", Text::open_pipe(io::stdin().lock())?);
        }
        let mut refuse = |cause: &str| {
            (self.sink).fault(SourceLine::whole("the command line"), cause);
            Ok(())
        };
        match named::parse(source, self.mirrors) {
            Some(Ok((mirror, package))) => {
                return self.package(&mirror.name, package, SourceLine::whole(source));
            }
            Some(Err(cause)) => return refuse(&cause),
            None => {}
        }
        let path = Path::new(source);
        let is_file = path.exists() && !path.is_dir();
        if is_file || !address::looks_like_address(source) {
            return self.file(source, open(path)?);
        }
        let url = match Address::parse(source) {
            Ok(address) => address.spelled(),
            // The error does not quote the source, which may hold a password.
            Err(bad) => return refuse(&bad.to_string()),
        };
        if format::may_be_document(&url) {
            let Document { url: found, body } = self.sink.fetch(&url).map_err(Stop::unreadable)?;
            let (text, shown) = (Text::open(Cursor::new(body))?, redact_query(&found));
            let place = SourceLine::whole(source);
            if let Some(format) = Format::of_named_url(&found, text.head()) {
                if found != url {
                    self.sink.note(place, &format!("read from {shown}"));
                }
                return self.document(&found, Variables::NONE, format, text);
            }
            let what = "is no sitemap, playlist or manifest";
            // As to a login page. A URL that has only gained its site has not been redirected.
            if target_of(&found) != target_of(&url) {
                return Err(Stop::unreadable(format!(
                    "it redirects to {shown}, which {what}"
                )));
            }
            self.sink
                .note(place, &format!("this {what}, so only it is warmed"));
        }
        let source = match address::has_scheme(source) {
            true => "",
            false => "no such file, so taken as a URL",
        };
        self.pass_on(&url, SourceLine::whole(source))
    }

    fn file(&mut self, name: &str, text: Text) -> Result<(), Stop> {
        if let Some(format) = Lockfile::detect(name, text.head())? {
            let served = locked::read(name, format, text, self.mirrors, self.sink)?;
            return (served.into_iter()).try_for_each(|(place, mirror, package)| {
                self.package(mirror, package, place.as_line())
            });
        }
        let format = Format::detect(text.head())?;
        self.parse(name, None, Variables::NONE, format, text)
    }

    fn package(
        &mut self,
        mirror: &'a str,
        package: Package,
        place: SourceLine,
    ) -> Result<(), Stop> {
        if !self.packages.insert((mirror, package.clone())) {
            return Ok(());
        }
        self.wanted = self.wanted.saturating_sub(1);
        let goes_on = self.sink.package(mirror, &package, place) && self.wanted > 0;
        goes_on.then_some(()).ok_or(Stop::Enough)
    }

    fn parse(
        &mut self,
        source: &str,
        base: Option<&str>,
        importable: &Variables,
        format: Format,
        text: Text,
    ) -> Result<(), Stop> {
        let emit: Emit = &mut |line, item| {
            let line = Some(line).filter(|&line| line > 0);
            self.take(item, SourceLine { source, line })
        };
        let outcome = match format {
            Format::List => list::read(text, emit),
            Format::Table(layout) => table::read(text, &layout, emit),
            Format::Log => log::read(text, emit),
            Format::Sitemap => text.whole().and_then(|text| sitemap::read(&text, emit)),
            Format::Hls => (text.whole()).and_then(|text| hls::read(&text, base, importable, emit)),
            Format::Dash => text.whole().and_then(|text| dash::read(&text, base, emit)),
        };
        if let Err(Stop::Unreadable { line, cause }) = &outcome {
            let line = *line;
            self.sink.fault(SourceLine { source, line }, cause);
            return Ok(());
        }
        outcome
    }

    fn take(&mut self, item: SourceItem, place: SourceLine) -> Result<(), Stop> {
        let text = match item {
            SourceItem::Url(text) | SourceItem::Document(text, _) | SourceItem::Request(text) => {
                text
            }
            SourceItem::Note(message) => {
                self.sink.note(place, message);
                return Ok(());
            }
            SourceItem::Bad(cause) => {
                self.sink.fault(place, cause);
                return Ok(());
            }
        };
        let address = match Address::parse(text) {
            Ok(address) => address,
            Err(bad) => return self.take(SourceItem::Bad(&bad.to_string()), place),
        };
        let mut url = std::mem::take(&mut self.spelled);
        url.clear();
        address.append_to(&mut url);
        let outcome = match item {
            SourceItem::Request(_) => self.popularity.count(&url),
            SourceItem::Document(_, importable) => self.follow(&url, importable, place),
            _ => self.pass_on(&url, place),
        };
        self.spelled = url;
        outcome
    }

    /// Reads a document that another one names.
    fn follow(&mut self, url: &str, importable: &Variables, place: SourceLine) -> Result<(), Stop> {
        let shown = redact_query(url);
        if self.ancestors.iter().any(|ancestor| ancestor == url) {
            let message = format!("{shown} leads back to itself, so this loop is not followed");
            return self.take(SourceItem::Bad(&message), place);
        }
        if self.documents.contains((url, importable)) {
            return Ok(());
        }
        if self.ancestors.len() == DEPTH_LIMIT {
            return Err(Stop::Endless(format!(
                "its documents nest over {DEPTH_LIMIT} deep, at {shown}"
            )));
        }
        if self.documents.len() >= DOCUMENTS_LIMIT {
            return Err(Stop::Endless(format!(
                "it names over {DOCUMENTS_LIMIT} documents"
            )));
        }
        if self.failed_fetches == MOST_FAILURES_IN_A_ROW {
            self.failed_fetches = 0;
            return Err(Stop::Endless(format!(
                "{MOST_FAILURES_IN_A_ROW} of its documents in a row could not be fetched, so the rest are not tried"
            )));
        }
        self.documents.insert((url, importable));
        let fetched = self.sink.fetch(url).map_err(Stop::unreadable);
        self.failed_fetches = match fetched {
            Ok(_) => 0,
            Err(_) => self.failed_fetches + 1,
        };
        let outcome = fetched.and_then(|Document { url: found, body }| {
            if found != url && self.documents.contains((&found[..], importable)) {
                return Ok(());
            }
            let text = Text::open(Cursor::new(body))?;
            self.document(&found, importable, Format::detect(text.head())?, text)
        });
        match outcome {
            Err(Stop::Unreadable { cause, .. }) => {
                self.take(SourceItem::Bad(&format!("{shown}: {cause}")), place)
            }
            other => other,
        }
    }

    fn document(
        &mut self,
        url: &str,
        importable: &Variables,
        format: Format,
        text: Text,
    ) -> Result<(), Stop> {
        self.documents.insert((url, importable));
        let text = match format {
            Format::Sitemap => text,
            Format::Hls | Format::Dash => {
                // Players ask for these. Only crawlers ask for sitemaps.
                self.pass_on(url, SourceLine::UNKNOWN)?;
                text
            }
            // Read by the line, a small gzipped answer could go on for hours.
            _ => text.at_most(DOCUMENT_LIMIT)?,
        };
        self.ancestors.push(url.to_owned());
        let outcome = self.parse(url, Some(url), importable, format, text);
        self.ancestors.pop();
        outcome
    }

    fn pass_on(&mut self, url: &str, place: SourceLine) -> Result<(), Stop> {
        if self.seen.insert(url) && !self.deliver(url, place) {
            return Err(Stop::Enough);
        }
        Ok(())
    }

    /// False if that was the last one wanted.
    fn deliver(&mut self, url: &str, place: SourceLine) -> bool {
        self.wanted = self.wanted.saturating_sub(1);
        self.sink.url(url, place) && self.wanted > 0
    }

    fn most_requested(mut self) {
        let ranking = std::mem::take(&mut self.popularity).rank();
        for url in ranking.urls() {
            if !self.seen.contains(url) && !self.deliver(url, SourceLine::UNKNOWN) {
                return;
            }
        }
    }
}

fn target_of(url: &str) -> Option<Cow<'_, str>> {
    Some(Address::parse(url).ok()?.target)
}

fn open(path: &Path) -> Result<Text<'static>, Stop> {
    let file = File::open(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Stop::unreadable(format!(
            "{error}; if it is a URL, start it with / or https://"
        )),
        _ => error.into(),
    })?;
    Ok(if file.metadata()?.is_file() {
        Text::open(file)?
    } else {
        Text::open_pipe(file)?
    })
}
