//! Which mirror serves a package.
//!
//! A registry that is a mirror's origin, or the mirror itself, goes to that mirror. But a lockfile
//! often names a registry that the origin only relays. So its most used one is taken to be the
//! default, and goes to the one mirror of its kind that stands for no other registry in the file.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use url::{Position, Url};

use super::lockfile::Registry;
use crate::config::HostPattern;
use crate::inspect::MirrorSummary;
use crate::mirror::Kind;

/// The mirrors that may be used, or why there are none.
#[derive(Clone)]
pub struct Mirrors(pub Result<Vec<MirrorSummary>, &'static str>);

impl Mirrors {
    pub fn of_kind(&self, kind: Kind) -> Result<Vec<&MirrorSummary>, String> {
        let all = self.0.as_ref().map_err(|cause| cause.to_string())?;
        let mirrors = Vec::from_iter(all.iter().filter(|mirror| mirror.kind == kind));
        if mirrors.is_empty() {
            return Err(format!(
                "there is no {kind} mirror to warm; give --config a file with a route that has mirror = \"{kind}\""
            ));
        }
        Ok(mirrors)
    }
}

pub fn only<'a>(mirrors: &[&'a MirrorSummary]) -> Result<&'a MirrorSummary, String> {
    if let [one] = mirrors {
        return Ok(one);
    }
    let names = Vec::from_iter(mirrors.iter().map(|mirror| &mirror.name[..]));
    Err(format!(
        "several mirrors could serve it; choose one with --mirror: {}",
        names.join(", ")
    ))
}

/// A URL with no scheme or credentials, and with a final slash.
fn place(url: &str) -> Option<String> {
    let url = Url::parse(url).ok()?;
    Some(format!(
        "{}/",
        url[Position::BeforeHost..Position::AfterPath].trim_end_matches('/')
    ))
}

fn authority(place: &str) -> &str {
    place.split('/').next().unwrap_or_default()
}

fn is_origin(mirror: &MirrorSummary, at: &str) -> bool {
    place(&mirror.origin).is_some_and(|origin| at.starts_with(&origin))
}

fn is_file_host(mirror: &MirrorSummary, at: &str) -> bool {
    let matches = |host: &String| {
        host == authority(at)
            || host
                .parse::<HostPattern>()
                .is_ok_and(|it| it.matches(authority(at)))
    };
    mirror.file_hosts.iter().any(matches)
}

/// The cache may have had another address when the lockfile was made, but hardly another path.
fn is_mirror(mirror: &MirrorSummary, at: &str) -> bool {
    let is_below = |base: String| place(&base).is_some_and(|base| at.starts_with(&base));
    is_below(mirror.base()) || mirror.path != "/" && at[authority(at).len()..] == mirror.path
}

/// The mirrors for the registries of one lockfile.
pub struct Choice<'a> {
    mirrors: Vec<&'a MirrorSummary>,
    /// The registry that is taken to be the default, if the file names it.
    assumed: Option<String>,
    /// None if every mirror stands for another registry.
    default: Option<Result<&'a MirrorSummary, String>>,
}

impl<'a> Choice<'a> {
    pub fn new<'r>(
        mirrors: Vec<&'a MirrorSummary>,
        registries: impl Iterator<Item = &'r Registry>,
    ) -> Choice<'a> {
        let (mut uses, mut has_default) = (BTreeMap::<String, u64>::new(), false);
        for registry in registries {
            match registry {
                Registry::Default => has_default = true,
                Registry::At(url) => *uses.entry(place(url).unwrap_or_default()).or_default() += 1,
                Registry::File(_) => {}
            }
        }
        let mut free = mirrors.clone();
        free.retain(|mirror| !uses.keys().any(|at| is_origin(mirror, at)));
        // What names no registry comes from whichever its client uses, and that may be one of the others.
        if has_default && free.is_empty() {
            free.clone_from(&mirrors);
        }
        let mut choice = Choice {
            default: (!free.is_empty()).then(|| only(&free)),
            mirrors,
            assumed: None,
        };
        // The uses of a free mirror under its own address show what its registry is, and so compete.
        let is_free = |mirror: &MirrorSummary| free.iter().any(|it| it.name == mirror.name);
        let most_used = (uses.into_iter())
            .filter(|(at, _)| !has_default && choice.known(at).is_none_or(is_free))
            .max_by_key(|(at, uses)| (*uses, choice.known(at).is_some()));
        choice.assumed = most_used
            .map(|(at, _)| at)
            .filter(|at| choice.known(at).is_none());
        choice
    }

    /// What has been assumed, for the user to see.
    pub fn assumption(&self) -> Option<String> {
        let (at, mirror) = (
            self.assumed.as_ref()?,
            self.default.as_ref()?.as_ref().ok()?,
        );
        Some(format!(
            "the packages from {} are asked of the mirror {}",
            authority(at),
            mirror.name
        ))
    }

    fn known(&self, at: &str) -> Option<&'a MirrorSummary> {
        let by = |test: fn(&MirrorSummary, &str) -> bool| {
            let mirrors = self.mirrors.iter().filter(|mirror| test(mirror, at));
            mirrors
                .min_by_key(|mirror| Reverse(mirror.origin.len()))
                .copied()
        };
        by(is_origin)
            .or_else(|| by(is_mirror))
            .or_else(|| by(is_file_host))
    }

    /// The inner error says where a package comes from that no mirror serves.
    pub fn mirror(&self, registry: &Registry) -> Result<Result<&'a MirrorSummary, String>, String> {
        let at = match registry {
            Registry::Default => None,
            Registry::At(url) | Registry::File(url) => Some(place(url).unwrap_or_default()),
        };
        if let Some(mirror) = at.as_ref().and_then(|at| self.known(at)) {
            return Ok(Ok(mirror));
        }
        match &self.default {
            Some(default) if at.is_none() || at == self.assumed => default.clone().map(Ok),
            _ => Ok(Err(format!(
                "from {}, which no mirror serves",
                authority(&at.unwrap_or_default())
            ))),
        }
    }
}
