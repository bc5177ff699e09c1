use super::*;

#[test]
fn each_scheme_of_signed_links_gives_its_expiry() {
    // {"Statement":[{"Condition":{"DateLessThan":{"AWS:EpochTime":1700000060}}}]}
    let policy = "eyJTdGF0ZW1lbnQiOlt7IkNvbmRpdGlvbiI6eyJEYXRlTGVzc1RoYW4iOnsiQVdTOkVwb2NoVGltZSI6MTcwMDAwMDA2MH19fV19";
    // {"exp":1700000060}
    let token = "eyJhbGciOiJIUzI1NiJ9.eyJleHAiOjE3MDAwMDAwNjB9.c2ln";
    for query in [
        "X-Amz-Date=20231114T221320Z&X-Amz-Expires=60&X-Amz-Signature=0",
        "x-goog-expires=60&x-goog-date=20231114T221320Z",
        "AWSAccessKeyId=a&Expires=1700000060&Signature=0",
        "md5=0&expires=1700000060",
        "token=0&exp=1700000060000",
        "se=2023-11-14T22%3A14%3A20Z&ske=2030-01-01&sig=0",
        "hdnts=st%3D1700000000~exp%3D1700000060~hmac%3D0",
        &format!("Policy={policy}&Signature=0&Key-Pair-Id=a"),
        &format!("jwt={token}"),
        &format!("policy={token}&signature=0"),
        &format!("__token__={token}"),
        &format!("temporary_authorization_token={token}"),
    ] {
        assert_eq!(link_expiry(&format!("/a?{query}")), Some(at(60)), "{query}");
    }
}

#[test]
fn an_unreadable_expiry_is_past_and_an_ordinary_parameter_is_none() {
    for query in ["X-Amz-Expires=60", "se=soon&sig=0"] {
        assert_eq!(link_expiry(&format!("/a?{query}")), Some(Timestamp(0)));
    }
    for query in [
        "",
        "expires=1700000060",
        "token=a&expires=30",
        "se=1",
        "q=eyJ",
    ] {
        assert_eq!(link_expiry(&format!("/a?{query}")), None, "{query}");
    }
}
