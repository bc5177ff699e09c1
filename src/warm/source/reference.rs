//! The references in a playlist or manifest, as URLs.

use crate::inspect::address;

/// Variables and templates multiply their text, so what they make is bounded.
pub const REFERENCE_LIMIT: usize = 16 << 10;
pub const TOO_LONG: &str = "a URL is over 16 KiB";

/// `base` is the document's own URL, which a file does not have.
pub fn resolve(base: Option<&str>, reference: &str) -> Result<String, String> {
    let url = match base {
        Some(base) => address::join(base, reference)
            .ok_or_else(|| format!("{:?} is not a URL", address::excerpt(reference)))?,
        None if address::looks_like_address(reference) => reference.to_owned(),
        None => {
            return Err(
                "a relative name means nothing in a file; give the file's URL instead".into(),
            );
        }
    };
    if url.len() > REFERENCE_LIMIT {
        return Err(TOO_LONG.into());
    }
    Ok(url)
}
