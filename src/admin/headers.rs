//! The headers that a caller wants in the request for a URL.

use http::{HeaderMap, HeaderName, HeaderValue};

const MOST_HEADERS: usize = 64;

/// Reads lines of `Name: value`. An error never repeats one, since it may hold a secret.
pub fn parse(lines: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for (number, line) in (1..).zip(lines) {
        let mut halves = line
            .as_ref()
            .splitn(2, |&byte| byte == b':')
            .map(<[u8]>::trim_ascii);
        let name = halves
            .next()
            .and_then(|name| HeaderName::from_bytes(name).ok());
        let value = halves
            .next()
            .and_then(|value| HeaderValue::from_bytes(value).ok());
        let (name, value) = name
            .zip(value)
            .ok_or(format!("header {number} is not of the form 'Name: value'"))?;
        if number > MOST_HEADERS {
            return Err(format!("there are over {MOST_HEADERS} headers"));
        }
        headers.append(name, value);
    }
    Ok(headers)
}
