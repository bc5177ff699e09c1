//! A page of the manual, split into its fenced blocks and its prose.

use std::fs;
use std::path::{Path, PathBuf};

use super::PROJECT;

pub struct Page {
    pub path: PathBuf,
    pub blocks: Vec<Block>,
    prose: String,
}

pub struct Block {
    /// `FILE:LINE`.
    pub place: String,
    pub language: String,
    pub text: String,
}

impl Page {
    pub fn all() -> Vec<Page> {
        let directories = ["", "docs", "docs/guides"].map(|name| Path::new(PROJECT).join(name));
        let entries = directories.iter().flat_map(|it| fs::read_dir(it).unwrap());
        entries
            .map(|entry| entry.unwrap().path())
            .filter(|path| path.extension().is_some_and(|it| it == "md"))
            .map(|path| Page::read(&path))
            .collect()
    }

    pub fn read(path: &Path) -> Page {
        let (mut blocks, mut prose, mut open) = (Vec::new(), String::new(), None::<Block>);
        for (number, line) in (1..).zip(fs::read_to_string(path).unwrap().lines()) {
            let place = format!("{}:{number}", path.display());
            match (line.trim_start().strip_prefix("```"), &mut open) {
                (Some(_), Some(_)) => blocks.extend(open.take()),
                (Some(language), None) => {
                    open = Some(Block {
                        place,
                        language: language.to_owned(),
                        text: String::new(),
                    });
                }
                (None, Some(block)) => block.text.extend([line, "\n"]),
                (None, None) => {
                    let is_indented = line.starts_with("    ") && prose.ends_with("\n\n");
                    assert!(
                        !is_indented,
                        "{place}: fence this block, so that it is tested"
                    );
                    prose.extend([line, "\n"]);
                }
            }
        }
        assert!(open.is_none(), "{} has an open fence", path.display());
        Page {
            path: path.to_owned(),
            blocks,
            prose,
        }
    }

    /// What stands between backticks.
    pub fn spans(&self) -> impl Iterator<Item = &str> {
        self.prose.split('`').skip(1).step_by(2)
    }

    pub fn links(&self) -> impl Iterator<Item = &str> {
        let starts = self.prose.split("](").skip(1);
        starts.filter_map(|rest| rest.split(')').next())
    }

    /// As GitHub makes them from headings.
    pub fn has_anchor(&self, anchor: &str) -> bool {
        let headings = self.prose.lines().filter(|line| line.starts_with('#'));
        let is_dropped = |mark: char| !mark.is_alphanumeric() && !" -_".contains(mark);
        headings
            .map(|line| line.replace(is_dropped, "").to_lowercase())
            .any(|heading| heading.trim().replace(' ', "-") == anchor)
    }
}
