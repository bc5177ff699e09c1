//! How the paths that match a glob are treated.

use std::ops::Deref;
use std::sync::Arc;

use super::HeaderEdits;
use super::globs::Globs;
use crate::mirror::Row;
use crate::policy::{CookieRules, Query, Restrictions, Settings};

/// Already merged with its route's settings.
#[derive(Clone, Debug, Default)]
pub struct RouteRule {
    /// Its place in [`super::Route::rules`]; one past the end for one made of several.
    pub index: usize,
    pub line: Option<usize>,
    /// As written; none for the route's own settings.
    pub pattern: Option<String>,
    pub policy: Settings,
    pub bypass: bool,
    pub query: Query,
    pub signature_parameters: Arc<[String]>,
    pub strip_cookies: bool,
    pub cookies: CookieRules,
    pub refetch_anonymously: bool,
    pub restrictions: Restrictions,
    pub buffer_uploads: bool,
    pub request_headers: HeaderEdits,
    pub response_headers: HeaderEdits,
    pub compress: bool,
    /// On a mirror, the sort of path that it is for.
    pub row: Option<&'static Row>,
    pub(super) globs: Globs,
}

/// The rule that a request gets.
#[derive(Debug)]
pub enum RuleMatch<'a> {
    Listed(&'a RouteRule),
    /// Made for one path, whose readings fall under different rules.
    Strictest(Box<RouteRule>),
}

impl RuleMatch<'_> {
    /// The rule, if it is not one of its route's.
    pub fn unlisted(self) -> Option<Box<RouteRule>> {
        match self {
            RuleMatch::Listed(_) => None,
            RuleMatch::Strictest(rule) => Some(rule),
        }
    }
}

impl Deref for RuleMatch<'_> {
    type Target = RouteRule;

    fn deref(&self) -> &RouteRule {
        match self {
            RuleMatch::Listed(rule) => rule,
            RuleMatch::Strictest(rule) => rule,
        }
    }
}
