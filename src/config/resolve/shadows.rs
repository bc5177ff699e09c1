//! Finds rules whose restrictions or `authorize` are lost to an earlier rule, by making up paths
//! that both match.

use crate::config::RouteRule;
use crate::config::keys::{RouteKeys, Treatment};

/// Every pair is compared, so only this many of a route's globs are.
const MOST_GLOBS: usize = 200;
const MOST_ALTERNATIVES: usize = 4;

/// Each such rule's place, and the warning. `rules` has the resolved form of each of the route's.
pub(super) fn find(route: &RouteKeys, rules: &[&RouteRule]) -> Vec<(usize, String)> {
    let guards = |index: usize| has_guard(&route.rule[index].treatment);
    if !(0..route.rule.len()).any(guards) {
        return Vec::new();
    }
    let globs = (route.rule.iter().enumerate())
        .flat_map(|(index, rule)| rule.path.0.iter().map(move |glob| (index, glob)));
    let globs = Vec::from_iter(
        globs
            .take(MOST_GLOBS)
            .map(|(at, glob)| (at, alternatives(glob))),
    );
    let mut found: Vec<(usize, String)> = Vec::new();
    for (index, forms) in globs.iter().filter(|(index, _)| guards(*index)) {
        let rule = rules[*index];
        for (before, other_forms) in globs.iter().take_while(|(before, _)| before < index) {
            let earlier = rules[*before];
            if found.last().is_some_and(|(last, _)| last == index) || is_as_strict(earlier, rule) {
                continue;
            }
            // One that says who may ask is a deliberate exception, unless it takes any path at all.
            let overlaps = other_forms.iter().filter(|_| !guards(*before));
            let fillings = ["x".to_owned()]
                .into_iter()
                .chain(overlaps.map(|it| example(it, "x")));
            let taken = fillings
                .flat_map(|filling| forms.iter().map(move |form| example(form, &filling)))
                .map(|path| format!("/{}", path.trim_start_matches('/')))
                .find(|path| rule.globs.is_match(path) && earlier.globs.is_match(path));
            found.extend(taken.map(|path| {
                let line = earlier.line.unwrap_or_default();
                (*index, format!("this rule does not guard {path:?}, which the rule on line {line} matches first; put this one before it"))
            }));
        }
    }
    found
}

fn has_guard(keys: &Treatment) -> bool {
    keys.allow.is_some()
        || keys.deny.is_some()
        || keys.https_only.is_some()
        || keys.methods.is_some()
        || keys.max_upload.is_some()
        || keys.authorize.is_some()
}

fn is_as_strict(one: &RouteRule, other: &RouteRule) -> bool {
    one.restrictions.stricter(&other.restrictions) == one.restrictions
        && (one.policy.authorize || !other.policy.authorize)
}

/// Some of the globs without braces that `glob` stands for.
fn alternatives(glob: &str) -> Vec<String> {
    let innermost = glob
        .split_once('}')
        .and_then(|(start, after)| Some((start.rsplit_once('{')?, after)));
    let Some(((before, inside), after)) = innermost else {
        return vec![glob.to_owned()];
    };
    let mut all = Vec::new();
    for (index, choice) in inside.split(',').take(MOST_ALTERNATIVES).enumerate() {
        // Only the first choice goes on to further braces, so that the work does not multiply.
        match [before, choice, after].concat() {
            glob if index == 0 => all.extend(alternatives(&glob)),
            glob if !glob.contains('{') => all.push(glob),
            _ => {}
        }
    }
    all.truncate(MOST_ALTERNATIVES);
    all
}

/// A path that `glob` may match, with `filling` for its first `*`.
fn example(glob: &str, filling: &str) -> String {
    glob.replacen('*', filling, 1).replace(['*', '?'], "x")
}
