//! Tells a source's format from its first lines.

use super::table::Layout;
use super::{Stop, log, xml};
use crate::inspect::address;

pub enum Format {
    List,
    Table(Layout),
    Log,
    Sitemap,
    Hls,
    Dash,
}

impl Format {
    pub fn detect(head: &[u8]) -> Result<Format, Stop> {
        if head.starts_with(b"PK\x03\x04") {
            return Err(Stop::unreadable(
                "this is a spreadsheet or a zip file; save it as CSV",
            ));
        }
        let text = String::from_utf8_lossy(head);
        let text = address::trim(&text);
        let lines = || text.split(['\n', '\r']).map(str::trim);
        // A line of syslog's starts like `<134>`.
        let tag = text.strip_prefix('<');
        if tag.is_some_and(|tag| !tag.starts_with(|c: char| c.is_ascii_digit())) {
            return match xml::root(text).as_deref() {
                None | Some("urlset" | "sitemapindex") => Ok(Format::Sitemap),
                Some("mpd") => Ok(Format::Dash),
                Some(root) => Err(Stop::unreadable(format!(
                    "this is no sitemap or DASH manifest: its root element is <{}>",
                    address::excerpt(root)
                ))),
            };
        }
        if text.starts_with("#EXTM3U") {
            return Ok(Format::Hls);
        }
        if log::is_log(lines().filter(|line| !line.is_empty())) {
            return Ok(Format::Log);
        }
        if let Some(cause) = log::refusal(lines()) {
            return Err(Stop::unreadable(cause));
        }
        let is_array = text
            .strip_prefix('[')
            .is_some_and(|rest| rest.trim_start().starts_with(['{', '"']));
        if is_array || text.starts_with('{') {
            return Err(Stop::unreadable(
                "JSON is read only as a log: one object a line, with method, path and status; or as package-lock.json",
            ));
        }
        if head.contains(&0) {
            return Err(Stop::unreadable(
                "this is not text, or is UTF-16 with no byte-order mark; save it as UTF-8",
            ));
        }
        Ok(Layout::detect(head)?.map_or(Format::List, Format::Table))
    }

    /// For a URL on the command line, which is just one more URL unless it proves to be a document.
    pub fn of_named_url(url: &str, head: &[u8]) -> Option<Format> {
        match Format::detect(head).ok()? {
            format @ (Format::Sitemap | Format::Hls | Format::Dash) => Some(format),
            Format::List if file_name(url).contains(".txt") => Some(Format::List),
            _ => None,
        }
    }
}

fn file_name(url: &str) -> String {
    let path = url.split('?').next().unwrap_or_default();
    let name = path.trim_end_matches('/').rsplit('/').next();
    name.unwrap_or_default().to_ascii_lowercase()
}

/// Whether a URL on the command line is worth reading before it is warmed.
pub fn may_be_document(url: &str) -> bool {
    let name = file_name(url);
    let name = name.trim_end_matches(".gz");
    // Some packagers name a format in place of an extension: `manifest(format=mpd-time-csf)`.
    let (parts, ends) = (
        ["sitemap", "format=m3u8", "format=mpd"],
        [".xml", ".m3u8", ".m3u", ".mpd"],
    );
    parts.iter().any(|part| name.contains(part)) || ends.iter().any(|end| name.ends_with(end))
}
