//! HLS playlists (RFC 8216 and its second edition): a master's renditions, and a rendition's segments.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use quick_m3u8::tag::{AttributeValue, TagValue};

use super::reference::{self, REFERENCE_LIMIT, TOO_LONG};
use super::{Emit, SourceItem, Stop};
use crate::inspect::address::{self, excerpt};

/// Tags whose `URI` attribute names another playlist.
const PLAYLIST_TAGS: [&str; 3] = [
    "#EXT-X-MEDIA",
    "#EXT-X-I-FRAME-STREAM-INF",
    "#EXT-X-IMAGE-STREAM-INF",
];
/// Of all names and values together.
const VARIABLES_LIMIT: usize = 64 << 10;

/// What `EXT-X-DEFINE` has defined, by name.
#[derive(Default, Hash)]
pub struct Variables(BTreeMap<String, String>);

impl Variables {
    pub const NONE: &Variables = &Variables(BTreeMap::new());

    /// Replaces each `{$name}`. A value is not looked at again.
    fn substitute(&self, mut text: &str) -> Result<String, String> {
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
        let mut whole = String::new();
        while let Some((before, after)) = text.split_once("{$") {
            whole.push_str(before);
            text = after.trim_start_matches(is_in_name);
            let name = &after[..after.len() - text.len()];
            match text.strip_prefix('}').filter(|_| !name.is_empty()) {
                Some(rest) => {
                    whole.push_str(self.0.get(name).ok_or_else(|| {
                        format!("no EXT-X-DEFINE above defines {{${}}}", excerpt(name))
                    })?);
                    text = rest;
                }
                None => whole.extend(["{$", name]),
            }
            if whole.len() > REFERENCE_LIMIT {
                return Err(TOO_LONG.into());
            }
        }
        Ok(whole + text)
    }
}

struct Attributes<'a>(Vec<(&'a str, AttributeValue<'a>)>);

impl<'a> Attributes<'a> {
    fn parse(list: &'a str) -> Result<Attributes<'a>, String> {
        let list = TagValue(list.trim_end_matches(',').as_bytes());
        (list.try_as_ordered_attribute_list().map(Attributes))
            .map_err(|error| format!("the tag's attributes cannot be read: {error}"))
    }

    fn get(&self, wanted: &str) -> Option<&'a str> {
        match self.0.iter().find(|(name, _)| name.trim() == wanted)?.1 {
            AttributeValue::Quoted(text) => Some(text),
            AttributeValue::Unquoted(text) => text.try_as_utf_8().ok(),
        }
    }
}

/// What the next URI line names, as the tags before it say.
#[derive(Default)]
enum Next {
    #[default]
    Segment,
    /// A segment that does not exist.
    Gap,
    Playlist,
}

struct Playlist<'a> {
    url: Option<&'a str>,
    /// Those of the master that named it.
    importable: &'a Variables,
    variables: Variables,
    variables_size: usize,
    next: Next,
}

/// Keys are left out: they are not for sharing.
pub fn read(text: &str, url: Option<&str>, importable: &Variables, emit: Emit) -> Result<(), Stop> {
    let mut playlist = Playlist {
        url,
        importable,
        variables: Variables::default(),
        variables_size: 0,
        next: Next::default(),
    };
    let lines = text.lines().flat_map(|line| line.split('\r'));
    for (number, line) in (1..).zip(lines.map(address::trim)) {
        let stop = |cause| {
            Stop::at(
                number,
                format!("{cause}; the rest of the playlist is left out"),
            )
        };
        let (tag, attributes) = line.split_once(':').unwrap_or((line, ""));
        let (reference, kind) = match tag {
            "#EXT-X-STREAM-INF" => {
                playlist.next = Next::Playlist;
                continue;
            }
            "#EXT-X-GAP" => {
                playlist.next = Next::Gap;
                continue;
            }
            "#EXT-X-DEFINE" => {
                playlist.define(attributes).map_err(stop)?;
                continue;
            }
            "#EXT-X-MAP" => (uri_in(attributes), Next::Segment),
            _ if PLAYLIST_TAGS.contains(&tag) => (uri_in(attributes), Next::Playlist),
            _ if line.is_empty() || line.starts_with('#') => continue,
            _ => (Ok(Some(line)), std::mem::take(&mut playlist.next)),
        };
        let url = |reference| {
            let reference = playlist.variables.substitute(reference);
            (reference.and_then(|reference| reference::resolve(playlist.url, &reference)))
                .map_err(stop)
        };
        match (reference, kind) {
            (Err(cause), _) => emit(number, SourceItem::Bad(&cause))?,
            (Ok(None), _) | (_, Next::Gap) => {}
            (Ok(Some(name)), Next::Segment) => emit(number, SourceItem::Url(&url(name)?))?,
            (Ok(Some(name)), Next::Playlist) => {
                let item = SourceItem::Document(&url(name)?, &playlist.variables);
                emit(number, item)?
            }
        }
    }
    Ok(())
}

fn uri_in(attributes: &str) -> Result<Option<&str>, String> {
    Ok(Attributes::parse(attributes)?.get("URI"))
}

impl Playlist<'_> {
    /// Players give up a playlist at any of these errors.
    fn define(&mut self, attributes: &str) -> Result<(), String> {
        let attributes = Attributes::parse(attributes)?;
        let (name, value) = if let Some(name) = attributes.get("IMPORT") {
            let value = self.importable.0.get(name).cloned().ok_or_else(|| {
                let name = excerpt(name);
                format!("it imports {name:?}; give the URL of a master playlist that defines it")
            })?;
            (name, value)
        } else if let Some(name) = attributes.get("QUERYPARAM") {
            let value = self.query_parameter(name).ok_or_else(|| {
                let name = excerpt(name);
                format!("it takes {name:?} from its own URL; give a URL with that in its query")
            })?;
            (name, value)
        } else {
            let pair = attributes.get("NAME").zip(attributes.get("VALUE"));
            let (name, value) =
                pair.ok_or("EXT-X-DEFINE needs NAME and VALUE, IMPORT or QUERYPARAM")?;
            (name, self.variables.substitute(value)?)
        };
        self.variables_size += name.len() + value.len();
        if self.variables_size > VARIABLES_LIMIT {
            return Err(format!(
                "its variables are over {} KiB",
                VARIABLES_LIMIT >> 10
            ));
        }
        match self.variables.0.insert(name.to_owned(), value) {
            Some(_) => Err(format!("{:?} is defined twice", excerpt(name))),
            None => Ok(()),
        }
    }

    fn query_parameter(&self, wanted: &str) -> Option<String> {
        let (_, query) = self.url?.split_once('?')?;
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
        let mut pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        let (_, value) = pairs.find(|(name, _)| decoded(name) == wanted)?;
        Some(decoded(value).into_owned())
    }
}
