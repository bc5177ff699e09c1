//! The W3C extended format, as CloudFront and IIS write it: `#Fields` names the columns of the rows below.

use std::borrow::Cow;

use memchr::{memchr, memmem};

use super::{LoggedRequest, status};

/// CloudFront escapes these once more than the client did. It also escapes what no request may
/// hold, which stays escaped.
const ESCAPED_BY_CLOUDFRONT: &[u8] = b"%{}|\\^~[]'";

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Software {
    CloudFront,
    Iis,
    #[default]
    Other,
}

impl Software {
    /// Undoes what it does to a path or query as it logs it.
    fn restore(self, mut logged: &[u8], is_path: bool, target: &mut Vec<u8>) {
        while let [byte, rest @ ..] = logged {
            logged = rest;
            match (self, byte) {
                (Software::CloudFront, b'%') if let Some(mark) = escaped_mark(rest) => {
                    target.push(mark);
                    logged = &rest[2..];
                }
                // IIS logs a path decoded, with `+` for a space. By default it refuses a real `+`.
                (Software::Iis, b'+') if is_path => target.extend_from_slice(b"%20"),
                (Software::Iis, b'%' | b'#' | b'?') if is_path => target
                    .extend_from_slice(percent_encoding::percent_encode_byte(*byte).as_bytes()),
                _ => target.push(*byte),
            }
        }
    }
}

fn escaped_mark(digits: &[u8]) -> Option<u8> {
    let mut mark = [0];
    hex::decode_to_slice(digits.get(..2)?, &mut mark).ok()?;
    Some(mark[0]).filter(|mark| ESCAPED_BY_CLOUDFRONT.contains(mark))
}

/// A request whose path and query are as they were logged.
pub struct Row<'a, 'b> {
    pub is_get: bool,
    pub status: u16,
    pub is_https: bool,
    pub host: Option<Cow<'a, str>>,
    pub stem: &'b [u8],
    pub query: Option<&'b [u8]>,
}

impl<'a> Row<'a, '_> {
    pub fn request(self, software: Software) -> LoggedRequest<'a> {
        let mut target = Vec::new();
        software.restore(self.stem, true, &mut target);
        if let Some(query) = self.query.filter(|query| !matches!(*query, b"" | b"-")) {
            target.push(b'?');
            software.restore(query, false, &mut target);
        }
        LoggedRequest {
            is_get: self.is_get,
            status: self.status,
            is_https: self.is_https,
            host: self.host,
            target: target.into(),
        }
    }
}

/// Where a row has each thing.
struct Columns {
    software: Software,
    count: usize,
    method: usize,
    status: usize,
    stem: usize,
    query: Option<usize>,
    host: Option<usize>,
    /// Or else the server's port.
    scheme: Option<usize>,
}

/// The start of every row of CloudFront's standard log.
const CLOUDFRONT: Columns = Columns {
    software: Software::CloudFront,
    count: 17,
    method: 5,
    stem: 7,
    status: 8,
    query: Some(11),
    host: Some(15),
    scheme: Some(16),
};

impl Columns {
    fn named(names: &[u8], software: Software) -> Result<Columns, String> {
        let names = String::from_utf8_lossy(names).to_ascii_lowercase();
        let names = Vec::from_iter(names.split_whitespace());
        let first_of = |wanted: &[&str]| {
            (wanted.iter()).find_map(|wanted| names.iter().position(|name| name == wanted))
        };
        let needed = |wanted: &[&str]| {
            first_of(wanted).ok_or_else(|| {
                format!(
                    "this W3C log has no {} field; have the server log it",
                    wanted[0]
                )
            })
        };
        let is_cloudfronts = |name: &&str| name.starts_with("x-edge-") || *name == "x-host-header";
        let (software, hosts) = match names.iter().any(is_cloudfronts) {
            // Its `cs(Host)` is the distribution's name, whatever the client asked for.
            true => (Software::CloudFront, &["x-host-header"][..]),
            false => (software, &["cs-host", "cs(host)"][..]),
        };
        let stem = needed(&["cs-uri-stem", "cs-uri"])?;
        Ok(Columns {
            software,
            count: names.len(),
            method: needed(&["cs-method"])?,
            status: needed(&["sc-status"])?,
            stem,
            query: first_of(&["cs-uri-query"]).filter(|_| names[stem] != "cs-uri"),
            host: first_of(hosts),
            scheme: first_of(&["cs-protocol", "cs-uri-scheme", "s-port"]),
        })
    }

    fn request<'a>(&self, cells: &[&'a [u8]]) -> Option<LoggedRequest<'a>> {
        let cell = |column: Option<usize>| Some(cells[column?]);
        let row = Row {
            is_get: cells[self.method] == b"GET",
            status: status(cells[self.status])?,
            is_https: matches!(cell(self.scheme), Some(b"https" | b"443")),
            host: cell(self.host).map(String::from_utf8_lossy),
            stem: cells[self.stem],
            query: cell(self.query),
        };
        Some(row.request(self.software))
    }
}

/// Tabs part them if there are any, and otherwise spaces that are not within quotes.
fn cells(mut line: &[u8]) -> Vec<&[u8]> {
    if memchr(b'\t', line).is_some() {
        return line.split(|&byte| byte == b'\t').collect();
    }
    let mut cells = Vec::new();
    while !line.is_empty() {
        let (rest, end): (_, &[u8]) = match line {
            [b'"', rest @ ..] => (rest, b"\" "),
            _ => (line, b" "),
        };
        let length = rest.windows(end.len()).position(|it| it == end);
        let cell = &rest[..length.unwrap_or(rest.len())];
        line = length.map_or(&[], |length| rest[length + end.len()..].trim_ascii_start());
        cells.push(cell.strip_suffix(b"\"").unwrap_or(cell));
    }
    cells
}

/// A row whose header has been lost, as to `grep`.
pub fn cloudfront_row(line: &[u8]) -> Option<LoggedRequest<'_>> {
    let starts_with_date_and_time = [line.get(10)?, line.get(19)?] == [&b'\t'; 2];
    let cells = starts_with_date_and_time.then(|| cells(line))?;
    let scheme = cells.get(CLOUDFRONT.count - 1)?;
    matches!(*scheme, b"http" | b"https" | b"ws" | b"wss").then(|| CLOUDFRONT.request(&cells))?
}

/// A comment in a list may start with `#Fields:` too.
pub fn is_header(line: &[u8]) -> bool {
    line.starts_with(b"#Fields:") && memmem::find(line, b"cs-").is_some()
}

/// What the lines that start with `#` have said so far. A server repeats them when it restarts.
#[derive(Default)]
pub struct Directives {
    software: Software,
    columns: Option<Columns>,
}

impl Directives {
    pub fn read(&mut self, line: &[u8]) -> Result<(), String> {
        if let Some(name) = line.strip_prefix(b"#Software:") {
            self.software = match name.trim_ascii().starts_with(b"Microsoft") {
                true => Software::Iis,
                false => Software::Other,
            };
        } else if is_header(line) {
            self.columns = Some(Columns::named(&line[b"#Fields:".len()..], self.software)?);
        }
        Ok(())
    }

    pub fn parse<'a>(&self, line: &'a [u8]) -> Option<LoggedRequest<'a>> {
        let columns = self.columns.as_ref()?;
        let cells = cells(line);
        (cells.len() == columns.count).then(|| columns.request(&cells))?
    }

    /// What to say of a line that no format fits.
    pub fn misfit(&self) -> &'static str {
        match self.columns {
            Some(_) => "this line does not have the fields that #Fields names",
            None => "this is not a whole line of an access log",
        }
    }
}
