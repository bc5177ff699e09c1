//! What travels on the stream, as JSON.

use serde::{Deserialize, Serialize};

/// Leaves room for JSON's escapes under the 1 MiB that NATS allows by default.
const PART_SIZE: usize = 128 << 10;

/// URLs travel as they were given, and each node finds its own names for them: tiers differ in
/// their keys. Unknown fields are ignored, so that versions can mix during an upgrade.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notice {
    pub urls: Vec<String>,
    pub prefixes: Vec<String>,
    pub tags: Vec<String>,
    pub all: bool,
    pub soft: bool,
    /// Keys' names, invalidated by unsafe methods. Each tier sees the request and sends its own.
    pub names: Vec<String>,
}

impl Notice {
    /// The notice that replaces lost ones: it marks everything stale.
    pub fn everything_stale() -> Notice {
        Notice {
            all: true,
            soft: true,
            ..Notice::default()
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("strings and flags are always JSON")
    }

    pub fn decode(bytes: &[u8]) -> Notice {
        // serde would also take a list for the fields in their order, and `[]` for no purge at all.
        let read = match bytes.trim_ascii_start() {
            [b'{', ..] => serde_json::from_slice(bytes).map_err(|error| error.to_string()),
            _ => Err("it is not a JSON object".to_owned()),
        };
        read.unwrap_or_else(|error| {
            tracing::warn!("an unreadable purge makes all that is stored stale: {error}");
            Notice::everything_stale()
        })
    }

    fn lists(&mut self) -> [&mut Vec<String>; 4] {
        [
            &mut self.urls,
            &mut self.prefixes,
            &mut self.tags,
            &mut self.names,
        ]
    }

    /// This notice, split into messages small enough for NATS.
    pub fn parts(mut self) -> Vec<Notice> {
        let lists = self.lists().map(std::mem::take);
        let (mut parts, mut part, mut size) = (Vec::new(), self.clone(), 0);
        for (index, list) in lists.into_iter().enumerate() {
            for item in list {
                if size > 0 && size + item.len() > PART_SIZE {
                    parts.push(std::mem::replace(&mut part, self.clone()));
                    size = 0;
                }
                size += item.len() + 3;
                part.lists()[index].push(item);
            }
        }
        parts.push(part);
        parts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_but_an_object_of_our_shape_makes_everything_stale() {
        for text in ["", "[]", r#"[["/a"]]"#, "null", r#"{"urls": "/a"}"#] {
            assert_eq!(Notice::decode(text.as_bytes()), Notice::everything_stale());
        }
    }

    #[test]
    fn a_part_fits_even_if_every_byte_needs_an_escape() {
        let notice = Notice {
            tags: vec!["\u{1}".repeat(PART_SIZE - 10); 2],
            ..Notice::default()
        };
        assert!((notice.parts().iter()).all(|part| part.encode().len() < 1 << 20));
    }

    #[test]
    fn a_long_purge_is_split_and_nothing_is_lost() {
        let notice = Notice {
            urls: (0..200_000).map(|number| format!("/{number}")).collect(),
            tags: vec!["tag".to_owned()],
            soft: true,
            ..Notice::default()
        };
        let parts = notice.clone().parts();
        let fits = |part: &Notice| part.encode().len() < 1 << 20;
        assert!(parts.iter().all(|part| part.soft && fits(part)));
        assert!(parts.iter().flat_map(|part| &part.urls).eq(&notice.urls));
        assert!(parts.iter().flat_map(|part| &part.tags).eq(&notice.tags));
    }
}
