//! Text for a terminal: numbers that read well, and other people's words kept from acting on it.

use std::borrow::Cow;

use indicatif::HumanCount;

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

/// Exact, with its thousands set off.
pub fn count(number: u64) -> String {
    HumanCount(number).to_string()
}

/// "1 object", "2 objects".
pub fn counted(number: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        count(number),
        if number == 1 { "" } else { "s" }
    )
}
