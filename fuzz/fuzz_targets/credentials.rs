//! Signatures that leave a key, and cookies that leave a request. The first line is the target.

#![no_main]

use larder::internals::policy::{
    CookieFilter, CookieNames, CookieRules, SignedQuery, without_signature,
};
use larder_fuzz::headers::blocks;

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
    let end = input.iter().position(|byte| *byte == b'\n');
    let (target, lines) = input.split_at(end.map_or(input.len(), |end| end + 1));
    if let Ok(target) = str::from_utf8(target) {
        check_signature(target.trim_end());
    }
    check_cookies(lines);
}

/// Each parameter is either in the key or in the signature.
fn check_signature(target: &str) {
    let listed = ["token".to_owned(), "auth_*".to_owned()];
    let Some(key) = without_signature(target, &listed) else {
        return;
    };
    let (path, query) = target.split_once('?').unwrap();
    let kept = key.strip_prefix(path).unwrap().strip_prefix('?');
    let mut parts = Vec::from_iter(SignedQuery::new(query, &listed).signature());
    parts.extend(kept.into_iter().flat_map(|kept| kept.split('&')));
    let mut all = Vec::from_iter(query.split('&'));
    parts.sort();
    all.sort();
    assert_eq!(parts, all);
    assert_eq!(without_signature(&key, &listed), None);
}

/// A filter by name agrees with a bypass by the same name, and leaves no empty line.
fn check_cookies(lines: &[u8]) {
    let [request, ..] = blocks(lines);
    let names = CookieNames(["_ga*".to_owned(), "id".to_owned()].into());
    let bypassing = CookieRules {
        filter: None,
        bypass: names.clone(),
    };
    let filtered = |filter| {
        let (filter, mut request) = (Some(filter), request.clone());
        let bypass = CookieNames::default();
        assert!(!CookieRules { filter, bypass }.apply(&mut request));
        assert!(request.get_all("cookie").iter().all(|it| !it.is_empty()));
        request
    };
    assert!(!bypassing.apply(&mut filtered(CookieFilter::Drop(names.clone()))));
    let kept = filtered(CookieFilter::Keep(names));
    assert_eq!(
        bypassing.apply(&mut request.clone()),
        kept.contains_key("cookie")
    );
}
