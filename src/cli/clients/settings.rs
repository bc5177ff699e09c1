//! What each client needs to be told.

use std::collections::BTreeMap;

use clap::ValueEnum;
use serde::Serialize;
use serde_json::json;
use url::{Position, Url};

use crate::inspect::MirrorSummary;
use crate::mirror::Kind;

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, strum::Display)]
#[value(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Client {
    Pip,
    Uv,
    Npm,
    Pnpm,
    Yarn,
    Cargo,
    Go,
    #[value(alias = "maven")]
    Mvn,
    #[value(aliases = ["mamba", "micromamba"])]
    Conda,
    #[value(aliases = ["huggingface", "hf"])]
    HuggingfaceHub,
    #[value(alias = "apt-get")]
    Apt,
    Docker,
    Containerd,
    #[value(aliases = ["skopeo", "buildah"])]
    Podman,
}

/// How one client uses one mirror.
#[derive(Serialize)]
pub struct Settings {
    pub client: Client,
    pub mirror: String,
    pub url: String,
    pub variables: BTreeMap<&'static str, String>,
    pub file: Option<File>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct File {
    pub path: String,
    /// To be added to whatever else it has.
    pub contents: String,
}

impl Client {
    pub fn kind(self) -> Kind {
        match self {
            Client::Pip | Client::Uv => Kind::Pypi,
            Client::Npm | Client::Pnpm | Client::Yarn => Kind::Npm,
            Client::Cargo => Kind::Cargo,
            Client::Go => Kind::Go,
            Client::Mvn => Kind::Maven,
            Client::Conda => Kind::Conda,
            Client::HuggingfaceHub => Kind::Huggingface,
            Client::Apt => Kind::Apt,
            Client::Docker | Client::Containerd | Client::Podman => Kind::Oci,
        }
    }

    /// `mirrors` are all of its kind. Most clients have room for one, and get the first.
    pub fn settings(self, mirrors: &[&MirrorSummary]) -> Vec<Settings> {
        let takes_all = matches!(self, Client::Apt | Client::Containerd | Client::Podman);
        let mut all = Vec::from_iter(mirrors.iter().map(|mirror| Settings::new(self, mirror)));
        if !takes_all && all.len() > 1 {
            let others = Vec::from_iter(all.drain(1..).map(|other| other.mirror));
            let note = format!(
                "This is the mirror {}. --mirror may also be {}.",
                all[0].mirror,
                others.join(", ")
            );
            all[0].notes.push(note);
        }
        all
    }
}

/// A TOML string.
fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// A site's host and port, and its host alone.
fn names_of(site: &str) -> (String, String) {
    let names = |url: Url| {
        [Position::AfterPort, Position::AfterHost]
            .map(|end| url[Position::BeforeHost..end].to_owned())
    };
    Url::parse(site).map(names).unwrap_or_default().into()
}

impl Settings {
    fn new(client: Client, mirror: &MirrorSummary) -> Settings {
        let url = mirror.base();
        let mut it = Settings {
            client,
            mirror: mirror.name.clone(),
            url: url.clone(),
            variables: BTreeMap::new(),
            file: None,
            notes: Vec::new(),
        };
        let (bare, is_plain) = (url.trim_end_matches('/'), url.starts_with("http:"));
        let (authority, host) = names_of(&url);
        match client {
            Client::Pip => {
                it.set("PIP_INDEX_URL", &url);
                it.variables.extend(is_plain.then_some(("PIP_TRUSTED_HOST", authority)));
            }
            Client::Uv => it.set("UV_DEFAULT_INDEX", &url),
            Client::Npm => it.set("npm_config_registry", &url),
            // Up to version 10, pnpm reads npm's.
            Client::Pnpm => ["npm_config_registry", "pnpm_config_registry"].into_iter().for_each(|name| it.set(name, &url)),
            // The first is for version 1.
            Client::Yarn => {
                it.set("YARN_REGISTRY", &url);
                it.set("YARN_NPM_REGISTRY_SERVER", bare);
                it.variables.extend(is_plain.then_some(("YARN_UNSAFE_HTTP_WHITELIST", host)));
            }
            Client::Cargo => it.write(
                "~/.cargo/config.toml",
                format!(
                    "[source.crates-io]\nreplace-with = \"larder\"\n\n[source.larder]\nregistry = {}",
                    quoted(&format!("sparse+{url}"))
                ),
            ),
            Client::Go => it.set("GOPROXY", bare),
            Client::Mvn => it.write(
                "~/.m2/settings.xml",
                format!(
                    "<settings>\n  <mirrors>\n    <mirror>\n      <id>larder</id>\n      <mirrorOf>central</mirrorOf>\n      \
                     <url>{}</url>\n    </mirror>\n  </mirrors>\n</settings>",
                    quick_xml::escape::escape(&url)
                ),
            ),
            Client::Conda => ["CONDA_CHANNEL_ALIAS", "MAMBA_CHANNEL_ALIAS"].into_iter().for_each(|name| it.set(name, bare)),
            Client::HuggingfaceHub => {
                it.set("HF_ENDPOINT", bare);
                // Xet's downloads would go around the cache.
                it.set("HF_HUB_DISABLE_XET", "1");
            }
            Client::Apt => {
                it.write("/etc/apt/sources.list", format!("deb {url} SUITE main"));
                it.note(format!("Put this URL in place of {}, here or in sources.list.d.", mirror.origin));
            }
            Client::Docker => it.docker(mirror),
            Client::Containerd => it.containerd(mirror),
            Client::Podman => it.podman(mirror),
        }
        it
    }

    fn set(&mut self, name: &'static str, value: &str) {
        self.variables.insert(name, value.to_owned());
    }

    fn write(&mut self, path: impl Into<String>, contents: String) {
        let path = path.into();
        self.file = Some(File { path, contents });
    }

    fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    /// What an image's name starts with to be pulled from this mirror, if a name can lead to it.
    fn image_prefix(&mut self, mirror: &MirrorSummary) -> Option<String> {
        let site = mirror.site();
        let (authority, host) = names_of(&site);
        let below = if mirror.path == "/" {
            Some("")
        } else {
            mirror.repository_prefix()
        };
        let is_routed = mirror.host.as_ref().is_none_or(|own| *own == host);
        let Some(below) = below.filter(|_| is_routed && site.ends_with(&authority)) else {
            self.note(format!(
                "It cannot use the mirror {}: it asks for /v2/ at the cache's own host name.",
                mirror.name
            ));
            return None;
        };
        if mirror.host.is_some() && mirror.public_url.is_none() {
            self.note(format!("The name {host} must lead to the cache."));
        }
        Some(
            format!("{authority}/{below}")
                .trim_end_matches('/')
                .to_owned(),
        )
    }

    fn docker(&mut self, mirror: &MirrorSummary) {
        let Some(prefix) = self.image_prefix(mirror) else {
            return;
        };
        let (mut config, site) = (json!({}), mirror.site());
        if site.starts_with("http:") {
            config["insecure-registries"] = json!([names_of(&site).0]);
        }
        if prefix.contains('/') {
            self.note(format!("Name images as {prefix}/NAME."));
        } else {
            config["registry-mirrors"] = json!([site]);
            self.note(format!("This covers Docker's default registry only. For another, name images as {prefix}/NAME."));
        }
        self.write("/etc/docker/daemon.json", format!("{config:#}"));
    }

    fn containerd(&mut self, mirror: &MirrorSummary) {
        // It names the registry in `?ns=`, so a route's host need not lead to the cache.
        let site = mirror.public_url.as_ref().unwrap_or(&mirror.listener);
        self.url = format!("{site}{}", mirror.path);
        let url = quoted(self.url.trim_end_matches('/'));
        let mut contents = format!("[host.{url}]\ncapabilities = [\"pull\", \"resolve\"]");
        if mirror.repository_prefix().is_some() {
            contents.push_str("\noverride_path = true");
        }
        let registry = registry_name(mirror);
        self.write(
            format!("/etc/containerd/certs.d/{registry}/hosts.toml"),
            contents,
        );
        self.note("The directory is named for the registry, as images name it.");
    }

    fn podman(&mut self, mirror: &MirrorSummary) {
        let Some(prefix) = self.image_prefix(mirror) else {
            return;
        };
        let contents = format!(
            "[[registry]]\nlocation = {}\n\n[[registry.mirror]]\nlocation = {}\ninsecure = {}",
            quoted(mirror.origin_authority()),
            quoted(&prefix),
            self.url.starts_with("http:")
        );
        self.write("/etc/containers/registries.conf.d/larder.conf", contents);
        self.note(
            "Also for skopeo and buildah. The first location is the registry, as images name it.",
        );
    }
}

/// A route's host is a registry's name, unless it is the cache's own.
fn registry_name(mirror: &MirrorSummary) -> &str {
    let public = mirror.public_url.as_deref().map(|url| names_of(url).1);
    let host = mirror
        .host
        .as_ref()
        .filter(|host| Some(*host) != public.as_ref());
    host.map_or(mirror.origin_authority(), String::as_str)
}
