//! Reads a file into its keys, and keeps their places for later errors.

use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, Deserializer};

use super::error::{ConfigError, Excerpt};
use super::file::read_text;
use super::keys::{Keys, Treatment};
use super::shape::{self, KeySpans};

/// Parsing takes up to 100 times the size of a file, and a reload does it inside the daemon.
const LARGEST_FILE: u64 = 4 << 20;
const LONGEST_EXCERPT: usize = 1000;

/// The default is no file at all, whose errors have no place.
#[derive(Default)]
pub(super) struct ConfigFile {
    pub path: Option<PathBuf>,
    text: String,
    line_starts: Vec<usize>,
    places: KeySpans,
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<(Keys, ConfigFile), ConfigError> {
        let text = read_text(path, LARGEST_FILE)
            .map_err(|error| ConfigError::at(path.display(), error))?;
        ConfigFile::parse(text, path)
    }

    pub fn parse(text: String, path: &Path) -> Result<(Keys, ConfigFile), ConfigError> {
        let breaks = text.match_indices('\n').map(|(offset, _)| offset + 1);
        let line_starts = std::iter::once(0).chain(breaks).collect();
        let mut source = ConfigFile {
            path: Some(path.to_owned()),
            text,
            line_starts,
            places: KeySpans::new(),
        };
        let (mut keys, places) = source.keys()?;
        source.places = places;

        let file =
            std::path::absolute(path).map_err(|error| ConfigError::at(path.display(), error))?;
        let directory = file.parent().unwrap_or(&file);
        keys.anchor(directory);
        if source.places.contains_key("/cache_dir") {
            keys.cache_dir = directory.join(&keys.cache_dir).components().collect();
        }
        if !keys.origin.is_empty() {
            if keys
                .route
                .iter()
                .any(|route| route.takes_everything() && !route.origin.is_empty())
            {
                return Err(source.error(
                    "/origin",
                    "a [[route]] with no host or path has an origin too; keep one of the two",
                ));
            }
            let origin = std::mem::take(&mut keys.origin);
            keys.set_main_origin(origin);
        }
        Ok((keys, source))
    }

    fn keys(&self) -> Result<(Keys, KeySpans), ConfigError> {
        let root = DeTable::parse(&self.text).map_err(|error| self.syntax_error(&error))?;
        let places = shape::check(root.get_ref())
            .map_err(|misfit| self.error_in(Some(misfit.span), misfit.cause))?;
        // Serde buffers flattened keys, which loses their places: read them on their own first.
        self.extract::<RoutesOnly<Treatment>>(&root)?;
        self.extract::<RoutesOnly<RulesOnly>>(&root)?;
        Ok((self.extract(&root)?, places))
    }

    fn extract<T: DeserializeOwned>(&self, root: &Spanned<DeTable<'_>>) -> Result<T, ConfigError> {
        T::deserialize(Deserializer::from(root.clone())).map_err(|error| {
            self.error_in(
                error.span(),
                error.message().replace("missing field", "missing key"),
            )
        })
    }

    fn syntax_error(&self, error: &toml::de::Error) -> ConfigError {
        let line = error.span().map_or("", |span| self.line_at(span.start).1);
        let hint = if self.text.contains('\0') {
            "; the file is not text, or is UTF-16 with no byte order mark"
        } else if line.contains(['“', '”', '‘', '’']) {
            "; use straight quotes"
        } else if line.contains('\u{a0}') {
            "; the line has a no-break space"
        } else {
            ""
        };
        self.error_in(
            error.span(),
            format!("not valid TOML: {}{hint}", error.message()),
        )
    }

    /// The line of the key at a path such as `/route/0/origin`.
    pub fn line(&self, at: &str) -> Option<usize> {
        self.places.get(at).map(|span| self.line_number(span.start))
    }

    /// An error at that key or, if the file does not have it, at the table around it.
    pub fn error(&self, at: &str, cause: impl Display) -> ConfigError {
        let mut outwards = std::iter::successors(Some(at), |at| Some(at.rsplit_once('/')?.0));
        self.error_in(outwards.find_map(|at| self.places.get(at).cloned()), cause)
    }

    fn line_number(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|start| *start <= offset)
    }

    fn line_at(&self, offset: usize) -> (usize, &str) {
        let number = self.line_number(offset);
        let rest = &self.text[self.line_starts[number - 1]..];
        (number, rest.lines().next().unwrap_or_default())
    }

    fn error_in(&self, span: Option<Range<usize>>, cause: impl Display) -> ConfigError {
        let Some(path) = &self.path else {
            return ConfigError::new(cause);
        };
        let Some(span) = span else {
            return ConfigError::at(path.display(), cause);
        };
        let (line, text) = self.line_at(span.start);
        let column = |offset: usize| text.floor_char_boundary(offset - self.line_starts[line - 1]);
        let acts_on_a_terminal = text.contains(|mark: char| mark.is_control() && mark != '\t');
        let excerpt = (text.len() <= LONGEST_EXCERPT
            && !may_hold_secret(text)
            && !acts_on_a_terminal)
            .then(|| Excerpt {
                line,
                text: text.to_owned(),
                span: column(span.start)..column(span.end),
            });
        ConfigError::at(format!("{}:{line}", path.display()), cause).with_excerpt(excerpt)
    }
}

fn may_hold_secret(line: &str) -> bool {
    let line = line.to_ascii_lowercase();
    [
        "auth", "token", "key", "secret", "session", "passw", "cookie=", "cookie\"", "cookie ",
        "value", "@", "?",
    ]
    .iter()
    .any(|word| line.contains(word))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RoutesOnly<T> {
    #[serde(rename = "route")]
    _routes: Vec<T>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RulesOnly {
    #[serde(rename = "rule")]
    _rules: Vec<Treatment>,
}
