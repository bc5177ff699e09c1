//! Container registries (the OCI distribution specification).

use std::sync::LazyLock;

use http::{HeaderMap, HeaderValue};

use super::table::{Life, Row, Table, accepts};

const DIGEST: &str = "(?:sha256:(?<sha256>[0-9a-f]{64})|sha512:(?<sha512>[0-9a-f]{128}))$";
const DIGEST_HEADER: &str = "docker-content-digest";
const MANIFEST_TYPES: [&str; 4] = [
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
];

pub static TABLE: LazyLock<Table> = LazyLock::new(|| Table {
    is_registry: true,
    kept_headers: &[DIGEST_HEADER],
    ..Table::of([
        Row::new("blobs", Life::Fixed, &format!("/blobs/{DIGEST}")),
        Row::new(
            "manifests by digest",
            Life::Fixed,
            &format!("/manifests/{DIGEST}"),
        )
        .with(|row| row.form = Some(|_| listing(&MANIFEST_TYPES))),
        Row::new("tags", Life::Moving, "/manifests/[^/]+$").with(|row| {
            row.form = Some(form);
            row.alias = Some(by_digest);
        }),
        Row::new("the version check", Life::Moving, "^(?:v2/?)?$").with(|row| row.is_probe = true),
        Row::new(
            "lists",
            Life::Moving,
            "/tags/list$|/referrers/[^/]+$|(?:^|/)_catalog$",
        )
        .with(|row| row.has_pages = true),
        Row::new(
            "blobs by another digest",
            Life::Moving,
            "/blobs/[a-z0-9]+:[^/]+$",
        ),
        Row::refused("other paths", ""),
    ])
});

/// A client that names none of the types takes any.
fn form(request: &HeaderMap) -> HeaderValue {
    let named = Vec::from_iter(MANIFEST_TYPES.into_iter().filter(|it| accepts(request, it)));
    listing(if named.is_empty() {
        &MANIFEST_TYPES
    } else {
        &named
    })
}

fn listing(types: &[&str]) -> HeaderValue {
    HeaderValue::try_from(types.join(", ")).expect("media types are valid in a header")
}

fn by_digest(rest: &str, answer: &HeaderMap) -> Option<String> {
    let digest = answer.get(DIGEST_HEADER)?.to_str().ok()?;
    let (manifests, _tag) = rest.split('?').next()?.rsplit_once('/')?;
    let is_plain = digest
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b':');
    is_plain.then(|| format!("{manifests}/{digest}"))
}
