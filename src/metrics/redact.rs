//! Keeps the secrets of signed URLs and query tokens out of logs and reports.

use std::borrow::Cow;

/// What stands in a secret's place.
pub const REDACTED: &str = "REDACTED";

/// `target` with the value of each query parameter that looks secret replaced.
pub fn redact_query(target: &str) -> Cow<'_, str> {
    let Some((path, query)) = target.split_once('?') else {
        return Cow::Borrowed(target);
    };
    let parameters = || query.split_inclusive(['&', ';']);
    if parameters().all(|parameter| secret_start(parameter).is_none()) {
        return Cow::Borrowed(target);
    }
    let mut redacted = format!("{path}?");
    for parameter in parameters() {
        match secret_start(parameter) {
            None => redacted.push_str(parameter),
            Some(start) => {
                let separator = &parameter[parameter.trim_end_matches(['&', ';']).len()..];
                redacted.extend([&parameter[..start], REDACTED, separator]);
            }
        }
    }
    Cow::Owned(redacted)
}

fn secret_start(parameter: &str) -> Option<usize> {
    let (name, value) = parameter.split_once('=').unwrap_or(("", parameter));
    let is_web_token = value.starts_with("eyJ") && value.contains('.');
    // A value may be a URL with a query of its own.
    let holds_secret = || {
        let value = percent_encoding::percent_decode_str(value).decode_utf8_lossy();
        value
            .rsplit_once('=')
            .is_some_and(|(names, _)| names_secret(names))
    };
    // One-letter names such as imgix's `s` mean a signature only when the value looks like one.
    let is_signature = matches!(name, "s" | "st" | "h" | "k" | "t") && value.len() >= 20;
    (names_secret(name) || is_web_token || is_signature || holds_secret())
        .then(|| parameter.len() - value.len())
}

/// Looks at whole words, so that `design` and `author` are no secrets but `X-Amz-Signature`,
/// `apiKey` and `accesstoken` are.
fn names_secret(name: &str) -> bool {
    let same_word = |a: &u8, b: &u8| {
        a.is_ascii_alphanumeric()
            && b.is_ascii_alphanumeric()
            && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    name.as_bytes().chunk_by(same_word).any(|word| {
        let ends_with = |ending: &&str| {
            let start = word.len().checked_sub(ending.len());
            start.is_some_and(|start| word[start..].eq_ignore_ascii_case(ending.as_bytes()))
        };
        ENDINGS.iter().any(ends_with)
            || WORDS
                .iter()
                .any(|it| word.eq_ignore_ascii_case(it.as_bytes()))
    })
}

#[rustfmt::skip]
const ENDINGS: [&str; 14] = [
    "token", "secret", "signature", "password", "passwd", "credential", "credentials", "apikey",
    "accesskey", "authkey", "session", "sessionid", "sessid", "hmac",
];

#[rustfmt::skip]
const WORDS: [&str; 20] = [
    "sig", "sign", "key", "auth", "authorization", "bearer", "pass", "pwd", "jwt", "code", "otp",
    "sid", "ticket", "policy", "verify", "md5", "hdnts", "hdntl", "hdnea", "assertion",
];

#[cfg(test)]
mod tests {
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
            "s=@",
        ] {
            let target = |value| format!("/a?v=1&{}&w=2", secret.replace('@', value));
            assert_eq!(
                redact_query(&target("0123456789abcdef0123")),
                target(REDACTED)
            );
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
}
