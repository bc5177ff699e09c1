//! HLS playlists (RFC 8216): a master's renditions, and a rendition's segments.

use super::{Emit, SourceItem, Stop};
use crate::inspect::address;

/// Tags whose `URI` attribute names another playlist.
const PLAYLIST_TAGS: [&str; 3] = [
    "#EXT-X-MEDIA",
    "#EXT-X-I-FRAME-STREAM-INF",
    "#EXT-X-IMAGE-STREAM-INF",
];

/// `base` is the playlist's own URL, which a file does not have. Keys are left out: they are not for
/// sharing.
pub fn read(text: &str, base: Option<&str>, emit: Emit) -> Result<(), Stop> {
    let mut playlist_follows = false;
    let lines = text.lines().flat_map(|line| line.split('\r'));
    for (number, line) in (1..).zip(lines.map(address::trim)) {
        let (tag, attributes) = line.split_once(':').unwrap_or((line, ""));
        let (reference, is_playlist) = match tag {
            "#EXT-X-STREAM-INF" => {
                playlist_follows = true;
                continue;
            }
            "#EXT-X-MAP" => (uri_attribute(attributes), false),
            _ if PLAYLIST_TAGS.contains(&tag) => (uri_attribute(attributes), true),
            _ if line.is_empty() || line.starts_with('#') => continue,
            _ => (Some(line), std::mem::take(&mut playlist_follows)),
        };
        let Some(reference) = reference else { continue };
        let url = match base {
            Some(base) => address::join(base, reference),
            None if address::looks_like_address(reference) => None,
            None => {
                return Err(Stop::Unreadable {
                    line: Some(number),
                    cause:
                        "a relative name means nothing in a file; give the playlist's URL instead"
                            .into(),
                });
            }
        };
        let url = url.as_deref().unwrap_or(reference);
        emit(
            number,
            if is_playlist {
                SourceItem::Document(url)
            } else {
                SourceItem::Url(url)
            },
        )?;
    }
    Ok(())
}

fn uri_attribute(attributes: &str) -> Option<&str> {
    let mut parts = attributes.split('"');
    while let (Some(before), Some(value)) = (parts.next(), parts.next()) {
        if before.rsplit(',').next().map(str::trim) == Some("URI=") {
            return Some(value);
        }
    }
    None
}
