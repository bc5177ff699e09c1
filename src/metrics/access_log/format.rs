//! A log line's text. It is on every hit's path, so the usual line allocates nothing, and the
//! date and the client's address are formatted only when they change.

use std::net::IpAddr;

use http::Version;

use super::RequestLine;
use crate::clock::Timestamp;
use crate::config::LogFormat;
use crate::metrics::redact::{REDACTED, redact_referer, redact_target};
use crate::metrics::{Exchange, OriginTimes, OriginTrace};
use crate::policy::Reason;

pub struct Lines {
    pub text: Vec<u8>,
    format: LogFormat,
    harmless_parameters: Vec<String>,
    second: Option<u64>,
    date: String,
    client: Option<IpAddr>,
    address: Vec<u8>,
}

/// What both formats take from a request.
struct Fields<'a> {
    method: &'a [u8],
    target: &'a [u8],
    protocol: &'static str,
    scheme: &'static str,
    host: Option<&'a [u8]>,
    referer: Option<&'a [u8]>,
    user_agent: Option<&'a [u8]>,
    route: &'a [u8],
    duration_millis: u64,
    trace: Option<&'a OriginTrace>,
}

impl Fields<'_> {
    fn reason(&self, exchange: &Exchange) -> Option<&'static str> {
        let late = || self.trace?.unstored.get();
        exchange.reason.or_else(late).map(Reason::as_str)
    }

    fn origin_times(&self) -> Option<OriginTimes> {
        self.trace?.times()
    }
}

impl Lines {
    pub fn new(format: LogFormat, harmless_parameters: Vec<String>) -> Lines {
        Lines {
            text: Vec::new(),
            format,
            harmless_parameters,
            second: None,
            date: String::new(),
            client: None,
            address: Vec::new(),
        }
    }

    pub fn append(
        &mut self,
        request: &RequestLine,
        exchange: &Exchange,
        route: &str,
        now: Timestamp,
    ) {
        self.set_date(now.0 / 1000);
        self.set_client(request.client);
        let target = redact_target(
            request.target(),
            exchange.visibility(),
            &self.harmless_parameters,
        );
        let (host, referer) = (request.host(), request.referer());
        let referer = referer.map(|url| redact_referer(str::from_utf8(url).unwrap_or(REDACTED)));
        let fields = Fields {
            method: request.method.as_str().as_bytes(),
            target: target.as_bytes(),
            protocol: match request.version {
                Version::HTTP_10 => "HTTP/1.0",
                Version::HTTP_2 => "HTTP/2.0",
                _ => "HTTP/1.1",
            },
            scheme: if request.https { "https" } else { "http" },
            // Without any user and password.
            host: host.and_then(|host| host.rsplit(|&byte| byte == b'@').next()),
            referer: referer.as_deref().map(str::as_bytes),
            user_agent: request.user_agent(),
            route: route.as_bytes(),
            duration_millis: now.0.saturating_sub(request.started.0),
            trace: request.trace.as_deref(),
        };
        match self.format {
            LogFormat::Json => self.json(&fields, exchange, now),
            LogFormat::Combined => self.combined(&fields, exchange),
        }
    }

    fn json(&mut self, fields: &Fields, exchange: &Exchange, now: Timestamp) {
        let millis = [100, 10, 1].map(|place| b'0' + (now.0 / place % 10) as u8);
        let mut line = LineText(&mut self.text);
        line.put("{\"time\":\"").put(&self.date).put(millis);
        line.put("Z\",\"client\":\"").put(&self.address);
        line.put("\",\"method\":\"").put(fields.method);
        line.put("\",\"scheme\":\"").put(fields.scheme);
        line.put("\",\"host\":").json(fields.host);
        line.put(",\"path\":").json(Some(fields.target));
        line.put(",\"protocol\":\"").put(fields.protocol);
        line.put("\",\"status\":").put(exchange.status.as_str());
        line.put(",\"result\":\"").put(exchange.outcome.as_str());
        line.put("\",\"reason\":")
            .json(fields.reason(exchange).map(str::as_bytes));
        line.put(",\"cache_bytes\":").number(exchange.cache_bytes);
        line.put(",\"origin_bytes\":").number(exchange.origin_bytes);
        line.put(",\"duration_ms\":").number(fields.duration_millis);
        if let Some(times) = fields.origin_times() {
            line.put(",\"origin_connect_ms\":")
                .number_or(times.connect_ms, "null");
            line.put(",\"origin_first_byte_ms\":")
                .number_or(times.first_byte_ms, "null");
            line.put(",\"origin_total_ms\":").number(times.total_ms);
        }
        line.put(",\"route\":").json(Some(fields.route));
        line.put(",\"referer\":").json(fields.referer);
        line.put(",\"user_agent\":")
            .json(fields.user_agent)
            .put("}\n");
    }

    fn combined(&mut self, fields: &Fields, exchange: &Exchange) {
        let mut line = LineText(&mut self.text);
        line.put(&self.address)
            .put(" - - [")
            .put(&self.date)
            .put("] \"");
        line.put(fields.method)
            .put(" ")
            .escaped(Some(fields.target))
            .put(" ")
            .put(fields.protocol);
        line.put("\" ").put(exchange.status.as_str());
        line.put(" ")
            .number(exchange.cache_bytes + exchange.origin_bytes);
        line.put(" \"")
            .escaped(fields.referer)
            .put("\" \"")
            .escaped(fields.user_agent);
        line.put("\" result=").put(exchange.outcome.as_str());
        line.put(" reason=")
            .put(fields.reason(exchange).unwrap_or("-"));
        line.put(" cache_bytes=").number(exchange.cache_bytes);
        line.put(" origin_bytes=").number(exchange.origin_bytes);
        line.put(" duration_ms=").number(fields.duration_millis);
        if let Some(times) = fields.origin_times() {
            line.put(" origin_connect_ms=")
                .number_or(times.connect_ms, "-");
            line.put(" origin_first_byte_ms=")
                .number_or(times.first_byte_ms, "-");
            line.put(" origin_total_ms=").number(times.total_ms);
        }
        line.put(" route=\"").escaped(Some(fields.route));
        line.put("\" scheme=\"").put(fields.scheme);
        line.put("\" host=\"").escaped(fields.host).put("\"\n");
    }

    fn set_date(&mut self, second: u64) {
        if self.second.replace(second) != Some(second) {
            let pattern = match self.format {
                LogFormat::Json => "%Y-%m-%dT%H:%M:%S.",
                LogFormat::Combined => "%d/%b/%Y:%H:%M:%S +0000",
            };
            let time = jiff::Timestamp::from_second(second as i64).unwrap_or_default();
            self.date = time.strftime(pattern).to_string();
        }
    }

    fn set_client(&mut self, client: IpAddr) {
        if self.client.replace(client) == Some(client) {
            return;
        }
        self.address.clear();
        let mut line = LineText(&mut self.address);
        match client.to_canonical() {
            IpAddr::V4(address) => {
                let [a, b, c, d] = address.octets().map(u64::from);
                line.number(a)
                    .put(".")
                    .number(b)
                    .put(".")
                    .number(c)
                    .put(".")
                    .number(d)
            }
            IpAddr::V6(address) => line.put(address.to_string()),
        };
    }
}

struct LineText<'a>(&'a mut Vec<u8>);

impl LineText<'_> {
    #[inline]
    fn put(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.0.extend_from_slice(text.as_ref());
        self
    }

    fn number(&mut self, number: u64) -> &mut Self {
        self.put(itoa::Buffer::new().format(number))
    }

    fn number_or(&mut self, number: Option<u64>, absent: &str) -> &mut Self {
        match number {
            Some(number) => self.number(number),
            None => self.put(absent),
        }
    }

    /// A JSON string or null. Every control character is escaped, not only those that JSON
    /// requires, because logs are read in terminals.
    fn json(&mut self, text: Option<&[u8]>) -> &mut Self {
        let Some(text) = text else {
            return self.put("null");
        };
        self.put("\"");
        if is_plain(text) {
            return self.put(text).put("\"");
        }
        for character in String::from_utf8_lossy(text).chars() {
            match character {
                '"' | '\\' => self.put([b'\\', character as u8]),
                _ if character.is_control() => self.put(format!("\\u{:04x}", u32::from(character))),
                _ => self.put(character.encode_utf8(&mut [0; 4])),
            };
        }
        self.put("\"")
    }

    /// As nginx escapes, so that its log readers work.
    fn escaped(&mut self, text: Option<&[u8]>) -> &mut Self {
        let text = text.unwrap_or(b"-");
        if is_plain(text) {
            return self.put(text);
        }
        for &byte in text {
            if is_plain(&[byte]) {
                self.put([byte])
            } else {
                self.put(format!("\\x{byte:02X}"))
            };
        }
        self
    }
}

/// Without an early exit, so that it compiles to vector instructions.
fn is_plain(text: &[u8]) -> bool {
    text.iter().fold(true, |plain, &byte| {
        plain & matches!(byte, b' '..=b'~') & (byte != b'"') & (byte != b'\\')
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::Outcome;
    use crate::metrics::tests::exchange;

    fn line(format: LogFormat) -> String {
        let request = http::Request::get("/a?v=1&token=hush")
            .header("host", "a.example")
            .header("referer", "https://b.example/page?reset=hush")
            .header("user-agent", &b"x\"\\\t\xc2\x9b\xff"[..]);
        let (request, ()) = request.body(()).unwrap().into_parts();
        let client = "::ffff:192.0.2.7".parse().unwrap();
        let request = RequestLine::new(&request, client, true, Timestamp(1_000_000_000_000));
        let exchange = Exchange {
            reason: Some(Reason::Private),
            cache_bytes: 2,
            ..exchange(Outcome::Miss, "/a", 5)
        };
        let mut lines = Lines::new(format, vec!["v".to_owned()]);
        lines.append(&request, &exchange, "site", Timestamp(1_000_000_000_042));
        String::from_utf8(lines.text).unwrap()
    }

    #[test]
    fn a_json_line_parses_and_holds_no_secret_or_control() {
        let line = line(LogFormat::Json);
        assert!(!line.trim_end().contains(char::is_control));
        let expected = serde_json::json!({
            "time": "2001-09-09T01:46:40.042Z", "client": "192.0.2.7", "method": "GET",
            "scheme": "https", "host": "a.example", "path": "/a?v=1&token=REDACTED", "protocol": "HTTP/1.1",
            "status": 200, "result": "miss", "reason": "private", "cache_bytes": 2,
            "origin_bytes": 5, "duration_ms": 42, "route": "site",
            "referer": "https://b.example/page", "user_agent": "x\"\\\t\u{9b}\u{fffd}",
        });
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(&line).unwrap(),
            expected
        );
    }

    #[test]
    fn a_combined_line_begins_as_nginxs_does() {
        let expected = concat!(
            r#"192.0.2.7 - - [09/Sep/2001:01:46:40 +0000] "GET /a?v=1&token=REDACTED HTTP/1.1" 200 7 "#,
            r#""https://b.example/page" "x\x22\x5C\x09\xC2\x9B\xFF" result=miss reason=private "#,
            "cache_bytes=2 origin_bytes=5 duration_ms=42 route=\"site\" scheme=\"https\" host=\"a.example\"\n",
        );
        assert_eq!(line(LogFormat::Combined), expected);
    }
}
