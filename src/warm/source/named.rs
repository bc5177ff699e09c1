//! An image or a model, named on the command line: `oci://NAME:TAG` or `hf://REPO@REVISION`.

use super::choice::{Mirrors, only};
use crate::inspect::MirrorSummary;
use crate::mirror::Kind;
use crate::warm::package::{Form, Hash, Package};

type Named<'a> = Result<(&'a MirrorSummary, Package), String>;

/// None if `source` is something else.
pub fn parse<'a>(source: &str, mirrors: &'a Mirrors) -> Option<Named<'a>> {
    let (scheme, rest) = source.trim().split_once("://")?;
    let named = match &scheme.to_ascii_lowercase()[..] {
        "oci" | "docker" => image(rest, mirrors),
        "hf" => model(rest, mirrors),
        _ => return None,
    };
    Some(named.and_then(|(mirror, package)| package.validate().map(|()| (mirror, package))))
}

fn package(name: &str, version: &str, form: Form) -> Package {
    Package {
        name: name.to_owned(),
        version: version.to_owned(),
        hashes: Vec::new(),
        form,
    }
}

fn image<'a>(text: &str, mirrors: &'a Mirrors) -> Named<'a> {
    let (text, digest) = match text.split_once('@') {
        Some((text, digest)) => (text, Some(digest)),
        None => (text, None),
    };
    // The error would quote what may be a password.
    let digest = digest.map(str::parse::<Hash>).transpose();
    let digest = digest.map_err(|_| "what follows @ must be a whole digest, such as sha256:...")?;
    let tagged = text.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let (mut name, tag) = tagged.unwrap_or((text, "latest"));

    let mut mirrors = mirrors.of_kind(Kind::Oci)?;
    let is_host = |first: &str| first.contains(['.', ':']) || first == "localhost";
    if let Some((registry, rest)) = name.split_once('/').filter(|(first, _)| is_host(first)) {
        mirrors.retain(|mirror| {
            mirror.host.as_deref() == Some(registry)
                || mirror.origin_authority() == registry
                || mirror.site().split('/').nth(2) == Some(registry)
        });
        if mirrors.is_empty() {
            return Err(format!(
                "no mirror has {registry} as its host or origin; leave it out of the name"
            ));
        }
        name = rest;
    }
    let below = |mirror: &&'a MirrorSummary| {
        let prefix = mirror
            .repository_prefix()
            .filter(|prefix| !prefix.is_empty())?;
        Some((*mirror, name.strip_prefix(prefix)?))
    };
    let (mirror, name) = match mirrors
        .iter()
        .filter_map(below)
        .min_by_key(|(_, rest)| rest.len())
    {
        Some(found) => found,
        None => (only(&mirrors)?, name),
    };
    let reference = digest.map_or_else(|| tag.to_owned(), String::from);
    Ok((mirror, package(name, &reference, Form::Image)))
}

fn model<'a>(text: &str, mirrors: &'a Mirrors) -> Named<'a> {
    let (name, revision) = text.split_once('@').unwrap_or((text, "main"));
    let (name, form) = match name.trim_end_matches('/') {
        name if let Some(name) = name.strip_prefix("datasets/") => (name, Form::Dataset),
        name => (name.strip_prefix("models/").unwrap_or(name), Form::Model),
    };
    if name.matches('/').count() > 1 {
        return Err(
            "name a whole repository, as hf://OWNER/NAME or hf://datasets/OWNER/NAME".to_owned(),
        );
    }
    let revision = percent_encoding::percent_decode_str(revision).decode_utf8_lossy();
    let mirror = only(&mirrors.of_kind(Kind::Huggingface)?)?;
    Ok((mirror, package(name, &revision, form)))
}
