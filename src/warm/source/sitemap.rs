//! Sitemaps and sitemap indexes (sitemaps.org, 0.9). A document's own entities are never expanded.

use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesRef, Event};

use super::hls::Variables;
use super::xml::{Walk, name};
use super::{Emit, SourceItem, Stop};
use crate::inspect::address;

/// `<urlset><url><loc>`. An extension's `<image:loc>` lies deeper.
const LOCATION_DEPTH: usize = 3;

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
    let (mut walk, mut is_index) = (Walk::new(text), false);
    let mut location: Option<Location> = None;
    while let Some(event) = walk.next()? {
        match (event, &mut location) {
            (Event::Start(element), _) if walk.depth == 1 => {
                is_index = name(&element) == "sitemapindex";
            }
            (Event::Start(element), _)
                if walk.depth <= LOCATION_DEPTH && name(&element) == "loc" =>
            {
                let (line, url) = (walk.line(), Ok(String::new()));
                location = Some(Location { line, url });
            }
            (Event::End(_), Some(Location { line, url })) => {
                let item = match url {
                    Ok(url) if is_index => SourceItem::Document(url, Variables::NONE),
                    Ok(url) => SourceItem::Url(url),
                    Err(cause) => SourceItem::Bad(cause),
                };
                emit(*line, item)?;
                location = None;
            }
            (Event::Text(text), Some(location)) => location.push(&text),
            (Event::CData(text), Some(location)) => location.push(&text),
            (Event::GeneralRef(reference), Some(location)) => location.push_reference(&reference),
            _ => {}
        }
    }
    Ok(())
}
