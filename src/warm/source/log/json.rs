//! Logs of one JSON object a line.

use std::borrow::Cow;

use memchr::{memchr, memmem};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::w3c::{Row, Software};
use super::{LoggedRequest, status};

/// Serde borrows a `Cow` only where it is a field itself.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Text<'a> {
    fn is(&self, word: &str) -> bool {
        self.0.trim().eq_ignore_ascii_case(word)
    }

    fn into_bytes(self) -> Cow<'a, [u8]> {
        match self.0 {
            Cow::Borrowed(text) => text.as_bytes().into(),
            Cow::Owned(text) => text.into_bytes().into(),
        }
    }
}

/// The object, and what syslog, `docker compose logs` or Caddy's console format has put before it.
fn object<'a, T: Deserialize<'a>>(line: &'a [u8]) -> Option<(&'a [u8], T)> {
    let (prefix, object) = line.split_at(memchr(b'{', line)?);
    Some((prefix, serde_json::from_slice(object).ok()?))
}

fn number_or_text(code: &Value) -> Option<u16> {
    match code {
        Value::String(text) => status(text.trim().as_bytes()),
        _ => code.as_u64()?.try_into().ok(),
    }
}

/// larder's format, with its own field names or those of nginx's variables.
pub fn flat(line: &[u8]) -> Option<LoggedRequest<'_>> {
    #[derive(Deserialize)]
    #[serde(bound = "'de: 'a")]
    struct Line<'a> {
        method: Option<Text<'a>>,
        request_method: Option<Text<'a>>,
        host: Option<Text<'a>>,
        scheme: Option<Text<'a>>,
        path: Option<Text<'a>>,
        request_uri: Option<Text<'a>>,
        status: Value,
    }
    let (_, line) = object::<Line>(line)?;
    Some(LoggedRequest {
        is_get: line.method.or(line.request_method)?.is("GET"),
        status: number_or_text(&line.status)?,
        is_https: line.scheme.is_some_and(|scheme| scheme.is("https")),
        host: line.host.map(|host| host.0),
        target: line.request_uri.or(line.path)?.into_bytes(),
    })
}

pub fn caddy(line: &[u8]) -> Option<LoggedRequest<'_>> {
    #[derive(Deserialize)]
    #[serde(bound = "'de: 'a")]
    struct Line<'a> {
        logger: Option<Text<'a>>,
        request: Request<'a>,
        status: Value,
    }
    #[derive(Deserialize)]
    #[serde(bound = "'de: 'a")]
    struct Request<'a> {
        method: Text<'a>,
        host: Option<Text<'a>>,
        uri: Text<'a>,
        tls: Option<IgnoredAny>,
    }
    let (prefix, line) = object::<Line>(line)?;
    // Other loggers write the same fields about requests to upstreams.
    let logger = line.logger.as_ref().map_or(prefix, |it| it.0.as_bytes());
    let is_access = logger.is_empty() || memmem::find(logger, b"http.log.access").is_some();
    let status = number_or_text(&line.status).filter(|_| is_access)?;
    Some(LoggedRequest {
        is_get: line.request.method.is("GET"),
        status,
        is_https: line.request.tls.is_some(),
        host: line.request.host.map(|host| host.0),
        target: line.request.uri.into_bytes(),
    })
}

pub fn traefik(line: &[u8]) -> Option<LoggedRequest<'_>> {
    #[derive(Deserialize)]
    #[serde(bound = "'de: 'a", rename_all = "PascalCase")]
    struct Line<'a> {
        request_method: Text<'a>,
        request_scheme: Option<Text<'a>>,
        /// With its port, which the next lacks.
        request_addr: Option<Text<'a>>,
        request_host: Option<Text<'a>>,
        request_path: Text<'a>,
        downstream_status: Value,
    }
    let (_, line) = object::<Line>(line)?;
    Some(LoggedRequest {
        is_get: line.request_method.is("GET"),
        status: number_or_text(&line.downstream_status)?,
        is_https: line.request_scheme.is_some_and(|scheme| scheme.is("https")),
        host: line.request_addr.or(line.request_host).map(|host| host.0),
        target: line.request_path.into_bytes(),
    })
}

/// The fields of its W3C format, under the same names.
pub fn cloudfront(line: &[u8]) -> Option<LoggedRequest<'_>> {
    #[derive(Deserialize)]
    #[serde(bound = "'de: 'a", rename_all = "kebab-case")]
    struct Line<'a> {
        cs_method: Text<'a>,
        cs_protocol: Option<Text<'a>>,
        x_host_header: Option<Text<'a>>,
        cs_uri_stem: Text<'a>,
        cs_uri_query: Option<Text<'a>>,
        sc_status: Value,
    }
    let (_, line) = object::<Line>(line)?;
    let row = Row {
        is_get: line.cs_method.is("GET"),
        status: number_or_text(&line.sc_status)?,
        is_https: line.cs_protocol.is_some_and(|scheme| scheme.is("https")),
        host: line.x_host_header.map(|host| host.0),
        stem: line.cs_uri_stem.0.as_bytes(),
        query: line.cs_uri_query.as_ref().map(|query| query.0.as_bytes()),
    };
    Some(row.request(Software::CloudFront))
}
