//! Each table's rows, and the link rewriters.

use http::HeaderMap;
use http::header::CONTENT_TYPE;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use super::*;
use crate::config::Config;

const BASE: &str = "http://c.test/m/";

fn config(kind: Kind) -> Config {
    let text = format!(
        "[[route]]\npath = '/m/'\nmirror = '{kind}'\norigin = 'https://o.test/i'\nfile_hosts = ['*.f.test', 'p.test:81']"
    );
    Config::from_toml(&text, "larder.toml").unwrap()
}

fn mirror(kind: Kind) -> Arc<Mirror> {
    config(kind).routes[0].mirror.clone().unwrap()
}

fn rewritten(
    kind: Kind,
    rest: &str,
    content_type: &str,
    body: &[u8],
    piece: usize,
) -> std::io::Result<Vec<u8>> {
    let mirror = mirror(kind);
    let row = kind
        .table()
        .rows
        .iter()
        .find(|row| row.matches(rest.as_bytes()));
    let linker = Linker {
        source: mirror.source_of(rest),
        mirror,
        base: BASE.to_owned(),
    };
    let fields = HeaderMap::from_iter([(CONTENT_TYPE, content_type.parse().unwrap())]);
    (row.unwrap()
        .links
        .unwrap()
        .pipeline(linker, &fields, None)?)
    .run(body.chunks(piece))
}

#[test]
fn each_path_has_its_life_and_digest() {
    use Kind::*;
    use Life::*;
    let (hex, commit) = ("ab".repeat(32), "cd".repeat(20));
    let hashed = format!("_files/https/a.f.test/packages/ab/ab/{}/a-1.whl", &hex[4..]);
    for (kind, rest, life, has_digest) in [
        (Pypi, "a/", Moving, false),
        (Pypi, "a.zip/", Moving, false),
        (Pypi, "a/a-1.tar.gz", Fixed, false),
        (Pypi, &hashed, Fixed, true),
        (Pypi, &format!("{hashed}.metadata"), Fixed, false),
        (Npm, "@s%2fa", Moving, false),
        (Npm, "a.tgz", Moving, false),
        (Npm, "@s%2Fa/-/a-1.0.0.tgz", Fixed, false),
        (Cargo, "se/rd/serde", Moving, false),
        (
            Cargo,
            &format!("_files/sha256-{hex}/https/a.f.test/a/1/download"),
            Fixed,
            true,
        ),
        (Oci, "v2/a/blobs/manifests/latest", Moving, false),
        (Oci, &format!("v2/a/b/manifests/sha256:{hex}"), Fixed, true),
        (Oci, &format!("v2/a/blobs/sha512%3A{hex}{hex}"), Fixed, true),
        (Oci, &format!("v2/a/referrers/sha256:{hex}"), Moving, false),
        (
            Oci,
            &format!("v2/a/manifests/sha256-{hex}.sig"),
            Moving,
            false,
        ),
        (
            Huggingface,
            &format!("datasets/o/d/resolve/{commit}/a/b"),
            Fixed,
            false,
        ),
        (
            Huggingface,
            &format!("gpt/resolve/{commit}/a"),
            Fixed,
            false,
        ),
        (
            Huggingface,
            &format!("o/m/resolve/main/resolve/{commit}/a"),
            Moving,
            false,
        ),
        (Huggingface, "o/m/resolve/refs%2Fpr%2F1/a", Moving, false),
        (Apt, "dists/a/InRelease", Matched, false),
        (Apt, "pool/Packages.gz", Matched, false),
        (Apt, "pool/main/a_1.deb", Fixed, false),
        (
            Apt,
            &format!("dists/a/main/by-hash/SHA256/{hex}"),
            Fixed,
            true,
        ),
        (
            Go,
            "a.test/!b/@v/v0.0.0-20200101000000-abcdef123456.mod",
            Fixed,
            false,
        ),
        (Go, "a.test/b/@v/v2.0.0+incompatible.zip", Fixed, false),
        (Go, "a.test/b/@v/v1.2.info", Moving, false),
        (Go, "a.test/b/@v/master.info", Moving, false),
        (Go, "sumdb/s.test/latest", Moving, false),
        (Go, "sumdb/s.test/tile/8/0/001.p/5", Fixed, false),
        (Maven, "g/a/1.0/a-1.0.jar.sha1", Fixed, false),
        (Maven, "g/h/a/maven-metadata.xml.sha1", Matched, false),
        (Maven, "g/a/1.0-SNAPSHOT/a-1.0-SNAPSHOT.jar", Matched, false),
        (Maven, "g/a/1.0/", Moving, false),
        (Conda, "c/noarch/repodata.json.zst", Moving, false),
        (Conda, "c/noarch/a-1-0.tar.bz2", Fixed, false),
        (
            Conda,
            &format!("c/noarch/shards/{hex}.msgpack.zst"),
            Fixed,
            true,
        ),
    ] {
        let config = config(kind);
        let row = config
            .find("c.test", &format!("/m/{rest}"))
            .unwrap()
            .1
            .row
            .unwrap();
        let found = (row.life, row.digest(rest, &HeaderMap::new()).is_some());
        assert_eq!(found, (life, has_digest), "{kind} {rest}");
    }
    assert!(Kind::iter().all(|kind| kind.table().rows.last().unwrap().matches(b"\n\xff")));
}

#[test]
fn a_file_host_has_its_ports() {
    let mirror = mirror(Kind::Pypi);
    for (url, is_listed) in [
        ("https://a.f.test/a", true),
        ("http://a.f.test/a", true),
        ("http://a.f.test:22/a", false),
        ("https://f.test/a", false),
        ("http://p.test:81/a", true),
        ("http://p.test/a", false),
        ("https://o.test:444/a", false),
        ("https://user@a.f.test/a", false),
        ("ftp://a.f.test/a", false),
    ] {
        assert_eq!(
            mirror.link(&url.parse().unwrap()).is_some(),
            is_listed,
            "{url}"
        );
    }
    assert_eq!(
        mirror.link(&"http://o.test/i/a".parse().unwrap()).unwrap(),
        "a"
    );
}

#[test]
fn text_that_only_javascript_would_write_passes() {
    let body = |link: &str| {
        [
            b"{\"a\\ud83d\": [\"\\ud83d x\", \"\xff\"], \"dist\": {\"tarball\": \"",
            link.as_bytes(),
            b"\"}}\n",
        ]
        .concat()
    };
    for piece in [1, 100] {
        let output = rewritten(
            Kind::Npm,
            "a",
            "application/json",
            &body("https:\\/\\/o.test/i/a.tgz"),
            piece,
        );
        assert_eq!(output.unwrap(), body("http://c.test/m/a.tgz"));
    }
}

#[test]
fn a_cut_or_endless_document_is_refused() {
    let endless = [&b"\""[..], &vec![b'a'; 40 << 20]].concat();
    for body in [&b"{\"versions\": {"[..], b"", b"{} {}", &endless] {
        assert!(rewritten(Kind::Npm, "a", "application/json", body, 1 << 20).is_err());
    }
}

#[test]
fn a_page_is_read_against_its_base() {
    let page = br#"<BASE href="https://a.f.test/d/"><A HREF=x.whl>x</A><!-- <a href=y> --><a href="mailto:a">"#;
    let output =
        String::from_utf8(rewritten(Kind::Pypi, "a/", "text/html", page, 7).unwrap()).unwrap();
    assert!(
        output.contains(r#"="http://c.test/m/_files/https/a.f.test/d/x.whl">x"#),
        "{output}"
    );
    assert!(
        output.ends_with(r#"<!-- <a href=y> --><a href="mailto:a">"#),
        "{output}"
    );
}

#[test]
fn a_shard_index_keeps_all_but_its_urls() {
    let index = |url: &str| json!({"shards": {"a": [1, 2]}, "info": {"base_url": url, "shards_base_url": "./shards/"}});
    let packed = zstd::encode_all(
        &rmp_serde::to_vec(&index("https://a.f.test/p/")).unwrap()[..],
        1,
    )
    .unwrap();
    let output = rewritten(
        Kind::Conda,
        "c/noarch/repodata_shards.msgpack.zst",
        "a/b",
        &packed,
        9,
    )
    .unwrap();
    let output: Value = rmp_serde::from_slice(&zstd::decode_all(&output[..]).unwrap()).unwrap();
    assert_eq!(output, index("http://c.test/m/_files/https/a.f.test/p/"));
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        ".{0,12}".prop_map(Value::from),
        Just(Value::from("https://o.test/i/not-a-link")),
    ];
    leaf.prop_recursive(5, 30, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec(("url|files|.{0,3}", inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(691),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn only_links_change_however_the_json_arrives(other in any_json(), name in "[a-z]{1,9}", piece in 1..200usize) {
        let index = |base: &str| {
            let file = json!({"url": format!("{base}{name}.whl#a"), "x": other});
            format!("{:#}", json!({"a": other, "files": [file, file], "z": other}))
        };
        let output = rewritten(Kind::Pypi, "a/", "application/json", index("https://o.test/i/").as_bytes(), piece);
        prop_assert_eq!(String::from_utf8(output.unwrap()).unwrap(), index(BASE));
    }

    #[test]
    fn only_links_change_however_the_page_arrives(text in "[^<]{0,40}", name in "[a-z]{1,9}", piece in 1..200usize) {
        let page = |base: &str| format!(r#"<p>{text}<a href="{base}{name}.whl?a&amp;b" data-x="&gt;=3">{text}</a>"#);
        let output = rewritten(Kind::Pypi, "a/", "text/html", page("https://o.test/i/").as_bytes(), piece);
        prop_assert_eq!(String::from_utf8(output.unwrap()).unwrap(), page(BASE));
    }

    #[test]
    fn a_link_leads_back_to_its_file(url in r"https?://(a\.f\.test|p\.test:81)(/[a-z0-9+@:é _-]{1,6}){1,4}(\?a=b)?") {
        let (mirror, url) = (mirror(Kind::Npm), Url::parse(&url).unwrap());
        prop_assert_eq!(mirror.locate(&mirror.link(&url).unwrap()), Location::FileHost(url));
    }

    #[test]
    fn a_canonical_path_stays_as_it_is(rest in "(@|%40|simple/|[aB_.+!/-]|%2[fFB]|%3A){0,9}") {
        for mirror in [mirror(Kind::Pypi), mirror(Kind::Npm)] {
            let once = mirror.canonical(&format!("/m/{rest}")).into_owned();
            prop_assert_eq!(mirror.canonical(&once), &once[..]);
        }
    }
}
