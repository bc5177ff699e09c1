//! A model or data set: what the hub's API says of one revision, and each of its files.

use http::HeaderMap;
use http::header::LINK;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use super::Form;
use super::client::{Done, MirrorClient, json};
use crate::warm::Destination;
use crate::warm::resource::Resource;

/// As `huggingface_hub` escapes a revision, and a file's path.
const IN_REVISION: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');
const IN_PATH: &AsciiSet = &IN_REVISION.remove(b'/');
/// A listing's query, as the client's versions from 1.0 and before it spell it.
const LISTINGS: [&str; 2] = ["recursive=true&expand=false", "recursive=True&expand=False"];
const MOST_PAGES: usize = 1000;

#[derive(Deserialize)]
struct Revision {
    sha: String,
    siblings: Option<Vec<Sibling>>,
}

#[derive(Deserialize)]
struct Sibling {
    rfilename: String,
}

#[derive(Deserialize)]
struct TreeEntry {
    #[serde(rename = "type")]
    kind: String,
    path: String,
}

pub async fn warm(client: &MirrorClient<'_, impl Destination>) -> Done {
    let package = &client.request.package;
    let (api, repository) = match package.form {
        Form::Dataset => (
            format!("api/datasets/{}", package.name),
            format!("datasets/{}", package.name),
        ),
        _ => (format!("api/models/{}", package.name), package.name.clone()),
    };
    let named = utf8_percent_encode(&package.version, IN_REVISION).to_string();
    let info = client.at(format!("{api}/revision/{named}"));
    let Revision {
        sha: commit,
        siblings,
    } = client.index(&info, |_, body| json(body)).await?;
    if commit.is_empty() || !commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(client.fail(&info, "it names no commit".to_owned()));
    }

    client.store_if_there(&client.at(&api)).await;
    client
        .store_if_there(&client.at(format!("{api}/revision/{commit}")))
        .await;
    let mut paths = Vec::from_iter(siblings.into_iter().flatten().map(|it| it.rfilename));
    for (revision, query) in [&commit, &named]
        .into_iter()
        .flat_map(|it| LISTINGS.map(|query| (it, query)))
    {
        let listed = list(client, client.at(format!("{api}/tree/{revision}?{query}"))).await;
        // In a large repository, the revision's own list is cut short.
        if *revision == commit {
            paths.extend(listed.unwrap_or_default());
        }
    }
    paths.sort_unstable();
    paths.dedup();

    let store = async |path: &String| {
        let path = utf8_percent_encode(path, IN_PATH);
        let at = |revision| client.at(format!("{repository}/resolve/{revision}/{path}"));
        client.store(&at(&commit)).await?;
        if named != commit {
            client.store(&at(&named).head()).await?;
        }
        Ok(())
    };
    client.for_each(&paths, store).await;
    Ok(())
}

/// Stores each page of a listing, if the hub has it, and gives its files.
async fn list(
    client: &MirrorClient<'_, impl Destination>,
    mut page: Resource,
) -> Done<Vec<String>> {
    let mut paths = Vec::new();
    if !client.store_if_there(&page).await {
        return Ok(paths);
    }
    for _ in 0..MOST_PAGES {
        let read = |headers: &HeaderMap, body: &[u8]| {
            Ok((json::<Vec<TreeEntry>>(body)?, next_page(headers)))
        };
        let (entries, next) = client.index(&page, read).await?;
        paths.extend(
            entries
                .into_iter()
                .filter(|it| it.kind == "file")
                .map(|it| it.path),
        );
        match next {
            Some(link) => page = client.follow(&page, &link)?,
            None => return Ok(paths),
        }
    }
    Err(client.fail(&page, format!("the listing has over {MOST_PAGES} pages")))
}

fn next_page(headers: &HeaderMap) -> Option<String> {
    let lines = headers.get_all(LINK).iter().flat_map(|line| line.to_str());
    let mut links = lines
        .flat_map(|line| line.split('<'))
        .filter_map(|link| link.split_once('>'));
    let (link, _) = links.find(|(_, rest)| rest.replace('"', "").contains("rel=next"))?;
    Some(link.to_owned())
}
