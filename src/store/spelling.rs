//! One URL may be written in many ways: `~` or `%7e` or `%7E`, and `+` or `%2B` or `%20`.
//!
//! Keys keep the client's spelling, because an origin may tell them apart. Purges compare the
//! canonical spelling, because it may not, and purging too much costs only a miss.

use std::borrow::Cow;

/// Decodes every escape once. A space becomes `+`, as in a query or an S3 key. A percent sign stays
/// `%25`, so that the result is its own canonical spelling.
pub fn canonical(name: &[u8]) -> Cow<'_, [u8]> {
    if !name.contains(&b'%') {
        return Cow::Borrowed(name);
    }
    let mut text = Vec::with_capacity(name.len());
    // Before the first escape, a space can only be the one that ends an identity.
    let start = name.iter().take_while(|&&byte| byte != b'%').count();
    text.extend_from_slice(&name[..start]);
    for byte in percent_encoding::percent_decode(&name[start..]) {
        match byte {
            b'%' => text.extend_from_slice(b"%25"),
            b' ' => text.push(b'+'),
            byte => text.push(byte),
        }
    }
    Cow::Owned(text)
}

/// Whether a prefix ends in half an escape, such as `%2`, which only the raw spelling can match.
pub(super) fn cuts_an_escape(prefix: &[u8]) -> bool {
    matches!(prefix, [.., b'%'] | [.., b'%', _])
}

/// Whether a purge of `prefix` would cover `name`.
pub fn starts_with(name: &[u8], prefix: &[u8]) -> bool {
    name.starts_with(prefix) || canonical(name).starts_with(&canonical(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_decoded_once_and_the_result_is_stable() {
        for (name, expected) in [
            ("/a~b", "/a~b"),
            ("/a%7eb%7Ec?d=%2F", "/a~b~c?d=/"),
            ("/a+b%2Bc%20d", "/a+b+c+d"),
            ("site http://host/%61", "site http://host/a"),
            ("/caf%C3%a9", "/café"),
            ("/%257e", "/%257e"),
            ("/100%", "/100%25"),
            ("/%%37e", "/%257e"),
        ] {
            assert_eq!(canonical(name.as_bytes()), expected.as_bytes(), "{name}");
            assert_eq!(canonical(expected.as_bytes()), expected.as_bytes());
        }
    }
}
