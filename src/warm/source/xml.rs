//! What sitemaps and DASH manifests share: their root, and a walk that knows its line.

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::Stop;
use super::text::count_lines;

const DEPTH_LIMIT: usize = 64;

/// Without its prefix, and in lower case.
pub fn name(element: &BytesStart) -> String {
    element.local_name().as_ref().to_ascii_lowercase()
}

pub fn root(head: &str) -> Option<String> {
    let mut walk = Walk::new(head);
    loop {
        if let Event::Start(element) = walk.next().ok()?? {
            return Some(name(&element));
        }
    }
}

/// A document's events. An empty element gives a start and an end, and no entity is expanded.
pub struct Walk<'a> {
    text: &'a str,
    reader: Reader<&'a [u8]>,
    /// How many elements are open.
    pub depth: usize,
    /// Where the last event began.
    start: usize,
    /// `line` is that of this offset.
    counted: usize,
    line: u64,
}

impl<'a> Walk<'a> {
    pub fn new(text: &'a str) -> Walk<'a> {
        // The reader would skip a byte-order mark, and leave it out of its offsets.
        let text = text.trim_start_matches('\u{feff}');
        let mut reader = Reader::from_str(text);
        // Documents made by templates often leave the `&` of a query unescaped.
        reader.config_mut().allow_dangling_amp = true;
        reader.config_mut().expand_empty_elements = true;
        Walk {
            text,
            reader,
            depth: 0,
            start: 0,
            counted: 0,
            line: 1,
        }
    }

    /// None at the end.
    pub fn next(&mut self) -> Result<Option<Event<'a>>, Stop> {
        self.start = self.reader.buffer_position() as usize;
        let event = self.reader.read_event().map_err(|error| {
            let line = self.line_at(self.reader.error_position());
            Stop::at(line, error)
        })?;
        match event {
            Event::Start(_) if self.depth == DEPTH_LIMIT => {
                let cause = format!("elements nest over {DEPTH_LIMIT} deep");
                return Err(Stop::at(self.line(), cause));
            }
            Event::Start(_) => self.depth += 1,
            Event::End(_) => self.depth -= 1,
            Event::Eof if self.depth == 0 => return Ok(None),
            Event::Eof => return Err(Stop::at(self.line(), "the document is cut short")),
            _ => {}
        }
        Ok(Some(event))
    }

    /// The last event as it is written. An empty element's end is nothing.
    pub fn source(&self) -> &'a str {
        let end = self.reader.buffer_position() as usize;
        self.text.get(self.start..end).unwrap_or_default()
    }

    /// Where the last event ended.
    pub fn line(&mut self) -> u64 {
        self.line_at(self.reader.buffer_position())
    }

    fn line_at(&mut self, offset: u64) -> u64 {
        let offset = (offset as usize).clamp(self.counted, self.text.len());
        self.line += count_lines(&self.text.as_bytes()[self.counted..offset]);
        self.counted = offset;
        self.line
    }
}
