//! An npm package: its packument in both forms, and its tarball.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use super::client::{Done, MirrorClient, json};
use super::platform;
use crate::warm::Destination;

const ABBREVIATED: &str =
    "application/vnd.npm.install-v1+json; q=1.0, application/json; q=0.8, */*";
const FULL: &str = "application/json";

#[derive(Deserialize)]
struct Packument {
    #[serde(default)]
    versions: HashMap<String, Version>,
}

/// Old packages have fields of any shape.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    dist: Value,
    os: Value,
    cpu: Value,
}

fn words(list: &Value) -> Vec<&str> {
    let list = list
        .as_array()
        .map_or(std::slice::from_ref(list), Vec::as_slice);
    list.iter().filter_map(Value::as_str).collect()
}

pub async fn warm(client: &MirrorClient<'_, impl Destination>, at_usual_path: bool) -> Done {
    let package = &client.request.package;
    let (name, wanted) = (&package.name, package.version.clone());
    let packument = client.at(name.replace('/', "%2f"));
    let index = packument.clone().accepting(ABBREVIATED);
    let find = move |_: &_, body: &[u8]| Ok(json::<Packument>(body)?.versions.remove(&wanted));
    let version = client.index(&index, find).await?;
    let version = version.ok_or_else(|| client.lacks_version(&index))?;
    let _: Done = client.store(&packument.accepting(FULL)).await;

    let (systems, processors) = (words(&version.os), words(&version.cpu));
    if !platform::any(&client.request.platforms, |it| {
        it.runs_npm(&systems, &processors)
    }) {
        return Ok(());
    }
    let link = version.dist["tarball"].as_str();
    let linked = client.follow(&index, link.ok_or_else(|| client.lacks_version(&index))?)?;
    let base_name = name.rsplit('/').next().unwrap_or_default();
    let usual = client.at(format!("{name}/-/{base_name}-{}.tgz", package.version));
    let needs_both = at_usual_path && usual != linked;
    client.file(linked, &package.hashes).await?;
    if needs_both {
        client.file_if_there(usual, &package.hashes).await?;
    }
    Ok(())
}
