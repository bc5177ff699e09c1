//! What gives a secret away: its name, or its look.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

/// More than a short commit id or a time in milliseconds, and less than 64 bits in hexadecimal.
pub const RANDOM_CHARACTERS: usize = 15;
const LONGEST_WORD: usize = 15;
const LONGEST_NUMBER: usize = 7;

/// Whether enough of it spells neither a word nor a small number.
pub fn looks_generated(text: &str) -> bool {
    text.len() >= RANDOM_CHARACTERS && {
        let text = Cow::from(percent_decode_str(text));
        let runs = text.split(|byte| !byte.is_ascii_alphanumeric());
        let random = runs.filter(|run| !is_word_or_number(run)).map(<[u8]>::len);
        random.sum::<usize>() >= RANDOM_CHARACTERS
    }
}

fn is_word_or_number(run: &[u8]) -> bool {
    let digits = run.iter().filter(|byte| byte.is_ascii_digit()).count();
    if digits > 0 {
        return digits == run.len() && digits <= LONGEST_NUMBER;
    }
    let capitals = run.iter().filter(|byte| byte.is_ascii_uppercase()).count();
    run.len() <= LONGEST_WORD && (capitals <= 1 + run.len() / 6 || capitals == run.len())
}

pub fn is_web_token(text: &str) -> bool {
    text.starts_with("eyJ") && text.matches('.').count() >= 2
}

/// Whether a value is itself a URL with a secret in its query.
pub fn nests_secret(value: &str) -> bool {
    if !value.bytes().any(|byte| matches!(byte, b'=' | b'%')) {
        return false;
    }
    let value = percent_decode_str(value).decode_utf8_lossy();
    value
        .rsplit_once('=')
        .is_some_and(|(names, _)| names_secret(names))
}

/// Sites put a digest of the content under these names, which looks like a secret and is none.
pub fn names_version(name: &str) -> bool {
    matches!(name, "v" | "ver" | "version" | "rev" | "build")
}

/// Looks at whole words, so that `design` and `author` are no secrets but `X-Amz-Signature`,
/// `apiKey` and `accesstoken` are.
pub fn names_secret(name: &str) -> bool {
    let same_word = |a: &u8, b: &u8| {
        a.is_ascii_alphanumeric()
            && b.is_ascii_alphanumeric()
            && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    let words = name.as_bytes().chunk_by(same_word);
    // None of the marks is shorter.
    words.filter(|word| word.len() >= 3).any(|word| {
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
