//! What a rule does about a read's cookies, by their names.

use std::sync::Arc;

use http::header::COOKIE;
use http::{HeaderMap, HeaderValue};

use super::syntax::is_listed;

/// A name that ends in `*` stands for all that start with the rest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CookieNames(pub Arc<[String]>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CookieRules {
    pub filter: Option<CookieFilter>,
    pub bypass: CookieNames,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CookieFilter {
    Keep(CookieNames),
    Drop(CookieNames),
}

impl CookieNames {
    fn matches(&self, cookie: &[u8]) -> bool {
        let name = cookie.split(|&byte| byte == b'=').next();
        is_listed(&self.0, name.unwrap_or_default().trim_ascii())
    }
}

impl CookieRules {
    /// True if the request is to go past the cache. It then keeps all its cookies.
    #[inline]
    pub fn apply(&self, request: &mut HeaderMap) -> bool {
        if !self.bypass.0.is_empty() && cookies(request).any(|it| self.bypass.matches(it)) {
            return true;
        }
        if let Some(filter) = &self.filter {
            filter.apply(request);
        }
        false
    }

    /// For a path that may fall under either: it loses no cookie that one would keep, and bypasses
    /// whenever one would.
    pub fn stricter(&self, other: &CookieRules) -> CookieRules {
        CookieRules {
            filter: self.filter.clone().filter(|_| self.filter == other.filter),
            bypass: match (&self.bypass, &other.bypass) {
                (one, other) if one == other || other.0.is_empty() => one.clone(),
                (one, other) if one.0.is_empty() => other.clone(),
                _ => CookieNames(["*".to_owned()].into()),
            },
        }
    }
}

impl CookieFilter {
    fn keeps(&self, cookie: &[u8]) -> bool {
        match self {
            CookieFilter::Keep(names) => names.matches(cookie),
            CookieFilter::Drop(names) => !names.matches(cookie),
        }
    }

    fn apply(&self, request: &mut HeaderMap) {
        let kept = Vec::from_iter(cookies(request).filter(|it| self.keeps(it)));
        match HeaderValue::try_from(kept.join(&b"; "[..])) {
            Ok(line) if !line.is_empty() => request.insert(COOKIE, line),
            _ => request.remove(COOKIE),
        };
    }
}

fn cookies(request: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    (request.get_all(COOKIE).into_iter())
        .flat_map(|line| line.as_bytes().split(|&byte| byte == b';'))
        .map(<[u8]>::trim_ascii)
        .filter(|cookie| !cookie.is_empty())
}
