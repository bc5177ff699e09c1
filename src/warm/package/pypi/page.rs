//! A project's page in a simple index, as JSON or HTML.

use std::cell::RefCell;
use std::collections::HashMap;

use lol_html::{HtmlRewriter, Settings, element};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::Value;

use crate::warm::package::Hash;
use crate::warm::package::client::json;

/// A file on a project's page.
#[derive(Debug, PartialEq)]
pub struct IndexedFile {
    pub name: String,
    pub link: String,
    pub hashes: Vec<Hash>,
    pub has_metadata: bool,
}

pub fn file_name(link: &str) -> String {
    let path = link.split(['#', '?']).next().unwrap_or_default();
    let name = path.rsplit('/').next().unwrap_or_default();
    percent_decode_str(name).decode_utf8_lossy().into_owned()
}

/// The files of a project's page, in either of its forms.
pub fn read_page(page: &[u8]) -> Result<Vec<IndexedFile>, String> {
    if page.trim_ascii_start().starts_with(b"{") {
        read_json(page)
    } else {
        read_html(page).map_err(|error| format!("it cannot be read: {error}"))
    }
}

fn read_json(page: &[u8]) -> Result<Vec<IndexedFile>, String> {
    #[derive(Deserialize)]
    struct Page {
        files: Vec<File>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct File {
        filename: String,
        url: String,
        #[serde(default)]
        hashes: HashMap<String, String>,
        core_metadata: Option<Value>,
        dist_info_metadata: Option<Value>,
    }
    let indexed = |file: File| IndexedFile {
        name: file.filename,
        link: file.url,
        hashes: (file.hashes.iter())
            .flat_map(|(algorithm, value)| format!("{algorithm}:{value}").parse())
            .collect(),
        has_metadata: (file.core_metadata.or(file.dist_info_metadata))
            .is_some_and(|it| it != false),
    };
    Ok(json::<Page>(page)?.files.into_iter().map(indexed).collect())
}

fn read_html(page: &[u8]) -> Result<Vec<IndexedFile>, lol_html::errors::RewritingError> {
    let files = RefCell::new(Vec::new());
    let anchors = element!("a[href]", |anchor| {
        let link = anchor.get_attribute("href").unwrap_or_default();
        let link = quick_xml::escape::unescape(&link).map_or(link.clone(), Into::into);
        let hash = link
            .split_once('#')
            .map(|(_, hash)| hash.replacen('=', ":", 1));
        let metadata = ["data-core-metadata", "data-dist-info-metadata"];
        let metadata = metadata
            .into_iter()
            .find_map(|name| anchor.get_attribute(name));
        files.borrow_mut().push(IndexedFile {
            name: file_name(&link),
            hashes: hash.iter().flat_map(|hash| hash.parse()).collect(),
            has_metadata: metadata.is_some_and(|value| value != "false"),
            link,
        });
        Ok(())
    });
    let settings = Settings::new().append_element_content_handler(anchors);
    let mut parser = HtmlRewriter::new(settings, |_: &[u8]| ());
    parser.write(page)?;
    parser.end()?;
    Ok(files.take())
}
