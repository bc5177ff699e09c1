use super::*;

const STORED: &str = "Cache-Control: max-age=10 | ETag: \"a\" | A: 1 | A: 2 | B: 1";

fn update(stored: &Head, request: &str, not_modified: &str) -> Option<Update> {
    stored.updated(headers(not_modified), &asked(request), at(100), at(100))
}

#[test]
fn a_304_replaces_the_fields_it_has_and_restarts_the_age() {
    let stored = head(&format!("{STORED} | Age: 9"));
    let not_modified = "A: 3 | A: 4 | C: 5 | Content-Length: 0 | Content-Encoding: gzip";
    let update = update(&stored, "", not_modified).unwrap();
    let expected = "Cache-Control: max-age=10 | ETag: \"a\" | A: 3 | A: 4 | B: 1 | C: 5";
    assert_eq!(
        update.head.headers,
        headers(&format!("{expected} | Date: {}", date(100)))
    );
    assert!(!update.only_dates_moved);
    assert_eq!(reuse_at("", &update.head, 109), Reuse::Fresh);
}

#[test]
fn a_304_that_repeats_what_is_stored_moves_only_dates() {
    let not_modified = format!("{STORED} | Date: {} | X-Request-Id: 2", date(100));
    assert!(
        update(&head(STORED), "", &not_modified)
            .unwrap()
            .only_dates_moved
    );
}

#[test]
fn a_304_cannot_bring_a_cookie_or_a_private_head_to_others() {
    for (request, not_modified, reason) in [
        ("", "Set-Cookie: a=b", Reason::SetCookie),
        ("", "Cache-Control: private, max-age=10", Reason::Private),
        ("", "Cache-Control: no-store", Reason::NoStore),
        ("Cookie: a=b", "X-User: a", Reason::RequestCookie),
    ] {
        let update = update(&head(STORED), request, not_modified).unwrap();
        let settings = Settings::default();
        assert_eq!(
            storability(&asked(request), &update.head, &settings),
            Err(reason)
        );
        assert!(!may_share(
            &RequestDirectives::default(),
            &update.head,
            &settings,
            ARRIVAL
        ));
        assert_eq!(reuse_at("", &update.head, 100), Reuse::Unusable(reason));
        assert!(!update.only_dates_moved);
    }
}

#[test]
fn a_body_fetched_with_credentials_stays_so_after_an_anonymous_304() {
    let stored = fetched(
        "Authorization: a",
        200,
        "Cache-Control: s-maxage=10 | ETag: \"a\"",
    );
    let update = update(&stored, "", "Cache-Control: max-age=10").unwrap();
    assert_eq!(
        reuse_at("", &update.head, 100),
        Reuse::Unusable(Reason::Authorization)
    );
}

#[test]
fn a_304_for_another_version_or_other_variants_updates_nothing() {
    assert!(update(&head(STORED), "", "ETag: \"b\"").is_none());
    assert!(update(&head(STORED), "", "Vary: Cookie").is_none());
    let dated = head(&format!("Last-Modified: {}", date(-100)));
    assert!(update(&dated, "", &format!("Last-Modified: {}", date(-200))).is_none());
    assert!(update(&dated, "", &format!("Last-Modified: {}", date(-100))).is_some());
}

#[test]
fn a_304_from_before_the_origins_compression_keeps_the_tag_and_vary_of_the_stored_bytes() {
    let stored = head("ETag: W/\"a\" | Content-Encoding: gzip | Vary: Origin, Accept-Encoding");
    let head = update(&stored, "", "ETag: \"a\" | Vary: origin")
        .unwrap()
        .head;
    assert_eq!(head.strong_validator(), None);
    assert_eq!(head.headers["vary"], "Origin, Accept-Encoding");
}

#[test]
fn our_validators_replace_the_clients() {
    let mut request = headers(&format!(
        "If-None-Match: \"z\" | If-Modified-Since: {}",
        date(0)
    ));
    assert!(head(STORED).add_conditionals(&mut request));
    assert_eq!(request, headers("If-None-Match: \"a\""));
    assert!(!head("").add_conditionals(&mut request));
    assert!(request.is_empty());
}

#[test]
fn a_modification_time_from_the_second_of_the_fetch_never_becomes_a_validator() {
    let dated = |modified| format!("Date: {} | Last-Modified: {}", date(0), date(modified));
    let settled = head(&dated(-1));
    assert!(settled.add_conditionals(&mut HeaderMap::new()));
    assert_eq!(settled.strong_validator().unwrap(), &date(-1));
    assert_eq!(
        head(&format!("{} | ETag: W/\"a\"", dated(-1))).strong_validator(),
        None
    );

    let hot = head(&dated(0));
    let later = update(&hot, "", &format!("Date: {}", date(100)))
        .unwrap()
        .head;
    for head in [hot, later] {
        assert!(!head.add_conditionals(&mut HeaderMap::new()));
        assert_eq!(head.strong_validator(), None);
    }
}

#[test]
fn one_users_page_is_not_confirmed_for_another_by_its_date() {
    let sends_date = |fetcher, directives| {
        let response = format!(
            "Cache-Control: {directives} | Last-Modified: {}",
            date(-100)
        );
        fetched(fetcher, 200, &response).add_conditionals(&mut HeaderMap::new())
    };
    assert!(!sends_date("Authorization: a", "no-cache, must-revalidate"));
    assert!(sends_date("Authorization: a", "public, must-revalidate"));
    assert!(sends_date("", "no-cache, must-revalidate"));
}

#[test]
fn a_head_that_each_304_adds_to_is_in_the_end_fetched_afresh() {
    let grow = |(round, head): &(usize, Head)| {
        let fields: String = (0..310)
            .map(|line| format!("X-{round}-{line}: a | "))
            .collect();
        Some((round + 1, update(head, "", &fields)?.head))
    };
    let rounds = std::iter::successors(Some((0, head(STORED))), grow);
    assert_eq!(rounds.take(30).count(), 20);
}

#[test]
fn a_304_may_name_the_vary_that_a_coding_implied() {
    let stored = head("ETag: \"a\" | Content-Encoding: gzip");
    assert!(update(&stored, "", "Vary: Accept-Encoding").is_some());
    assert!(update(&stored, "", "Vary: Accept-Encoding, *").is_none());
}
