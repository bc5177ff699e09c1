//! Every example in the manual is run, or loaded by the program that it is for.
//!
//! A new kind of block, a new program or a new address fails until `stage.rs` or `programs.sh`
//! has a line for it.

mod guides;
mod page;
mod stage;
mod terminal;

use crate::support::*;
use page::{Block, Page};
use stage::Stage;

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn every_block_runs_or_loads() {
    let mut pages = Page::all();
    let is_followed = |page: &Page| {
        (guides::FOLLOWED.iter()).any(|name| page.path.ends_with(format!("guides/{name}.md")))
    };
    pages.retain(|page| !is_followed(page));
    let tried = in_parallel(pages.len(), |index| {
        let blocks = &pages[index].blocks;
        let mut stage = None;
        for block in blocks {
            try_block(block, &mut stage);
        }
        blocks.len()
    });
    assert!(tried.iter().sum::<usize>() > 30, "{tried:?}");
}

/// A page's blocks share one stage, as they would share a reader's terminal.
fn try_block(block: &Block, stage: &mut Option<Stage>) {
    let Block { place, text, .. } = block;
    match block.language.as_str() {
        // A unit test of `config` loads these.
        "toml" => {}
        "json" => drop(serde_json::from_str::<serde_json::Value>(text).expect(place)),
        "text" => assert!(!text.lines().any(is_command), "{place} has a command"),
        _ => {
            let stage = stage.get_or_insert_with(Stage::new);
            stage.write_example(text);
            for command in commands(block) {
                if let Err(failure) = stage.run(&command) {
                    panic!("{place}: {command}\n{failure}");
                }
            }
        }
    }
}

/// The block's own commands, or one that loads it from the file `example`.
fn commands(block: &Block) -> Vec<String> {
    let text = block.text.replace("\\\n", " ");
    let commands = match block.language.as_str() {
        "sh" => text.lines().filter(|line| !line.is_empty()).collect(),
        "console" => text
            .lines()
            .filter_map(|line| line.strip_prefix("$ "))
            .collect(),
        "nginx" => vec!["check_nginx example"],
        "yaml" => vec!["promtool check config example"],
        "haproxy" => vec!["haproxy -f example"],
        "log" => vec!["larder warm example"],
        _ => vec![],
    };
    assert!(
        !commands.is_empty(),
        "nothing tests the block at {}",
        block.place
    );
    commands.into_iter().map(str::to_owned).collect()
}

fn is_command(line: &str) -> bool {
    ["$ ", "larder ", "curl "]
        .iter()
        .any(|start| line.starts_with(start))
}

#[test]
fn a_wrong_example_fails() {
    let (mut stage, elsewhere) = (Stage::new(), Port::reserve());
    for (command, failure) in [
        ("wget /logo.png", "wget"),
        ("larder purge --everything", "--everything"),
        ("larder serve --config absent.toml", "absent.toml"),
        ("curl http://127.0.0.1:9180/absent", "404"),
        (&format!("curl {}", elsewhere.url()), "not on the stage"),
        (
            &format!("larder stats --admin {}", elsewhere.address()),
            "not on the stage",
        ),
        ("cargo test --test absent", "absent"),
        ("benches/run --fastest", "--fastest"),
    ] {
        let shown = stage.run(command).expect_err(command);
        assert!(shown.contains(failure), "{command}: {shown}");
    }
}

#[test]
fn the_verbs_and_flags_in_prose_and_tables_exist() {
    let mut helps = std::collections::HashMap::new();
    for page in Page::all() {
        for span in page.spans().filter_map(|span| span.strip_prefix("larder ")) {
            let words: Vec<_> = span.split_whitespace().collect();
            let help = helps
                .entry(words[0].to_owned())
                .or_insert_with(|| run(larder_command().args([words[0], "--help"])).stdout);
            let mut flags = words.iter().filter(|word| word.starts_with("--"));
            let is_known = !help.is_empty() && flags.all(|flag| help.contains(flag));
            assert!(is_known, "{}: larder {span}", page.path.display());
        }
    }
    assert!(helps.len() > 5);
}

#[test]
fn every_link_within_the_project_leads_somewhere() {
    for page in Page::all() {
        for link in page.links().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => page.path.clone(),
                file => page.path.with_file_name(file),
            };
            let is_there =
                target.exists() && (anchor.is_empty() || Page::read(&target).has_anchor(anchor));
            assert!(is_there, "{}: {link}", page.path.display());
        }
    }
}
