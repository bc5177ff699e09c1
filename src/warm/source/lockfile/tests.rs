use std::fmt::Write;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::warm::package::Form;

/// The fuzzer's seeds.
const SAMPLES: [(&str, Lockfile); 8] = [
    ("package-lock.json", Lockfile::Npm),
    ("package-lock-1.json", Lockfile::Npm),
    ("pnpm-lock.yaml", Lockfile::Pnpm),
    ("pnpm-lock-6.yaml", Lockfile::Pnpm),
    ("uv.lock", Lockfile::Uv),
    ("requirements.txt", Lockfile::Requirements),
    ("cargo.lock", Lockfile::Cargo),
    ("go.sum", Lockfile::GoSum),
];

fn sample(name: &str) -> String {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds/lockfiles");
    std::fs::read_to_string(directory.join(name)).unwrap()
}

fn detect(text: &str) -> Option<Lockfile> {
    Lockfile::detect("input", text.as_bytes()).ok()?
}

/// One line an entry, with the starts of its hashes.
fn entries(text: &str) -> Vec<String> {
    let describe = |Entry { line, item }| {
        let Item::Package(package, registry) = item else {
            return format!("{} {item:?}", line.unwrap_or(0));
        };
        let mut text = format!("{} {} {}", line.unwrap_or(0), package.name, package.version);
        let mut hashes = package.hashes;
        match package.form {
            Form::Python { files } => files.into_iter().for_each(|file| {
                write!(text, " {}", file.name).unwrap();
                hashes.extend(file.hash);
            }),
            Form::GoMod => text.push_str("/go.mod"),
            _ => {}
        }
        for hash in hashes {
            write!(text, " {}", hash.algorithm).unwrap();
        }
        format!("{text} {registry:?}")
    };
    let entries = detect(text).unwrap().parse(text).unwrap();
    entries.into_iter().map(describe).collect()
}

#[test]
fn package_locks_give_real_names_and_their_strongest_hashes() {
    assert_eq!(
        entries(&sample("package-lock.json")),
        [
            r#"8 @team/ui 2.0.0 sha512 At("https://npm.example.org")"#,
            "14 left 0.9.0 Default",
            r#"15 LeftOut("fork", "from git")"#,
            r#"16 left 1.0.0 sha512 At("https://npm.example.org")"#,
            r#"21 LeftOut("lib", "in the workspace")"#,
        ]
    );
    assert_eq!(
        entries(&sample("package-lock-1.json")),
        [
            "4 @team/ui 2.0.0 Default",
            r#"5 left 1.0.0 sha1 At("https://npm.example.org")"#,
            "11 pad 0.1.0 Default",
            r#"14 LeftOut("lib", "from a path")"#,
        ]
    );
}

#[test]
fn pnpm_locks_are_read_in_both_versions_and_after_a_first_document() {
    assert_eq!(
        entries(&sample("pnpm-lock.yaml")),
        [
            r#"12 LeftOut("lib", "in the workspace")"#,
            "19 @team/ui 2.0.0 sha512 Default",
            r#"23 LeftOut("fork", "from git")"#,
            r#"27 left 1.0.0 sha512 At("https://npm.example.org")"#,
        ]
    );
    assert_eq!(
        entries(&sample("pnpm-lock-6.yaml")),
        [
            r#"6 LeftOut("lib", "in the workspace")"#,
            "11 @team/ui 2.0.0 sha512 Default",
            r#"15 LeftOut("old", "from a path")"#,
        ]
    );
    let two = format!(
        "---\nlockfileVersion: '9.0'\n---\n{}",
        sample("pnpm-lock.yaml")
    );
    assert_eq!(entries(&two).len(), 4);
}

#[test]
fn uv_cargo_and_go_locks_give_their_packages() {
    assert_eq!(
        entries(&sample("uv.lock")),
        [
            r#"6 LeftOut("app", "in the workspace")"#,
            r#"12 my-pkg 1.0+cpu my_pkg-1.0+cpu.tar.gz my_pkg-1.0+cpu-py3-none-any.whl sha256 sha256 At("https://pypi.example.org/simple")"#,
        ]
    );
    assert_eq!(
        entries(&sample("cargo.lock")),
        [
            r#"4 LeftOut("app", "in the workspace")"#,
            "11 Leaf 1.0.0+build.1 sha256 Default",
            r#"17 LeftOut("fork", "from git")"#,
            r#"22 own 0.2.0 sha256 At("https://crates.example.org/index/")"#,
        ]
    );
    assert_eq!(
        entries(&sample("go.sum")),
        [
            "1 example.org/Team/leaf v1.0.0 h1 Default",
            "2 example.org/Team/leaf v1.0.0/go.mod h1 Default",
            "3 example.org/old v2.0.0+incompatible/go.mod h1 Default",
        ]
    );
}

#[test]
fn requirements_are_read_as_pip_reads_them_and_show_no_password() {
    assert_eq!(
        entries(&sample("requirements.txt")),
        [
            r#"2 IndexUrl("https://pypi.example.org/simple")"#,
            r#"4 Include { path: "base.txt", is_constraints: false }"#,
            "5 my-pkg 1.0 sha256 sha256 Default",
            "9 tiny 2.0.post1 Default",
            r#"10 Unpinned("loose")"#,
            r#"11 LeftOut("fork", "from git")"#,
            r#"12 LeftOut("./lib", "from a path")"#,
            r#"13 LeftOut("old-1.0.tar.gz", "from a URL")"#,
        ]
    );
}

#[test]
fn a_bad_line_costs_only_itself() {
    for (line, cause) in [
        ("b==1.0 --hash=sha256:12", "cut short"),
        ("b==1.0 --hash=md5:00", "does not start with"),
        (
            "--hash=sha1:0000000000000000000000000000000000000000",
            "backslash",
        ),
        ("b=1.0", "is not a requirement"),
        ("b==1.*", "Unpinned"),
        ("--frobnicate", "not an option"),
        ("-r", "needs a value"),
    ] {
        let found = entries(&format!("a==1\n{line}\nc==1"));
        assert!(
            found.len() == 3 && found[1].starts_with("2 ") && found[1].contains(cause),
            "{found:?}"
        );
    }
    let climbing = sample("go.sum").replacen("example.org/Team", "../..", 1);
    assert!(entries(&climbing)[0].contains("is not a valid name"));
}

#[test]
fn a_broken_or_unknown_lockfile_is_refused_with_its_line() {
    for (name, old, new, line) in [
        ("package-lock.json", "\"0.9.0\" }", "\"0.9.0\"", Some(24)),
        ("package-lock.json", "{", "// ours\n{", Some(1)),
        ("package-lock.json", ": 3,", ": 4,", None),
        ("pnpm-lock.yaml", "'9.0'", "5.4", None),
        (
            "pnpm-lock.yaml",
            "    engines",
            "<<<<<<< HEAD\n    engines",
            Some(20),
        ),
        ("cargo.lock", "name = \"fork\"", "name = 7", Some(17)),
        ("uv.lock", "version = 1", "version = 2", None),
    ] {
        let text = sample(name).replacen(old, new, 1);
        assert_eq!(
            detect(&text).unwrap().parse(&text).unwrap_err().line,
            line,
            "{name} {new}"
        );
    }
}

#[test]
fn other_sources_are_not_taken_for_lockfiles() {
    for text in [
        "/a?token=YQ==\n/b",
        "Pages\n/a",
        "url,title\n/a,b==1",
        "#EXTM3U\na.ts",
        "a.png\nb.png",
    ] {
        assert_eq!(
            Lockfile::detect("urls", text.as_bytes()).ok(),
            Some(None),
            "{text}"
        );
    }
    let named = |text: &str| Lockfile::detect("dev-requirements.txt", text.as_bytes()).ok();
    assert_eq!(named("flask"), Some(Some(Lockfile::Requirements)));
    assert_eq!(named("/a\n/b"), Some(None));
    assert_eq!(
        Lockfile::detect("requirements.csv", b"id,url\n1,/a").ok(),
        Some(None)
    );
    for manifest in ["[package]\nname = 'a'", "module a\n\ngo 1.22"] {
        assert!(Lockfile::detect("input", manifest.as_bytes()).is_err());
    }
}

/// The same pins in each format.
fn written(pins: &[(String, String, [u8; 32])]) -> Vec<String> {
    use base64::Engine;
    let each = |entry: &dyn Fn(&str, &str, String, String) -> String| {
        let entry = |(name, version, hash): &(String, String, _)| {
            entry(
                name,
                version,
                hex::encode(hash),
                base64::prelude::BASE64_STANDARD.encode(hash),
            )
        };
        Vec::from_iter(pins.iter().map(entry))
    };
    let npm = each(&|name, version, _, hash| {
        format!(
            "\n\"node_modules/{name}\": {{\"version\": \"{version}\", \"integrity\": \"sha256-{hash}\"}}"
        )
    });
    let pnpm = each(&|name, version, _, hash| {
        format!("  {name}@{version}:\n    resolution: {{integrity: sha256-{hash}}}\n")
    });
    let cargo = each(&|name, version, hash, _| {
        format!(
            "[[package]]\nname = '{name}'\nversion = '{version}'\nsource = 'sparse+http://a.test/'\nchecksum = '{hash}'\n"
        )
    });
    let uv = each(&|name, version, hash, _| {
        format!(
            "[[package]]\nname = '{name}'\nversion = '{version}'\nsource = {{ registry = 'http://a.test' }}\n\
             sdist = {{ url = 'http://a.test/a.zip', hash = 'sha256:{hash}' }}\n"
        )
    });
    vec![
        format!(
            "{{\"lockfileVersion\": 3, \"packages\": {{{}}}}}",
            npm.join(",")
        ),
        format!("lockfileVersion: '9.0'\npackages:\n{}", pnpm.concat()),
        cargo.concat(),
        format!("version = 1\n{}", uv.concat()),
        each(&|name, version, hash, _| format!("{name}=={version} \\\n  --hash=sha256:{hash}\n"))
            .concat(),
        each(&|name, version, _, hash| format!("{name} v{version} h1:{hash}\n")).concat(),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_pin_comes_back_in_order_with_any_line_ends(
        pins in prop::collection::btree_map("[a-z]{1,8}(-[a-z0-9]{1,4})?", ("[1-9]\\.[0-9]\\.[1-9][0-9]?", any::<[u8; 32]>()), 1..8),
        end in prop::sample::select(&["\n", "\r\n", "\r"][..]),
    ) {
        let pins = Vec::from_iter(pins.into_iter().map(|(name, (version, hash))| (name, version, hash)));
        for text in written(&pins) {
            let text = text.replace('\n', end);
            let found = detect(&text).unwrap().parse(&text).unwrap();
            prop_assert_eq!(found.len(), pins.len());
            for (entry, (name, version, hash)) in found.into_iter().zip(&pins) {
                let Item::Package(mut package, _) = entry.item else { panic!("{entry:?}") };
                prop_assert_eq!((&package.name, package.version.trim_start_matches('v')), (name, &version[..]));
                if let Form::Python { files } = package.form {
                    package.hashes.extend(files.into_iter().flat_map(|file| file.hash));
                }
                prop_assert_eq!(&package.hashes, &[package.hashes[0].with_bytes(*hash)]);
            }
        }
    }

    #[test]
    fn a_damaged_lockfile_gives_only_valid_packages_and_real_lines(
        cut in any::<prop::sample::Index>(),
        length in 0..12usize,
        put in "[ -~\né]{0,4}",
    ) {
        for (name, format) in SAMPLES {
            let mut text = sample(name);
            prop_assert_eq!(detect(&text), Some(format));
            let start = cut.index(text.len());
            text.replace_range(start..text.len().min(start + length), &put);
            let last = Some(text.split('\n').count() as u64 + 1);
            match format.parse(&text) {
                Err(unreadable) => prop_assert!(unreadable.line <= last),
                Ok(entries) => for Entry { line, item } in entries {
                    prop_assert!(line <= last);
                    if let Item::Package(package, _) = item {
                        prop_assert_eq!(package.validate(), Ok(()));
                    }
                },
            }
        }
    }
}
