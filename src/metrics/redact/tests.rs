use super::Visibility::{Everyone, OneClient};
use super::*;

#[test]
fn secret_values_go_and_their_names_stay() {
    for secret in [
        "X-Amz-Signature=@",
        "X-Amz-Credential=@",
        "X-Amz-Security-Token=@",
        "X-Goog-Signature=@",
        "AWSAccessKeyId=@",
        "sig=@",
        "access_token=@",
        "apiKey=@",
        "APIKEY=@",
        "PHPSESSID=@",
        "__token__=@",
        "password=@",
        "md5=@",
    ] {
        let target = |value| format!("/a?v=1&{}&w=2", secret.replace('@', value));
        assert_eq!(redact_query(&target("hush")), target(REDACTED));
    }
    assert_eq!(redact_query("/a?eyJhbGc.eyJzdWI.c2ln"), "/a?REDACTED");
    assert_eq!(
        redact_query("/a?next=%2Fb%3Ftoken%3Dhush"),
        "/a?next=REDACTED"
    );
    assert_eq!(redact_query("/a?v=1;token=hush"), "/a?v=1;token=REDACTED");
}

#[test]
fn ordinary_queries_stay_whole_so_that_they_can_be_warmed() {
    for target in [
        "/key/token",
        "/a?",
        "/a?design=1&author=x&keyword=y&s=tea&v=3f2a9c1",
        "/a?é=&&=;",
    ] {
        assert!(matches!(redact_query(target), Cow::Borrowed(_)), "{target}");
    }
}

#[test]
fn a_generated_value_goes_whatever_its_name() {
    const HEX: &str = "0123456789abcdef";
    const LOWER: &str = "abcdefghijklmnopqrstuvwxyz";
    let base62 = format!("{LOWER}{}0123456789", LOWER.to_uppercase());
    let base64 = format!("{base62}-_");
    let mut random = fastrand::Rng::with_seed(1);
    for (alphabet, groups) in [
        (HEX, &[16][..]),
        (HEX, &[8, 4, 4, 4, 12]),
        ("0123456789", &[18]),
        (LOWER, &[20]),
        (&base62, &[16]),
        (&base64, &[43]),
    ] {
        for _ in 0..200 {
            let mut draw = |_| char::from(*random.choice(alphabet.as_bytes()).unwrap());
            let groups = groups
                .iter()
                .map(|&length| (0..length).map(&mut draw).collect());
            let secret = groups.collect::<Vec<String>>().join("-");
            let target = format!("/a?x={secret}&w=2");
            assert_eq!(redact_query(&target), "/a?x=REDACTED&w=2");
        }
    }
    assert_eq!(
        redact_query("/a?c2VjcmV0c2VjcmV0c2VjcmV0Cg=="),
        "/a?REDACTED"
    );
}

#[test]
fn the_urls_of_public_files_stay_whole() {
    for target in [
        "/app.js?v=d41d8cd98f00b204e9800998ecf8427e",
        "/app.js?_=1700000000000",
        "/image?url=%2Fmedia%2Fhero-1920x1080.jpg&w=640&q=75",
        "/search?q=red+running+shoes+2024&sort=priceAscending",
        "/search?q=%E6%97%A5%E6%9C%AC%E8%AA%9E%E6%97%A5",
        "/blobs/sha256:d41d8cd98f00b204e9800998ecf8427e?n=1",
        "/sales/country_code=US/part-1.parquet",
    ] {
        assert_eq!(redact_target(target, Everyone, &[]), target);
    }
}

#[test]
fn an_answer_for_one_client_shows_no_value_and_no_generated_segment() {
    for (target, shown) in [
        ("/in?u=me&p=hunter2&e=", "/in?u=REDACTED&p=REDACTED&e="),
        ("/reset/9f86d081884c7d659a2f/new", "/reset/REDACTED/new"),
        (
            "/app.9f86d081884c7d659a2f.js",
            "/app.9f86d081884c7d659a2f.js",
        ),
    ] {
        assert_eq!(redact_target(target, OneClient, &[]), shown);
    }
}

#[test]
fn a_session_or_web_token_goes_from_any_path() {
    for (target, shown) in [
        (
            "/a.css;jsessionid=9F86D081884C7D659A2F?v=1",
            "/a.css;jsessionid=REDACTED?v=1",
        ),
        ("/eyJhbGc.eyJzdWI.c2ln/film.mp4", "/REDACTED/film.mp4"),
    ] {
        assert_eq!(redact_target(target, Everyone, &[]), shown);
    }
}

#[test]
fn a_listed_parameter_is_shown_unless_its_name_marks_a_secret() {
    let target = "/a?id=9f86d081884c7d659a2f&page=2&token=hush";
    let shown = |listed: &str| redact_target(target, OneClient, &[listed.to_owned()]);
    assert_eq!(
        shown("id"),
        "/a?id=9f86d081884c7d659a2f&page=REDACTED&token=REDACTED"
    );
    assert_eq!(shown("*"), target.replace("hush", REDACTED));
}

#[test]
fn a_referer_loses_its_password_query_and_generated_segments() {
    for (url, shown) in [
        (
            "https://me:hush@a.example/@me#hush",
            "https://REDACTED@a.example/@me",
        ),
        (
            "https://a.example/reset/9f86d081884c7d659a2f?a",
            "https://a.example/reset/REDACTED",
        ),
    ] {
        assert_eq!(redact_referer(url), shown);
    }
}

#[test]
fn any_mix_of_marks_is_redacted_in_one_pass() {
    let pieces = [
        "/",
        "//",
        "?",
        "&",
        ";",
        "=",
        "@",
        "#",
        " ",
        "%",
        "é",
        "J",
        "key",
        "9f86d081884c7d659a2f",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let text: String = (0..random.usize(..9))
            .map(|_| random.choice(pieces).unwrap())
            .collect();
        assert!(!redact_referer(&text).contains('?'));
        for visibility in [Everyone, OneClient] {
            let once = redact_target(&text, visibility, &[]);
            assert_eq!(redact_target(&once, visibility, &[]), once, "{text}");
        }
    }
}

#[test]
fn a_message_keeps_the_words_after_its_url() {
    assert_eq!(
        redact_query("/a?sig=hush was not found"),
        "/a?sig=REDACTED was not found"
    );
}
