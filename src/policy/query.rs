//! Which part of a query belongs to the key. What leaves the key also leaves the origin request.

use std::borrow::Cow;
use std::collections::HashSet;

use percent_encoding::percent_decode_str;

use super::syntax::{is_listed, name_of};

/// A listed name that ends in `*` matches every parameter that starts with the rest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Query {
    #[default]
    Keep,
    Drop,
    /// Orders parameters by name. Repeats of one name keep their order, which may carry meaning.
    Sort,
    /// Keeps only these parameters, sorted.
    Only(Vec<String>),
    /// Drops these parameters, and leaves the rest in their order.
    Without(Vec<String>),
}

pub fn apply_query<'a>(path_and_query: &'a str, query: &Query) -> Cow<'a, str> {
    if *query == Query::Keep {
        return Cow::Borrowed(path_and_query);
    }
    let Some((path, parameters)) = path_and_query.split_once('?') else {
        return Cow::Borrowed(path_and_query);
    };
    let mut kept: Vec<&str> = parameters
        .split('&')
        .filter(|parameter| !parameter.is_empty() && query.keeps(name_of(parameter)))
        .collect();
    if kept.is_empty() {
        return Cow::Borrowed(path);
    }
    if matches!(query, Query::Sort | Query::Only(_)) {
        kept.sort_by_key(|parameter| name_of(parameter));
    }
    Cow::Owned(format!("{path}?{}", kept.join("&")))
}

/// The parameters that `query` leaves out of the key, as the client wrote them, less those that
/// `present` names.
pub fn dropped_parameters<'a>(
    parameters: &'a str,
    query: &Query,
    present: &str,
) -> impl Iterator<Item = &'a str> {
    let present: HashSet<&str> = present.split('&').map(name_of).collect();
    (parameters.split('&')).filter(move |parameter| {
        let name = name_of(parameter);
        !name.is_empty() && !query.keeps(name) && !present.contains(name)
    })
}

impl Query {
    fn keeps(&self, name: &str) -> bool {
        let is_among = |names| {
            let name = percent_decode_str(name).decode_utf8_lossy();
            is_listed(names, name.as_bytes())
        };
        match self {
            Query::Keep | Query::Sort => true,
            Query::Drop => false,
            Query::Only(names) => is_among(names),
            Query::Without(names) => !is_among(names),
        }
    }
}
