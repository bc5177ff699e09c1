//! Links in a JSON index.

use std::io;

use json_event_parser::{JsonEvent, LowLevelJsonParser};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{LARGEST_ITEM, Linker, Links, invalid};
use crate::derive::Stage;

/// No format has a link any deeper.
const DEEPEST: usize = 4;

pub(super) struct JsonLinks {
    links: Links,
    linker: Linker,
    parser: LowLevelJsonParser,
    /// The start of a token that has yet to end.
    pending: Vec<u8>,
    /// A long token is looked at again only when this much has come, or the work would be quadratic.
    retry_at: usize,
    /// The key in each open object, and an empty one in each open list.
    keys: [String; DEEPEST],
    depth: usize,
    has_changed: bool,
}

impl JsonLinks {
    pub fn new(links: Links, linker: Linker) -> JsonLinks {
        JsonLinks {
            links,
            linker,
            parser: LowLevelJsonParser::new(),
            pending: Vec::new(),
            retry_at: 0,
            keys: Default::default(),
            depth: 0,
            has_changed: false,
        }
    }

    fn parse(&mut self, is_ending: bool, output: &mut Vec<u8>) -> io::Result<()> {
        let mut text = std::mem::take(&mut self.pending);
        let (mut at, mut copied) = (0, 0);
        loop {
            let parsed = self.parser.parse_next(&text[at..], is_ending);
            // It starts with any white space, comma or colon before the token.
            let token = &text[at..at + parsed.consumed_bytes];
            let token = &token[token
                .iter()
                .take_while(|it| b" \t\r\n,:".contains(it))
                .count()..];
            at += parsed.consumed_bytes;
            let event = match parsed.event {
                None => break,
                Some(Ok(event)) => event,
                // Descriptions hold half a surrogate pair or bad UTF-8, and clients do not mind.
                Some(Err(error)) => (is_string(token)
                    .then(|| self.parser.parse_next(b"\"\"", false).event?.ok()))
                .flatten()
                .ok_or_else(|| invalid(error))?,
            };
            if let Some(new) = self.note(event) {
                output.extend_from_slice(&text[copied..at - token.len()]);
                serde_json::to_writer(&mut *output, &new)?;
                (copied, self.has_changed) = (at, true);
            }
        }
        output.extend_from_slice(&text[copied..if is_ending { text.len() } else { at }]);
        text.drain(..at);
        if text.len() > LARGEST_ITEM {
            return Err(invalid("it holds a string of over 16 MiB"));
        }
        (self.retry_at, self.pending) = (text.len() * 2, text);
        Ok(())
    }

    /// Follows the keys that lead to this event. Gives the value to put in this one's place, if any.
    fn note(&mut self, event: JsonEvent) -> Option<Value> {
        let key = match event {
            JsonEvent::StartArray | JsonEvent::StartObject => {
                self.depth += 1;
                "".into()
            }
            JsonEvent::ObjectKey(key) => key,
            JsonEvent::EndArray | JsonEvent::EndObject => {
                self.depth = self.depth.saturating_sub(1);
                return None;
            }
            JsonEvent::String(text) if self.is_at_link() => {
                return self.links.new_value(&self.linker, &text.into());
            }
            JsonEvent::Boolean(flag) if self.is_at_link() => {
                return self.links.new_value(&self.linker, &flag.into());
            }
            _ => return None,
        };
        let own = self.keys.get_mut(self.depth.checked_sub(1)?)?;
        own.clear();
        own.push_str(&key);
        None
    }

    fn is_at_link(&self) -> bool {
        self.links.json.iter().any(|path| {
            path.len() == self.depth
                && (path.iter().zip(&self.keys).rev())
                    .all(|(step, key)| *step == "*" || step == key)
        })
    }
}

fn is_string(token: &[u8]) -> bool {
    token.starts_with(b"\"") && serde_json::from_slice::<IgnoredAny>(token).is_ok()
}

impl Stage for JsonLinks {
    fn write(&mut self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        self.pending.extend_from_slice(input);
        match self.pending.len() < self.retry_at {
            true => Ok(()),
            false => self.parse(false, output),
        }
    }

    fn finish(&mut self, output: &mut Vec<u8>) -> io::Result<()> {
        self.parse(true, output)
    }

    fn is_needless(&self) -> bool {
        self.links.is_rare && !self.has_changed
    }
}
