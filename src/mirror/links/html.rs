//! Links in a page of anchors.

use std::io;
use std::sync::Arc;

use lol_html::send::{Element, HtmlRewriter, Settings};
use lol_html::{MemorySettings, OutputSink, element};
use parking_lot::Mutex;

use super::{LARGEST_ITEM, Linker, invalid};
use crate::derive::Stage;

/// Each relative link gets a copy of the base, so this bounds how far a piece of a page can grow.
const LONGEST_BASE: usize = 2 << 10;

#[derive(Clone, Default)]
struct Output(Arc<Mutex<Vec<u8>>>);

impl OutputSink for Output {
    fn handle_chunk(&mut self, chunk: &[u8]) {
        self.0.lock().extend_from_slice(chunk);
    }
}

pub(super) struct HtmlLinks {
    /// `None` once it has ended or failed.
    rewriter: Option<HtmlRewriter<'static, Output>>,
    output: Output,
}

impl HtmlLinks {
    pub fn new(mut linker: Linker) -> HtmlLinks {
        let mut has_base = false;
        let anchors = element!("a[href], base[href]", move |element: &mut Element| {
            let written = element.get_attribute("href").unwrap_or_default();
            let reference = html_escape::decode_html_entities(&written);
            if element.tag_name() != "base" {
                if let Some(link) = linker.link(&reference) {
                    element.set_attribute("href", &link.replace('&', "&amp;"))?;
                }
            } else if !std::mem::replace(&mut has_base, true) {
                // Only a page's first counts. Every link becomes absolute, so the element can stay.
                linker.source = linker.source.join(&reference)?;
                if linker.source.as_str().len() > LONGEST_BASE {
                    return Err("its base URL is over 2 KiB".into());
                }
            }
            Ok(())
        });
        let settings = Settings::new_send()
            .append_element_content_handler(anchors)
            .with_memory_settings(MemorySettings::new().with_max_allowed_memory_usage(LARGEST_ITEM))
            .with_strict(false);
        let output = Output::default();
        HtmlLinks {
            rewriter: Some(HtmlRewriter::new(settings, output.clone())),
            output,
        }
    }
}

impl Stage for HtmlLinks {
    fn write(&mut self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        if let Some(mut rewriter) = self.rewriter.take() {
            rewriter.write(input).map_err(invalid)?;
            self.rewriter = Some(rewriter);
        }
        output.append(&mut self.output.0.lock());
        Ok(())
    }

    fn finish(&mut self, output: &mut Vec<u8>) -> io::Result<()> {
        (self.rewriter.take())
            .map_or(Ok(()), HtmlRewriter::end)
            .map_err(invalid)?;
        output.append(&mut self.output.0.lock());
        Ok(())
    }
}
