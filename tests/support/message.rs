//! Requests and responses, as a test writes and reads them.

use std::fmt::{self, Display};

use super::Content;

/// Header lines in their order on the wire. Names are compared without case.
#[derive(Clone, Debug, Default)]
pub struct Headers(pub Vec<(String, String)>);

impl Headers {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).first().copied()
    }

    pub fn all(&self, name: &str) -> Vec<&str> {
        let named = self.0.iter().filter(|(n, _)| n.eq_ignore_ascii_case(name));
        named.map(|(_, value)| value.as_str()).collect()
    }

    pub fn add(&mut self, name: &str, value: impl Display) {
        self.0.push((name.to_owned(), value.to_string()));
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|(n, _)| !n.eq_ignore_ascii_case(name));
    }

    /// Whether a comma-separated header lists `token`.
    pub fn lists(&self, name: &str, token: &str) -> bool {
        let mut items = self.all(name).into_iter().flat_map(|line| line.split(','));
        items.any(|item| item.trim().eq_ignore_ascii_case(token))
    }
}

/// As on the wire, with the empty line that ends them.
impl Display for Headers {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (name, value) in &self.0 {
            write!(out, "{name}: {value}\r\n")?;
        }
        out.write_str("\r\n")
    }
}

/// What a client sends, and what an origin has received. A path converts into a plain GET.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With its query.
    pub target: String,
    pub version: String,
    pub headers: Headers,
    pub body: Vec<u8>,
    /// At an origin: which of its connections the request came on, counted from 0.
    pub connection: usize,
}

impl Request {
    /// The client adds `Host` and `Content-Length`, unless the test has set them.
    pub fn new(method: &str, target: &str) -> Request {
        Request {
            method: method.to_owned(),
            target: target.to_owned(),
            version: "HTTP/1.1".to_owned(),
            headers: Headers::default(),
            body: Vec::new(),
            connection: 0,
        }
    }

    pub fn get(target: &str) -> Request {
        Request::new("GET", target)
    }

    /// Adds a header line.
    pub fn with(mut self, name: &str, value: impl Display) -> Request {
        self.headers.add(name, value);
        self
    }

    pub fn with_body(mut self, body: impl Into<Content>) -> Request {
        self.body = body.into().to_vec();
        self
    }

    pub fn http_1_0(mut self) -> Request {
        self.version = "HTTP/1.0".to_owned();
        self
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)
    }

    /// The target without its query.
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }
}

impl<T: AsRef<str>> From<T> for Request {
    fn from(target: T) -> Request {
        Request::get(target.as_ref())
    }
}

#[derive(Clone)]
pub struct Response {
    pub version: String,
    pub status: u16,
    pub headers: Headers,
    /// Empty if only the head has been read.
    pub body: Vec<u8>,
    pub trailers: Headers,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// A parameter of the last `Cache-Status` member, unquoted. One without a value gives `""`.
    pub fn cache_status(&self, parameter: &str) -> Option<&str> {
        let member = self.headers.all("cache-status").pop()?.rsplit(',').next()?;
        member.split(';').skip(1).find_map(|pair| {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            (name.trim() == parameter).then(|| value.trim_matches('"'))
        })
    }

    pub fn is_hit(&self) -> bool {
        self.cache_status("hit").is_some()
    }

    pub fn is_stored(&self) -> bool {
        self.cache_status("stored").is_some()
    }

    pub fn is_collapsed(&self) -> bool {
        self.cache_status("collapsed").is_some()
    }

    /// Why the request went to the origin: `uri-miss`, `stale` and so on.
    pub fn forwarded(&self) -> Option<&str> {
        self.cache_status("fwd")
    }

    /// The seconds for which it stays fresh; negative once it is stale.
    #[track_caller]
    pub fn ttl(&self) -> i64 {
        let ttl = self.cache_status("ttl").and_then(|ttl| ttl.parse().ok());
        ttl.unwrap_or_else(|| panic!("no ttl: {self:?}"))
    }

    /// Why the response was not stored.
    pub fn detail(&self) -> Option<&str> {
        self.cache_status("detail")
    }

    #[track_caller]
    pub fn assert_status(&self, status: u16) -> &Response {
        assert_eq!(self.status, status, "{self:?}");
        self
    }

    #[track_caller]
    pub fn assert_body(&self, expected: impl Into<Content>) -> &Response {
        let expected = expected.into();
        assert_eq!(self.body.len() as u64, expected.length(), "{self:?}");
        expected.assert_at(0, &self.body);
        self
    }

    #[track_caller]
    pub fn assert_hit(&self) -> &Response {
        assert!(self.is_hit(), "expected a hit: {self:?}");
        self
    }

    /// Asserts that the request went to the origin, for whatever reason.
    #[track_caller]
    pub fn assert_miss(&self) -> &Response {
        assert!(self.forwarded().is_some(), "expected a miss: {self:?}");
        self
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let start = self.body[..self.body.len().min(200)].escape_ascii();
        let (version, status, headers) = (&self.version, self.status, &self.headers);
        write!(
            out,
            "\n{version} {status}\n{headers}{start} ({} bytes)",
            self.body.len()
        )
    }
}
