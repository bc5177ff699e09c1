//! The committed files that are made from the keys, and the configs that the docs show.

use std::fs;
use std::path::{Path, PathBuf};

use super::reference::reference;
use crate::config::source::ConfigFile;
use crate::config::{json_schema, resolve};

const REFERENCE_FOLLOWS: &str = "<!-- Generated: UPDATE_DOCS=1 cargo test --lib generated -->\n\n";

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn assert_current(path: &str, expected: &str) {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(project(path), expected).unwrap();
    }
    let is_current = fs::read_to_string(project(path)).unwrap() == expected;
    assert!(
        is_current,
        "{path} is out of date: UPDATE_DOCS=1 cargo test --lib generated"
    );
}

fn files(directory: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let within = |path: PathBuf| {
        if path.is_dir() {
            files(&path, extension)
        } else {
            vec![path]
        }
    };
    paths
        .flat_map(within)
        .filter(|path| path.extension().is_some_and(|own| own == extension))
        .collect()
}

/// Everything but that there is a route and that secrets can be read, which an example need not have.
fn assert_loads(text: String, path: &Path) {
    let loaded =
        ConfigFile::parse(text, path).and_then(|(keys, source)| resolve::resolve(keys, &source));
    match loaded {
        Ok(config) => assert_eq!(config.warnings, []),
        Err(error) => panic!("{}", error.snippet()),
    }
}

#[test]
fn the_schema_is_current() {
    assert_current("config/larder.schema.json", &json_schema());
}

#[test]
fn the_reference_is_current_and_explains_every_key() {
    assert!(!reference().contains("|  |\n"), "a key has no comment");
    let page = fs::read_to_string(project("docs/configuration.md")).unwrap();
    let (guide, _) = page.split_once(REFERENCE_FOLLOWS).unwrap();
    assert_current(
        "docs/configuration.md",
        &format!("{guide}{REFERENCE_FOLLOWS}{}", reference()),
    );
}

#[test]
fn every_toml_block_in_the_docs_loads() {
    let mut blocks = 0;
    let outside = ["README.md", "CONTRIBUTING.md", "CHANGELOG.md"].map(project);
    for path in files(&project("docs"), "md").into_iter().chain(outside) {
        let page = fs::read_to_string(&path).unwrap();
        for (start, fence) in page.match_indices("```toml") {
            let block = page[start + fence.len()..].split("```").next().unwrap();
            // Padded, so that an error gives the page's own line.
            assert_loads(
                "\n".repeat(page[..start].matches('\n').count()) + block,
                &path,
            );
            blocks += 1;
        }
    }
    assert!(blocks >= 5, "only {blocks} blocks were found");
}

#[test]
fn every_shipped_config_loads() {
    let paths = [
        files(&project("config"), "toml"),
        files(&project("packaging"), "toml"),
    ]
    .concat();
    assert!(paths.len() >= 7);
    for path in paths {
        assert_loads(fs::read_to_string(&path).unwrap(), &path);
    }
}

#[test]
fn the_example_loads_with_its_commented_settings_turned_on() {
    let path = project("config/larder.toml");
    let text = fs::read_to_string(&path).unwrap();
    let is_setting = |line: &&str| line.starts_with('[') || line.split(' ').nth(1) == Some("=");
    let lines: Vec<_> = text
        .lines()
        .map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line))
        .collect();
    assert!(lines.contains(&"bypass = true"));
    assert_loads(lines.join("\n"), &path);
}
