//! An operating system and a processor, and what each kind of package calls them.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The names of one processor. The first is that of images, and the second npm's.
const PROCESSORS: [&[&str]; 7] = [
    &["amd64", "x64", "x86_64"],
    &["arm64", "arm64", "aarch64"],
    &["386", "ia32", "x86", "i386", "i686", "win32"],
    &["arm", "arm", "armv6l", "armv7l"],
    &["ppc64le", "ppc64", "powerpc64"],
    &["s390x", "s390x"],
    &["riscv64", "riscv64"],
];

/// As an image's index has it: `linux/arm/v7`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Platform {
    pub os: String,
    pub architecture: String,
    pub variant: Option<String>,
}

fn names_of(processor: &str) -> Option<&'static [&'static str]> {
    (PROCESSORS.into_iter()).find(|names| names.contains(&processor))
}

impl Platform {
    fn new(os: &str, processor: &str, variant: Option<&str>) -> Platform {
        Platform {
            os: if os == "macos" { "darwin" } else { os }.to_owned(),
            architecture: names_of(processor).map_or(processor, |it| it[0]).to_owned(),
            variant: variant.map(str::to_owned),
        }
    }

    pub fn of_this_machine() -> Platform {
        Platform::new(std::env::consts::OS, std::env::consts::ARCH, None)
    }

    pub(super) fn runs_image(&self, image: &Platform) -> bool {
        // An index leaves out a processor's first variant as often as not.
        let usual = match &image.architecture[..] {
            "amd64" => "v1",
            "arm64" => "v8",
            _ => "v7",
        };
        let variant = image.variant.as_deref().unwrap_or(usual);
        (&self.os, &self.architecture) == (&image.os, &image.architecture)
            && self.variant.as_deref().is_none_or(|own| own == variant)
    }

    /// By the `os` and `cpu` of an npm package, in which `!name` rules one out.
    pub(super) fn runs_npm(&self, systems: &[&str], processors: &[&str]) -> bool {
        let allows = |list: &[&str], own: &str| {
            !list.iter().any(|name| name.strip_prefix('!') == Some(own))
                && (list.iter().all(|name| name.starts_with('!'))
                    || list.iter().any(|name| *name == own || *name == "any"))
        };
        let os = if self.os == "windows" {
            "win32"
        } else {
            &self.os
        };
        let processor = names_of(&self.architecture).map_or(&self.architecture[..], |it| it[1]);
        allows(systems, os) && allows(processors, processor)
    }

    /// By the last part of a wheel's name, such as `manylinux_2_17_x86_64.manylinux2014_x86_64`.
    pub(super) fn runs_wheel(&self, tags: &str) -> bool {
        let os = match &self.os[..] {
            "darwin" => "macosx",
            "windows" => "win",
            os => os,
        };
        let own = [&self.architecture[..]];
        let processors = names_of(&self.architecture).unwrap_or(&own);
        tags.split('.').any(|tag| {
            let has_processor = processors.iter().any(|name| tag.ends_with(name));
            tag == "any" || tag.contains(os) && (has_processor || tag.contains("universal"))
        })
    }
}

/// No platform at all stands for every one.
pub(super) fn any(platforms: &[Platform], runs: impl Fn(&Platform) -> bool) -> bool {
    platforms.is_empty() || platforms.iter().any(runs)
}

impl FromStr for Platform {
    type Err = String;

    fn from_str(text: &str) -> Result<Platform, String> {
        let text = text.trim().to_ascii_lowercase();
        let is_word = |part: &&str| {
            !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let parts = Vec::from_iter(text.split('/'));
        match parts[..] {
            [os, processor, ref variant @ ..] if variant.len() < 2 && parts.iter().all(is_word) => {
                Ok(Platform::new(os, processor, variant.first().copied()))
            }
            _ => Err("a platform is written like linux/amd64 or linux/arm/v7".to_owned()),
        }
    }
}

impl Display for Platform {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.os, self.architecture)?;
        (self.variant.iter()).try_for_each(|variant| write!(formatter, "/{variant}"))
    }
}

impl TryFrom<String> for Platform {
    type Error = String;

    fn try_from(text: String) -> Result<Platform, String> {
        text.parse()
    }
}

impl From<Platform> for String {
    fn from(platform: Platform) -> String {
        platform.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn platform(text: &str) -> Platform {
        text.parse().unwrap()
    }

    #[test]
    fn wheels_are_told_by_system_and_processor() {
        for (own, tags, runs) in [
            ("linux/amd64", "any", true),
            (
                "linux/x86_64",
                "manylinux_2_17_x86_64.manylinux2014_x86_64",
                true,
            ),
            ("linux/amd64", "musllinux_1_2_x86_64", true),
            ("linux/amd64", "manylinux2014_aarch64", false),
            ("linux/amd64", "macosx_10_9_x86_64", false),
            ("linux/amd64", "win_amd64", false),
            ("linux/arm", "manylinux2014_aarch64", false),
            ("linux/386", "manylinux2014_x86_64", false),
            ("macos/arm64", "macosx_10_9_universal2", true),
            ("windows/386", "win32", true),
        ] {
            assert_eq!(platform(own).runs_wheel(tags), runs, "{own} {tags}");
        }
    }

    #[test]
    fn npm_lists_allow_and_rule_out() {
        let own = platform("linux/amd64");
        assert!(own.runs_npm(&[], &[]) && own.runs_npm(&["darwin", "linux"], &["x64"]));
        assert!(own.runs_npm(&["!win32"], &["any"]));
        assert!(!own.runs_npm(&["!linux"], &[]) && !own.runs_npm(&["linux"], &["arm64"]));
    }

    #[test]
    fn an_image_with_no_variant_has_the_usual_one() {
        let runs = |own, image| platform(own).runs_image(&platform(image));
        assert!(runs("linux/arm64/v8", "linux/arm64") && runs("linux/aarch64", "linux/arm64/v8"));
        assert!(!runs("linux/arm/v6", "linux/arm/v7") && !runs("linux/amd64", "windows/amd64"));
    }
}
