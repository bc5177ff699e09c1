//! An image: its tag, its manifests for the wanted platforms, and their blobs.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use super::client::{Done, MirrorClient, json};
use super::{Hash, Platform, platform};
use crate::warm::Destination;
use crate::warm::resource::Resource;

const MANIFESTS: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";
/// On an attestation, the digest of the image that it is about. Docker pulls them together.
const ATTESTS_TO: &str = "vnd.docker.reference.digest";
const MOST_MANIFESTS: usize = 1000;

/// An image's manifest, or an index of them.
#[derive(Deserialize)]
struct Manifest {
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
struct Descriptor {
    digest: Hash,
    platform: Option<StatedPlatform>,
    annotations: Option<HashMap<String, String>>,
    /// A foreign layer's, which the registry need not have.
    urls: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct StatedPlatform {
    os: String,
    architecture: String,
    variant: Option<String>,
}

impl Descriptor {
    fn platform(&self) -> Option<Platform> {
        self.platform.as_ref().map(|stated| Platform {
            os: stated.os.clone(),
            architecture: stated.architecture.clone(),
            variant: stated.variant.clone().filter(|variant| !variant.is_empty()),
        })
    }

    fn attests_to(&self) -> Option<&String> {
        self.annotations.as_ref()?.get(ATTESTS_TO)
    }

    fn is_for(&self, wanted: &Platform) -> bool {
        self.platform().is_none_or(|own| wanted.runs_image(&own))
    }
}

pub async fn warm(client: &MirrorClient<'_, impl Destination>) -> Done {
    let package = &client.request.package;
    let api = if client.mirror.repository_prefix().is_some() {
        ""
    } else {
        "v2/"
    };
    let at = |kind: &str, name: &str| client.at(format!("{api}{}/{kind}/{name}", package.name));
    let manifest_at = |reference: &str| at("manifests", reference).accepting(MANIFESTS);

    let mut reference = package.version.clone();
    if !reference.contains(':') {
        let digest = |headers: &http::HeaderMap, _: &[u8]| {
            let digest = headers.get("docker-content-digest");
            Ok(digest.and_then(|digest| digest.to_str().ok()?.parse::<Hash>().ok()))
        };
        let digest = client
            .index(&manifest_at(&reference).head(), digest)
            .await?;
        reference = digest.map_or(reference, String::from);
    }

    let (mut seen, mut unread, mut blobs) = (HashSet::new(), vec![reference], Vec::new());
    while let Some(reference) = unread.pop() {
        let resource = manifest_at(&reference);
        if !seen.insert(reference) {
            continue;
        }
        if seen.len() > MOST_MANIFESTS {
            return Err(client.fail(
                &resource,
                format!("the image has over {MOST_MANIFESTS} manifests"),
            ));
        }
        match client
            .index(&resource, |_, body| json::<Manifest>(body))
            .await
        {
            Ok(Manifest {
                manifests: Some(listed),
                ..
            }) => unread.extend(chosen(client, &resource, &listed)),
            Ok(Manifest {
                config,
                layers: Some(layers),
                ..
            }) => blobs.extend(config.into_iter().chain(layers)),
            Ok(_) => {
                _ = client.fail(
                    &resource,
                    "it lists neither layers nor manifests".to_owned(),
                )
            }
            Err(_) => {}
        }
    }
    // The mirror checks each against the digest in its URL.
    let store = async |blob: Descriptor| {
        let resource = at("blobs", &blob.digest.to_string());
        if blob.urls.is_some_and(|urls| !urls.is_empty()) {
            client.store_if_there(&resource).await;
            return Ok(());
        }
        client.store(&resource).await
    };
    client.for_each(blobs, store).await;
    Ok(())
}

/// The digests of an index's images for the wanted platforms, and of their attestations.
fn chosen(
    client: &MirrorClient<'_, impl Destination>,
    index: &Resource,
    listed: &[Descriptor],
) -> Vec<String> {
    let wanted = &client.request.platforms;
    let images = || listed.iter().filter(|it| it.attests_to().is_none());
    for missing in wanted
        .iter()
        .filter(|it| !images().any(|image| image.is_for(it)))
    {
        let present = Vec::from_iter(images().filter_map(Descriptor::platform).map(String::from));
        let cause = format!(
            "it has no image for {missing}; --platform may be {}",
            present.join(", ")
        );
        client.fail(index, cause);
    }
    let images = images().filter(|image| platform::any(wanted, |it| image.is_for(it)));
    let images: HashSet<_> = images.map(|image| image.digest.to_string()).collect();
    let is_chosen =
        |it: &&Descriptor| images.contains(it.attests_to().unwrap_or(&it.digest.to_string()));
    listed
        .iter()
        .filter(is_chosen)
        .map(|it| it.digest.to_string())
        .collect()
}
