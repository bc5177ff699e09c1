//! Links in a MessagePack index. It is small, and so is read whole.

use std::io;

use rmp::decode::{read_map_len, read_str_from_slice};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{LARGEST_ITEM, Linker, Links, invalid};
use crate::derive::Stage;

const DEEPEST: usize = 32;

pub(super) struct MessagePackLinks {
    links: Links,
    linker: Linker,
    whole: Vec<u8>,
    has_changed: bool,
}

impl MessagePackLinks {
    pub fn new(links: Links, linker: Linker) -> MessagePackLinks {
        MessagePackLinks {
            links,
            linker,
            whole: Vec::new(),
            has_changed: false,
        }
    }

    /// Moves one value from `input` to `output`. `path` has the keys that lead to it.
    fn copy(&mut self, input: &mut &[u8], path: &[&str], output: &mut Vec<u8>) -> io::Result<()> {
        let (start, links) = (*input, self.links);
        if links.json.contains(&path)
            && let Ok((text, rest)) = read_str_from_slice(start)
            && let Some(serde_json::Value::String(new)) =
                links.new_value(&self.linker, &text.into())
        {
            (*input, self.has_changed) = (rest, true);
            return rmp::encode::write_str(output, &new).map_err(invalid);
        }
        let mut inside = start;
        let leads_on = |link: &&[&str]| link.len() > path.len() && link.starts_with(path);
        let Some(entries) = links
            .json
            .iter()
            .any(leads_on)
            .then(|| read_map_len(&mut inside).ok())
            .flatten()
        else {
            output.extend_from_slice(skip(input)?);
            return Ok(());
        };
        output.extend_from_slice(&start[..start.len() - inside.len()]);
        *input = inside;
        for _ in 0..entries {
            let key = skip(input)?;
            output.extend_from_slice(key);
            let key = read_str_from_slice(key).map_or("", |(key, _)| key);
            self.copy(input, &[path, &[key]].concat(), output)?;
        }
        Ok(())
    }
}

/// Takes one value off `input`.
fn skip<'a>(input: &mut &'a [u8]) -> io::Result<&'a [u8]> {
    let start = *input;
    let mut reader = rmp_serde::Deserializer::new(&mut *input);
    reader.set_max_depth(DEEPEST);
    IgnoredAny::deserialize(&mut reader).map_err(invalid)?;
    Ok(&start[..start.len() - input.len()])
}

impl Stage for MessagePackLinks {
    fn write(&mut self, input: &[u8], _: &mut Vec<u8>) -> io::Result<()> {
        self.whole.extend_from_slice(input);
        match self.whole.len() > LARGEST_ITEM {
            true => Err(invalid("it is a shard index of over 16 MiB")),
            false => Ok(()),
        }
    }

    fn finish(&mut self, output: &mut Vec<u8>) -> io::Result<()> {
        let whole = std::mem::take(&mut self.whole);
        let mut input = &whole[..];
        self.copy(&mut input, &[], output)?;
        output.extend_from_slice(input);
        Ok(())
    }

    fn is_needless(&self) -> bool {
        !self.has_changed
    }
}
