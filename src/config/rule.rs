//! How the paths that match a glob are treated.

use globset::GlobSet;

use super::HeaderEdits;
use crate::policy::{Query, Settings};

/// Already merged with its route's settings.
#[derive(Clone, Debug, Default)]
pub struct Rule {
    /// Its place in [`super::Route::rules`]; one past the end for the cautious rule.
    pub index: usize,
    pub line: Option<usize>,
    /// As written; none for the route's own settings.
    pub pattern: Option<String>,
    pub policy: Settings,
    pub bypass: bool,
    pub query: Query,
    pub strip_cookies: bool,
    pub request_headers: HeaderEdits,
    pub response_headers: HeaderEdits,
    pub(super) globs: GlobSet,
}
