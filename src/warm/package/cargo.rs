//! A crate: the registry's `config.json`, the crate's index file, and its download.

use serde::Deserialize;

use super::client::{Done, MirrorClient, json};
use crate::warm::Destination;

#[derive(Deserialize)]
struct RegistryConfig {
    dl: String,
}

#[derive(Deserialize)]
struct IndexLine {
    name: String,
    vers: String,
    cksum: String,
}

/// The directories of a crate's index file. `name` is ASCII.
fn prefix(name: &str) -> String {
    match name.len() {
        length @ ..=2 => length.to_string(),
        3 => format!("3/{}", &name[..1]),
        _ => format!("{}/{}", &name[..2], &name[2..4]),
    }
}

pub async fn warm(client: &MirrorClient<'_, impl Destination>) -> Done {
    let package = &client.request.package;
    let config = client.at("config.json");
    let RegistryConfig { dl } = client.index(&config, |_, body| json(body)).await?;

    let (lower, wanted) = (package.name.to_ascii_lowercase(), package.version.clone());
    let index = client.at(format!("{}/{lower}", prefix(&lower)));
    let name = lower.clone();
    // Like cargo, this passes over the lines that it cannot read.
    let find = move |_: &_, body: &[u8]| {
        let mut lines = body
            .split(|&byte| byte == b'\n')
            .flat_map(json::<IndexLine>);
        Ok(lines.find(|line| line.vers == wanted && line.name.eq_ignore_ascii_case(&name)))
    };
    let line = client.index(&index, find).await?;
    let line = line.ok_or_else(|| client.lacks_version(&index))?;

    let markers = [
        ("{crate}", &line.name),
        ("{version}", &line.vers),
        ("{prefix}", &prefix(&line.name)),
        ("{lowerprefix}", &prefix(&lower)),
        ("{sha256-checksum}", &line.cksum),
    ];
    let link = if markers.iter().any(|(marker, _)| dl.contains(marker)) {
        (markers.iter()).fold(dl, |link, (marker, value)| link.replace(marker, value))
    } else {
        format!("{dl}/{}/{}/download", line.name, line.vers)
    };
    client
        .file(client.follow(&config, &link)?, &package.hashes)
        .await
}
