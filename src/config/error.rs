//! What is wrong with a configuration, and where.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::terminal::printable;

/// Displays as one line: `FILE:LINE: cause`, or `--flag: cause`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    place: Option<String>,
    cause: String,
    excerpt: Option<Box<Excerpt>>,
}

/// One line of a file, and the part of it that is at fault.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Excerpt {
    pub line: usize,
    pub text: String,
    pub span: Range<usize>,
}

impl ConfigError {
    pub(super) fn new(cause: impl fmt::Display) -> Self {
        Self {
            place: None,
            cause: printable(&cause.to_string()).into_owned(),
            excerpt: None,
        }
    }

    pub(super) fn at(place: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self {
            place: Some(printable(&place.to_string()).into_owned()),
            ..Self::new(cause)
        }
    }

    pub(super) fn with_excerpt(self, excerpt: Option<Excerpt>) -> Self {
        Self {
            excerpt: excerpt.map(Box::new),
            ..self
        }
    }

    /// The one line and, unless it might hold a secret, the line of the file with the fault marked.
    pub fn snippet(&self) -> String {
        let title = self.to_string();
        let Some(excerpt) = &self.excerpt else {
            return title;
        };
        let snippet = Snippet::source(&excerpt.text)
            .line_start(excerpt.line)
            .annotation(AnnotationKind::Primary.span(excerpt.span.clone()));
        Renderer::plain().render(&[Level::ERROR.no_name().primary_title(title).element(snippet)])
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some(place) => write!(formatter, "{place}: {}", self.cause),
            None => formatter.write_str(&self.cause),
        }
    }
}

impl std::error::Error for ConfigError {}
