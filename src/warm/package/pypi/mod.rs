//! A Python package: its project page, and one version's files with their `.metadata`.

mod page;

use pep440_rs::{Version, VersionSpecifier};

use super::client::{Done, MirrorClient};
use super::{Hash, LockedFile, platform};
use crate::mirror::normalised_project;
use crate::warm::Destination;
use crate::warm::resource::Resource;
use page::IndexedFile;
pub use page::{file_name, read_page};

/// As pip and uv ask.
const JSON_OR_HTML: &str = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html; q=0.1, text/html; q=0.01";
const SOURCE_ENDINGS: [&str; 6] = [".tar.gz", ".zip", ".tar.bz2", ".tar.xz", ".tgz", ".tar"];

fn version_in<'a>(file_name: &'a str, project: &str) -> Option<&'a str> {
    if file_name.ends_with(".whl") {
        return file_name.split('-').nth(1);
    }
    let stem = SOURCE_ENDINGS
        .iter()
        .find_map(|end| file_name.strip_suffix(end))?;
    let mut halves = stem.match_indices('-').map(|(at, _)| stem.split_at(at));
    halves.find_map(|(name, rest)| (normalised_project(name) == project).then(|| &rest[1..]))
}

/// As `==` has it: 1.0 is also 1.0.0 and 1.0+cpu.
fn is_version(pinned: &str, found: &str) -> bool {
    match (pinned.parse::<Version>(), found.parse()) {
        (Ok(pinned), Ok(found)) => VersionSpecifier::equals_version(pinned).contains(&found),
        _ => pinned.eq_ignore_ascii_case(found),
    }
}

pub(super) async fn warm(
    client: &MirrorClient<'_, impl Destination>,
    locked: &[LockedFile],
) -> Done {
    let package = &client.request.package;
    let (project, pinned) = (
        normalised_project(&package.name).into_owned(),
        package.version.clone(),
    );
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
