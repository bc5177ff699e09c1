//! Sitemaps and sitemap indexes (sitemaps.org, 0.9). A document's own entities are never expanded.

use quick_xml::Reader;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};

use super::text::count_lines;
use super::{Emit, SourceItem, Stop};
use crate::inspect::address;

/// `<urlset><url><loc>`. An extension's `<image:loc>` lies deeper.
const LOCATION_DEPTH: usize = 3;
const DEPTH_LIMIT: usize = 64;

fn reader(text: &str) -> Reader<&[u8]> {
    let mut reader = Reader::from_str(text);
    // Sitemaps made by templates often leave the `&` of a query unescaped.
    reader.config_mut().allow_dangling_amp = true;
    reader.config_mut().expand_empty_elements = true;
    reader
}

fn name(element: &BytesStart) -> String {
    element.local_name().as_ref().to_ascii_lowercase()
}

pub fn root(head: &str) -> Option<String> {
    let mut reader = reader(head);
    loop {
        match reader.read_event().ok()? {
            Event::Start(element) => return Some(name(&element)),
            Event::Eof => return None,
            _ => {}
        }
    }
}

pub fn is_root(name: &str) -> bool {
    matches!(name, "urlset" | "sitemapindex")
}

/// A `<loc>` being read.
struct Location {
    line: u64,
    url: Result<String, String>,
}

impl Location {
    fn push(&mut self, text: &str) {
        if let Ok(url) = &mut self.url {
            url.push_str(text);
        }
    }

    fn push_reference(&mut self, reference: &BytesRef) {
        let name: &str = reference;
        if let Ok(Some(character)) = reference.resolve_char_ref() {
            self.push(character.encode_utf8(&mut [0; 4]));
        } else if let Some(text) = resolve_xml_entity(name) {
            self.push(text);
        } else if name.contains('=') {
            self.push(&format!("&{name};"));
        } else {
            let name = address::excerpt(name);
            self.url = Err(format!(
                "&{name}; is not an entity of XML; write the character itself"
            ));
        }
    }
}

pub fn read(text: &str, emit: Emit) -> Result<(), Stop> {
    let mut reader = reader(text);
    let (mut counted, mut lines) = (0, 1);
    let mut line_at = |position: u64| {
        let position = (position as usize).clamp(counted, text.len());
        lines += count_lines(&text.as_bytes()[counted..position]);
        counted = position;
        lines
    };
    let (mut depth, mut is_index) = (0, false);
    let mut location: Option<Location> = None;
    let (position, cause) = loop {
        let event = match reader.read_event() {
            Ok(event) => event,
            Err(error) => break (reader.error_position(), error.to_string()),
        };
        let position = reader.buffer_position();
        match (event, &mut location) {
            (Event::Start(_), _) if depth == DEPTH_LIMIT => {
                break (position, format!("elements nest over {DEPTH_LIMIT} deep"));
            }
            (Event::Start(element), _) => {
                depth += 1;
                if depth == 1 {
                    is_index = name(&element) == "sitemapindex";
                } else if depth <= LOCATION_DEPTH && name(&element) == "loc" {
                    let (line, url) = (line_at(position), Ok(String::new()));
                    location = Some(Location { line, url });
                }
            }
            (Event::End(_), _) => {
                depth -= 1;
                if let Some(Location { line, url }) = location.take() {
                    match &url {
                        Ok(url) if is_index => emit(line, SourceItem::Document(url))?,
                        Ok(url) => emit(line, SourceItem::Url(url))?,
                        Err(cause) => emit(line, SourceItem::Bad(cause))?,
                    }
                }
            }
            (Event::Text(text), Some(location)) => location.push(&text),
            (Event::CData(text), Some(location)) => location.push(&text),
            (Event::GeneralRef(reference), Some(location)) => location.push_reference(&reference),
            (Event::Eof, _) if depth == 0 => return Ok(()),
            (Event::Eof, _) => break (position, "the sitemap is cut short".into()),
            _ => {}
        }
    };
    let line = Some(line_at(position));
    Err(Stop::Unreadable { line, cause })
}
