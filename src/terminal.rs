//! Keeps other people's text from acting on a terminal.

use std::borrow::Cow;

/// A user's or an origin's text, with whatever a terminal would act on spelled out.
pub fn printable(text: &str) -> Cow<'_, str> {
    let acts = |mark: char| {
        let reorders = matches!(mark, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        mark.is_control() || reorders
    };
    if !text.contains(acts) {
        return text.into();
    }
    let mut plain = String::new();
    for mark in text.chars() {
        if acts(mark) {
            plain.extend(mark.escape_default());
        } else {
            plain.push(mark);
        }
    }
    plain.into()
}
