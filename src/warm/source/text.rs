//! A source's bytes as UTF-8 text: unzipped, decoded, and with its start at hand to tell its format by.

use std::io::{self, BufRead, BufReader, Chain, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::Stop;
use crate::inspect::address::looks_like_address;

/// Twice what the sitemap protocol allows.
pub const DOCUMENT_LIMIT: usize = 100 << 20;
pub const LINE_LIMIT: usize = 1 << 20;
pub const NOT_UTF8: &str = "this is not UTF-8 text; save the file as UTF-8";
const HEAD_SIZE: usize = 64 << 10;

type Peeked<R> = Chain<Cursor<Vec<u8>>, R>;

fn peek<R: Read>(mut bytes: R, most: usize, is_enough: fn(&[u8]) -> bool) -> io::Result<Peeked<R>> {
    let (mut start, mut length) = (vec![0; most], 0);
    while length < most && !is_enough(&start[..length]) {
        match bytes.read(&mut start[length..])? {
            0 => break,
            count => length += count,
        }
    }
    start.truncate(length);
    Ok(Cursor::new(start).chain(bytes))
}

fn has_line_of_a_list(head: &[u8]) -> bool {
    head.split_inclusive(|&byte| byte == b'\n')
        .any(|line| line.ends_with(b"\n") && str::from_utf8(line).is_ok_and(looks_like_address))
}

fn peeked<R>(bytes: &Peeked<R>) -> &[u8] {
    bytes.get_ref().0.get_ref()
}

pub struct Text<'a>(Peeked<Box<dyn Read + 'a>>);

impl<'a> Text<'a> {
    pub fn open(bytes: impl Read + 'a) -> io::Result<Text<'a>> {
        Text::decode(bytes, |_| false)
    }

    /// A pipe may bring a list slowly, so its first URL ends the wait for a full head.
    pub fn open_pipe(bytes: impl Read + 'a) -> io::Result<Text<'a>> {
        Text::decode(bytes, has_line_of_a_list)
    }

    fn decode(bytes: impl Read + 'a, is_enough: fn(&[u8]) -> bool) -> io::Result<Text<'a>> {
        let bytes = peek(bytes, 2, |_| false)?;
        let bytes: Box<dyn Read> = match peeked(&bytes) {
            [0x1f, 0x8b] => Box::new(MultiGzDecoder::new(bytes)),
            _ => Box::new(bytes),
        };
        let mut decoder = DecodeReaderBytesBuilder::new();
        let decoded = decoder.utf8_passthru(true).strip_bom(true).build(bytes);
        peek(Box::new(decoded) as Box<dyn Read>, HEAD_SIZE, is_enough).map(Text)
    }

    pub fn head(&self) -> &[u8] {
        peeked(&self.0)
    }

    fn bytes(self, limit: usize) -> Result<Vec<u8>, Stop> {
        let mut bytes = Vec::new();
        self.0.take(limit as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > limit {
            let limit = limit >> 20;
            return Err(Stop::unreadable(format!(
                "it is over the limit of {limit} MiB; split it"
            )));
        }
        Ok(bytes)
    }

    /// The same text, refused before any of its URLs is passed on if it is too large.
    pub fn at_most(self, limit: usize) -> Result<Text<'static>, Stop> {
        let bytes: Box<dyn Read> = Box::new(Cursor::new(self.bytes(limit)?));
        Ok(Text(peek(bytes, HEAD_SIZE, |_| false)?))
    }

    /// The whole text of a document. One that is too large is refused.
    pub fn whole(self) -> Result<String, Stop> {
        let bytes = self.bytes(DOCUMENT_LIMIT)?;
        String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            Stop::at(1 + count_lines(valid), NOT_UTF8)
        })
    }

    /// Calls `visit` with each line that is not blank, and its number. LF, CRLF and CR all end a line.
    pub fn lines(self, mut visit: impl FnMut(u64, &[u8]) -> Result<(), Stop>) -> Result<(), Stop> {
        let mut reader = BufReader::with_capacity(256 << 10, self.0);
        let mut line = Vec::new();
        let (mut number, mut after_return) = (1, false);
        loop {
            let bytes = reader.fill_buf().map_err(|error| Stop::at(number, error))?;
            if std::mem::take(&mut after_return) && bytes.first() == Some(&b'\n') {
                reader.consume(1);
                continue;
            }
            let (at_end, end) = (bytes.is_empty(), memchr::memchr2(b'\n', b'\r', bytes));
            let length = end.unwrap_or(bytes.len());
            after_return = bytes.get(length) == Some(&b'\r');
            line.extend_from_slice(&bytes[..length]);
            reader.consume(length + usize::from(end.is_some()));
            if line.len() > LINE_LIMIT {
                return Err(Stop::at(
                    number,
                    "the line is over 1 MiB, so this is no list or log",
                ));
            }
            if end.is_some() || at_end {
                if !line.trim_ascii().is_empty() {
                    visit(number, &line)?;
                }
                line.clear();
                number += 1;
            }
            if at_end {
                return Ok(());
            }
        }
    }
}

pub fn count_lines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}
