use super::*;

fn key(fields: &str, request: &str) -> String {
    let (vary, mut key) = (head(&format!("Vary: {fields}")).vary(), Vec::new());
    vary.unwrap().select(&headers(request), &mut key);
    String::from_utf8(key).unwrap()
}

#[test]
fn field_names_are_sorted_and_survive_the_disk() {
    let vary = head("Vary: b, A | Vary: , B").vary().unwrap();
    assert_eq!(vary.fields(), ["a", "b"]);
    let mut bytes = Vec::new();
    vary.encode(&mut bytes);
    assert_eq!(Vary::decode(&bytes), Some(vary));
    assert_eq!(head("Vary:").vary(), None);
}

#[test]
fn a_compressed_response_varies_on_accept_encoding_without_saying_so() {
    let vary = from_disk(&head("Content-Encoding: gzip")).vary().unwrap();
    assert_eq!(vary.fields(), ["accept-encoding"]);
    assert_eq!(head("Content-Encoding: identity").vary(), None);
}

#[test]
fn different_requests_have_different_keys() {
    let requests = [
        "",
        "A:",
        "B:",
        "A: 1",
        "B: 1",
        "A: 1 | B: 1",
        "A: 1b=1",
        "A: 1 | A: 2",
        "A: 2, 1",
    ];
    let keys: std::collections::HashSet<_> = requests.map(|request| key("a, b", request)).into();
    assert_eq!(keys.len(), requests.len());
    assert_eq!(key("a", "A: 1 | A: 2 | C: 3"), key("a", "A: 1, 2"));
    assert_ne!(key("a", "A: 1"), key("b", "B: 1"));
}

#[test]
fn secret_and_long_values_are_hashed() {
    for name in ["Cookie", "Authorization", "X-Api-Key"] {
        let [one, other] =
            ["hidden", "hidden2"].map(|value| key(name, &format!("{name}: {value}")));
        assert!(one != other && !one.contains("hidden"), "{one}");
    }
    assert!(key("a", &format!("A: {}", "x".repeat(9000))).len() < 100);
}

#[test]
fn encodings_fall_into_classes_that_hold_nothing_the_client_refused() {
    for (offered, class) in [
        ("gzip, deflate, br, zstd", BROWSER_ENCODINGS),
        ("gzip, deflate, br", BROWSER_ENCODINGS),
        ("*", BROWSER_ENCODINGS),
        ("GZIP ; Q=0.001, deflate", "gzip"),
        ("gzip, br;q=0.000", "gzip"),
        ("gzip;q=0, *", "br"),
        ("gzip, gzip;q=0", "identity"),
        ("gzip;q=high, br;q=-1", "identity"),
        ("identity;q=1, *;q=0", "identity"),
        ("notgzip, zstd", "identity"),
        ("", "identity"),
        ("zstd, identity;q=0", "zstd, identity;q=0"),
    ] {
        let mut request = headers(&format!("Accept-Encoding: {offered}"));
        normalise_request(&mut request);
        assert_eq!(request["accept-encoding"], class, "{offered}");
        let key = key("Accept-Encoding", &format!("Accept-Encoding: {offered}"));
        assert_eq!(key, format!("accept-encoding={class}\n"));
    }
    assert_eq!(key("Accept-Encoding", ""), "accept-encoding=identity\n");
}

#[test]
fn languages_lose_case_and_spaces_but_keep_their_order() {
    let key = |languages| key("Accept-Language", &format!("Accept-Language: {languages}"));
    assert_eq!(key("en-GB , DE; q=0.5"), key("en-gb,de;q=0.5"));
    assert_ne!(key("en, de"), key("de, en"));
}
