//! A Python package: its project page, and one version's files with their `.metadata`.

use std::cell::RefCell;
use std::collections::HashMap;

use lol_html::{HtmlRewriter, Settings, element};
use pep440_rs::{Version, VersionSpecifier};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::Value;

use super::client::{Done, MirrorClient, json};
use super::{Hash, LockedFile, platform};
use crate::warm::Destination;
use crate::warm::run::Resource;

/// As pip and uv ask.
const JSON_OR_HTML: &str = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html; q=0.1, text/html; q=0.01";
const SOURCE_ENDINGS: [&str; 6] = [".tar.gz", ".zip", ".tar.bz2", ".tar.xz", ".tgz", ".tar"];

/// A file on a project's page.
#[derive(Debug, PartialEq)]
pub struct IndexedFile {
    pub name: String,
    pub link: String,
    pub hashes: Vec<Hash>,
    pub has_metadata: bool,
}

/// A name as the index spells it.
pub fn normalised(name: &str) -> String {
    let words = name.split(['-', '_', '.']).filter(|word| !word.is_empty());
    Vec::from_iter(words).join("-").to_ascii_lowercase()
}

pub fn file_name(link: &str) -> String {
    let path = link.split(['#', '?']).next().unwrap_or_default();
    let name = path.rsplit('/').next().unwrap_or_default();
    percent_decode_str(name).decode_utf8_lossy().into_owned()
}

fn version_in<'a>(file_name: &'a str, project: &str) -> Option<&'a str> {
    if file_name.ends_with(".whl") {
        return file_name.split('-').nth(1);
    }
    let stem = SOURCE_ENDINGS
        .iter()
        .find_map(|end| file_name.strip_suffix(end))?;
    let mut halves = stem.match_indices('-').map(|(at, _)| stem.split_at(at));
    halves.find_map(|(name, rest)| (normalised(name) == project).then(|| &rest[1..]))
}

/// As `==` has it: 1.0 is also 1.0.0 and 1.0+cpu.
fn is_version(pinned: &str, found: &str) -> bool {
    match (pinned.parse::<Version>(), found.parse()) {
        (Ok(pinned), Ok(found)) => VersionSpecifier::equals_version(pinned).contains(&found),
        _ => pinned.eq_ignore_ascii_case(found),
    }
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

pub(super) async fn warm(
    client: &MirrorClient<'_, impl Destination>,
    locked: &[LockedFile],
) -> Done {
    let package = &client.request.package;
    let (project, pinned) = (normalised(&package.name), package.version.clone());
    let index = client.at(format!("{project}/")).accepting(JSON_OR_HTML);
    let names = Vec::from_iter(locked.iter().map(|file| file.name.clone()));
    let of_version = move |_: &_, page: &[u8]| {
        let mut files = read_page(page)?;
        files.retain(|file| {
            names.contains(&file.name)
                || version_in(&file.name, &project).is_some_and(|it| is_version(&pinned, it))
        });
        Ok(files)
    };
    let files = client.index(&index, of_version).await?;
    if files.is_empty() {
        return Err(client.lacks_version(&index));
    }
    let release = Release {
        client,
        index,
        files,
    };
    // A resolver may read the metadata of any wheel, whichever it will install.
    let described = release.files.iter().filter(|file| file.has_metadata);
    client
        .for_each(described, |file| release.metadata(file))
        .await;
    if !locked.is_empty() {
        client.for_each(locked, |file| release.locked(file)).await;
    } else if package.hashes.is_empty() {
        client
            .for_each(&release.files, |file| release.file(file, &[]))
            .await;
    } else {
        release.by_hash(&package.hashes).await;
    }
    Ok(())
}

/// The files of one version.
struct Release<'a, C> {
    client: &'a MirrorClient<'a, C>,
    index: Resource,
    files: Vec<IndexedFile>,
}

impl<C: Destination> Release<'_, C> {
    fn is_wanted(&self, file: &IndexedFile) -> bool {
        let tags = file
            .name
            .strip_suffix(".whl")
            .and_then(|stem| stem.rsplit('-').next());
        tags.is_none_or(|tags| {
            platform::any(&self.client.request.platforms, |it| it.runs_wheel(tags))
        })
    }

    async fn metadata(&self, file: &IndexedFile) -> Done {
        let link = file.link.split('#').next().unwrap_or_default();
        let metadata = self
            .client
            .follow(&self.index, &format!("{link}.metadata"))?;
        self.client.store(&metadata).await
    }

    async fn file(&self, file: &IndexedFile, hashes: &[Hash]) -> Done {
        if !self.is_wanted(file) {
            return Ok(());
        }
        self.client
            .file(self.client.follow(&self.index, &file.link)?, hashes)
            .await
    }

    async fn locked(&self, locked: &LockedFile) -> Done {
        match self.files.iter().find(|file| file.name == locked.name) {
            Some(file) => self.file(file, locked.hash.as_slice()).await,
            None => {
                Err((self.client).fail(&self.index, format!("the index has no {}", locked.name)))
            }
        }
    }

    /// Requirements give hashes and no names. A file with another hash is merely one that they do not
    /// allow, as long as each of their hashes has its file. Otherwise it has taken that file's place.
    async fn by_hash(&self, hashes: &[Hash]) {
        let lists = |file: &IndexedFile, hash: &Hash| file.hashes.iter().any(|it| it.matches(hash));
        let (listed, others): (Vec<_>, Vec<_>) =
            (self.files.iter()).partition(|file| hashes.iter().any(|hash| lists(file, hash)));
        let mut unmet = Vec::from_iter(hashes);
        unmet.retain(|hash| !listed.iter().any(|file| lists(file, hash)));
        self.client
            .for_each(listed, |file| self.file(file, hashes))
            .await;

        let mut strangers = Vec::new();
        for file in others.into_iter().filter(|file| self.is_wanted(file)) {
            if unmet.is_empty() {
                break;
            }
            let Ok(resource) = self.client.follow(&self.index, &file.link) else {
                continue;
            };
            match self.client.hashed(resource, hashes).await {
                Ok(file) if hashes.iter().any(|hash| file.has(hash)) => {
                    unmet.retain(|hash| !file.has(hash));
                    let _: Done = self.client.settle(file, hashes).await;
                }
                hashed => strangers.extend(hashed),
            }
        }
        if !unmet.is_empty() {
            self.client
                .for_each(strangers, |file| self.client.settle(file, hashes))
                .await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_files_version_is_found_however_its_name_is_spelled() {
        for (file_name, version) in [
            ("my_pkg-1.0-1-py3-none-any.whl", Some("1.0")),
            ("My.Pkg-1.0.post1.tar.gz", Some("1.0.post1")),
            ("my-pkg-1.0-rc1.zip", Some("1.0-rc1")),
            ("my-other-1.0.tar.gz", None),
            ("my_pkg-1.0-py2.7.egg", None),
        ] {
            assert_eq!(version_in(file_name, "my-pkg"), version);
        }
        assert!(is_version("1.0", "1.0.0") && is_version("1.0", "1.0+cpu"));
        assert!(is_version("1.0rc1", "1.0-rc1") && is_version("odd", "ODD"));
        assert!(!is_version("1.0", "1.0.1") && !is_version("1.0+cpu", "1.0+gpu"));
    }
}
