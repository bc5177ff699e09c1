use super::*;

fn encoded(head: &Head) -> Vec<u8> {
    let mut bytes = Vec::new();
    head.encode(&mut bytes);
    bytes
}

/// Heads outlive the program that wrote them, so these bytes must go on meaning this.
#[test]
fn a_head_of_the_first_format_version_still_decodes() {
    let stored = [
        &b"\x01\xc8\x00\x42\x00\x04\x00"[..],
        &ARRIVAL.0.to_le_bytes(),
        &7000u64.to_le_bytes(),
        b"\xff\xff\xff\xff\x3c\x00\x00\x00\x05\x00\x00\x00\xff\xff\xff\xff\x04\x00",
        b"\x00\x1d\x00\x00\x00Tue, 14 Nov 2023 22:13:20 GMT",
        b"\x02\x2c\x00\x00\x00public, max-age=60, stale-while-revalidate=5",
        b"\x03\x03\x00\x00\x00\"a\"",
        b"\xff\x03\x00x-a\x01\x00\x00\x00b",
    ];
    let response = "Cache-Control: public, max-age=60, stale-while-revalidate=5 | ETag: \"a\" | \
                    X-A: b | Age: 7";
    let decoded = Head::decode(stored.concat().into());
    assert_eq!(decoded, Some(fetched("Cookie: a=b", 200, response)));
}

#[test]
fn common_names_keep_their_numbers() {
    let names = "date content-type cache-control etag last-modified server accept-ranges expires vary \
                 content-encoding content-language content-disposition location link via \
                 access-control-allow-origin strict-transport-security content-security-policy \
                 x-content-type-options x-frame-options referrer-policy cdn-cache-control \
                 surrogate-key cache-tag x-amz-request-id x-amz-id-2 x-amz-server-side-encryption \
                 docker-content-digest";
    for (name, number) in names.split_whitespace().zip(0..) {
        let mut head = head("");
        head.headers = headers(&format!("{name}: a"));
        assert!(
            encoded(&head).ends_with(&[number, 1, 0, 0, 0, b'a']),
            "{name}"
        );
    }
}

#[test]
fn a_head_with_an_addition_from_a_later_release_is_a_miss() {
    let additions: [fn(&mut Vec<u8>); 4] = [
        |bytes| bytes[0] += 1,
        |bytes| bytes[5] |= 1 << 6,
        |bytes| bytes[41] = 254,
        |bytes| bytes.push(0),
    ];
    for (number, add) in additions.iter().enumerate() {
        let mut bytes = encoded(&head("Cache-Control: max-age=60"));
        add(&mut bytes);
        assert_eq!(Head::decode(bytes.into()), None, "{number}");
    }
}

#[test]
fn a_head_keeps_its_requester_and_the_limit_in_its_fields() {
    let mut head = head(&format!(
        "Last-Modified: {} | X-Accel-Expires: 9",
        date(-100)
    ));
    head.note_requester(|| Requester::of(&headers("X-User: a"), [127, 0, 0, 1].into(), ""));
    assert!(head.facts.requester.is_some() && head.facts.proxy_limit == Some(9));
    assert_eq!(from_disk(&head), head);
}
