//! Tests that read the sources, and keep their imports pointing one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// Each file's code, by its module's path, such as `crate::proxy::flow`.
type Sources = BTreeMap<String, String>;

fn sources() -> Sources {
    fn read(directory: &Path, module: &str, sources: &mut Sources) {
        for entry in fs::read_dir(directory).unwrap() {
            let path = entry.unwrap().path();
            let name = match path.file_stem().unwrap().to_str().unwrap() {
                "mod" => module.to_owned(),
                stem => format!("{module}::{stem}"),
            };
            if path.is_dir() {
                read(&path, &name, sources);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                sources.insert(name, code_of(&fs::read_to_string(path).unwrap()));
            }
        }
    }
    let mut sources = Sources::new();
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    read(&root, "crate", &mut sources);
    sources
}

/// Without comment lines, visibilities such as `pub(in crate::proxy)`, and inline tests.
fn code_of(text: &str) -> String {
    let lines = text.lines().map(str::trim);
    let code = lines.take_while(|line| *line != "mod tests {");
    code.filter(|line| !line.starts_with("//"))
        .map(|line| {
            line.strip_prefix("pub(in ")
                .map_or(line, |rest| rest.split_once(')').unwrap().1)
        })
        .flat_map(|line| [line, "\n"])
        .collect()
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Reads `a::b` or `a::{b, c::d}` from the start of `text`, as paths under `prefix`.
fn read_tree(text: &mut &str, prefix: &str, paths: &mut Vec<String>) {
    if text.starts_with('{') {
        while !text.starts_with('}') {
            *text = text[1..].trim_start();
            if !text.starts_with('}') {
                read_tree(text, prefix, paths);
                *text = &text[text.find([',', '}']).unwrap()..];
            }
        }
        *text = &text[1..];
        return;
    }
    let end = text.find(|it| !is_in_word(it) && it != '*');
    let (word, rest) = text.split_at(end.unwrap_or(text.len()));
    let path = match word {
        "crate" => "crate".to_owned(),
        "super" => prefix.rsplit_once("::").unwrap().0.to_owned(),
        "self" | "" => prefix.to_owned(),
        name => format!("{prefix}::{name}"),
    };
    *text = rest.trim_start_matches("::");
    match rest.starts_with("::") {
        true => read_tree(text, &path, paths),
        false => paths.push(path),
    }
}

/// Every path in a module's code, made absolute. Another crate's looks like an item of the module.
fn paths_in(module: &str, sources: &Sources) -> Vec<String> {
    let (mut text, mut paths) = (sources[module].as_str(), Vec::new());
    while let Some(start) = text.find(is_in_word) {
        text = &text[start..];
        let rest = text.trim_start_matches(is_in_word);
        match rest.starts_with("::") {
            true => read_tree(&mut text, module, &mut paths),
            false => text = rest,
        }
    }
    paths
}

fn only_declares_and_reexports(code: &str) -> bool {
    let is_declaration = |item: &str| {
        item.split_whitespace()
            .any(|word| word == "mod" || word == "use")
    };
    !code.contains("fn ") && code.trim_end().split_terminator(';').all(is_declaration)
}

/// The files that `path` names: its own, or those from which a bare `mod.rs` re-exports it.
fn files_of(path: &str, sources: &Sources) -> Vec<String> {
    let (mut module, mut item) = (path, "*");
    while !sources.contains_key(module) {
        let Some(shorter) = module.rsplit_once("::") else {
            return Vec::new();
        };
        (module, item) = shorter;
    }
    if !only_declares_and_reexports(&sources[module]) {
        return vec![module.to_owned()];
    }
    let exports = paths_in(module, sources);
    let is_named = |export: &String| export.rsplit("::").next() == Some(item);
    // The module as a whole, a glob or a renamed item may mean any of them.
    let may_be_any = !exports.iter().any(is_named);
    (exports.iter())
        .filter(|export| may_be_any || is_named(export))
        .flat_map(|export| files_of(export, sources))
        .collect()
}

fn is_under(module: &str, directory: &str) -> bool {
    format!("{module}::").starts_with(&format!("crate::{directory}::"))
}

/// The files that are in an import cycle within `directories`, or between two such cycles.
fn files_in_cycles(directories: &[&str], sources: &Sources) -> Vec<String> {
    let mut imports: BTreeMap<&String, BTreeSet<String>> = (sources.keys())
        .filter(|module| directories.iter().any(|it| is_under(module, it)))
        .map(|module| {
            let paths = paths_in(module, sources);
            let files = paths.iter().flat_map(|path| files_of(path, sources));
            (module, files.filter(|file| file != module).collect())
        })
        .collect();
    assert!(imports.len() > 1, "no files in {directories:?}");
    loop {
        let before = imports.clone();
        imports.retain(|module, files| {
            files.iter().any(|file| before.contains_key(file))
                && before.values().any(|files| files.contains(*module))
        });
        if imports.len() == before.len() {
            return imports.into_keys().cloned().collect();
        }
    }
}

#[test]
fn no_import_cycle_in_the_proxy_and_cache_or_in_the_server() {
    let sources = sources();
    for directories in [&["proxy", "cache"][..], &["server"]] {
        let files = files_in_cycles(directories, &sources);
        assert!(files.is_empty(), "an import cycle among {files:#?}");
    }
}

#[test]
fn the_cache_does_not_name_the_proxy() {
    let sources = sources();
    for module in sources.keys().filter(|module| is_under(module, "cache")) {
        for path in paths_in(module, &sources) {
            assert!(!is_under(&path, "proxy"), "{module} names {path}");
        }
    }
}

#[test]
fn a_cycle_is_found_however_its_import_is_spelled() {
    let cycle_with = |code: &str| {
        let files = [
            (
                "crate::m",
                "mod a;\nmod b;\nmod c;\npub use a::{A, f};\npub use c::C;\n",
            ),
            ("crate::m::a", "use super::b::B;\npub struct A;\n"),
            ("crate::m::b", &format!("{code}\npub struct B;\n")),
            ("crate::m::c", "pub struct C;\n"),
        ];
        let sources = files.map(|(module, text)| (module.to_owned(), code_of(text)));
        files_in_cycles(&["m"], &sources.into())
    };
    for code in [
        "use super::a::A;",
        "use super::{\n    C as D,\n    a::{self},\n};",
        "use crate::m::A;",
        "use crate::m;",
        "use super::*;",
        "fn g() { super::f::<u8>() }",
    ] {
        assert_eq!(cycle_with(code), ["crate::m::a", "crate::m::b"], "{code}");
    }
    for code in [
        "use super::C;",
        "/// [`super::A`]",
        "pub(in crate::m) fn g() {}",
    ] {
        assert!(cycle_with(code).is_empty(), "{code}");
    }
}
