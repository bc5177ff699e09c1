//! What looks like a log and holds no request that can be read.

use std::sync::LazyLock;

use http::Method;
use regex::bytes::{Regex, RegexBuilder};

use crate::inspect::address::looks_like_address;

const SAMPLED_LINES: usize = 20;
const ADVICE: &str = "give a list of the URLs of its successful GETs";
const METHODS: [Method; 7] = [
    Method::GET,
    Method::HEAD,
    Method::POST,
    Method::PUT,
    Method::PATCH,
    Method::DELETE,
    Method::OPTIONS,
];

/// A mark of each line, what the file then is, and what to do.
const FORMATS: [(&str, &str, &str); 17] = [
    (
        r"\] \S+ \S+ \S+ (REST|WEBSITE|S3|BATCH)\.",
        "an S3 server access log",
        ADVICE,
    ),
    (
        r"^\d{9,10}\.\d{3} +\d+ \S+ [A-Z_]+/\d{3} ",
        "a log in Squid's native format",
        "set its `logformat` to `combined`",
    ),
    (
        r"^\d{10}\.\d{3}\t.*\thttps?\t",
        "a CloudFront real-time log",
        "give a standard log",
    ),
    (
        r"^tls \d\.\d ",
        "a log of an AWS Network Load Balancer",
        "it records no URLs",
    ),
    (
        r"\] \S+ \S+/\S+ -?\d+/-?\d+/\+?\d+ \+?\d+ \S\S ",
        "a TCP log of HAProxy",
        "set `option httplog`",
    ),
    (
        r", W3SVC\d+, ",
        "a log in the IIS format",
        "have IIS log in the W3C format",
    ),
    (
        r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d .*\b(GET|POST|HEAD) /\S* \S+ \d+ ",
        "a W3C log with no #Fields line",
        "put that line back at its top",
    ),
    (
        r"^\d{4}/\d\d/\d\d \d\d:\d\d:\d\d \[[a-z]+\] \d+#\d+: ",
        "an error log of nginx",
        "give its access log",
    ),
    (
        r"^\[\w{3} \w{3} [ \d]\d [\d:.]+ \d{4}\] \[",
        "an error log of Apache",
        "give its access log",
    ),
    (
        r"^(\*+ +<< \w+ +>> |-+ +(Begin|Timestamp|Req[A-Z]\w+) )",
        "the output of varnishlog",
        "give that of varnishncsa",
    ),
    (
        r"heroku\[router\]: |^at=\w+ .*method=\w+ path=",
        "a log of Heroku's router",
        ADVICE,
    ),
    (
        r"(^|\t)(req|uri|method):[^\t]*\t.*\bstatus:\d",
        "an LTSV log",
        ADVICE,
    ),
    (
        r#"^\{"log":".*"stream":"#,
        "a json-file log of Docker",
        "pipe `docker logs` to `larder warm -`",
    ),
    (
        r#""ClientRequest(URI|Path)":"#,
        "a Cloudflare Logpush log",
        ADVICE,
    ),
    (
        r#""httpRequest": ?\{"#,
        "a Google Cloud request log",
        ADVICE,
    ),
    (
        r#""category": ?"(FrontDoor|Frontdoor|AzureCdn|ApplicationGateway)AccessLog""#,
        "an Azure access log",
        ADVICE,
    ),
    (
        r#""(DownstreamContentSize|RequestCount|RouterName)":"#,
        "a Traefik log that lacks a field",
        "keep RequestMethod, RequestPath and DownstreamStatus",
    ),
];

fn compiled(pattern: &str) -> Regex {
    let regex = RegexBuilder::new(pattern).unicode(false).build();
    regex.expect("the patterns are fixed")
}

/// HAProxy, Caddy and Traefik write these to the same stream as their requests.
pub fn is_servers_message(line: &[u8]) -> bool {
    static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
        compiled(concat!(
            r#""level": ?"\w+",.*"(msg|message)": ?"[^"]"#,
            r#"|^time="[^"]+" level=\w+ msg="#,
            r"|\d\d:\d\d:\d\d[\d.:+Z-]*(\x1b\[0m)?[ \t](\x1b\[[\d;]+m)*(DBG|INF|WRN|ERR|DEBUG|INFO|WARN|ERROR)(\x1b|[ \t])",
            r"|^\[(NOTICE|WARNING|ALERT)\] ",
            r#"|(haproxy\[\d+\]: |^(<\d+>)?(Proxy|Server|Stopping|[Bb]ackend) )[^"]*$"#,
        ))
    });
    static REQUEST: LazyLock<Regex> = LazyLock::new(|| {
        compiled(r#"http\.log\.access[^ ]*(\t|","msg":")handled|"DownstreamStatus""#)
    });
    !line.starts_with(b"/") && MESSAGE.is_match(line) && !REQUEST.is_match(line)
}

/// Why these lines are not read, if they are those of a log. As a list or a table, it would have
/// every URL fetched, whatever its method and status.
pub fn refusal<'a>(lines: impl Iterator<Item = &'a str>) -> Option<String> {
    let lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    let sample = Vec::from_iter(lines.take(SAMPLED_LINES));
    let half_are = |test: &dyn Fn(&str) -> bool| {
        let count = sample.iter().filter(|line| test(line)).count();
        count > 0 && count * 2 >= sample.len()
    };
    // A list is spared the time that compiling takes.
    let named = half_are(&|line| !looks_like_address(line)).then(|| {
        FORMATS.into_iter().find(|(mark, ..)| {
            let mark = compiled(mark);
            half_are(&|line| !looks_like_address(line) && mark.is_match(line.as_bytes()))
        })
    });
    let (name, advice) = match named.flatten() {
        Some((_, name, advice)) => (name, advice),
        None if half_are(&has_method_and_status) => ("an access log in an unknown format", ADVICE),
        None if half_are(&|line| is_servers_message(line.as_bytes())) => (
            "a log that starts with only a server's own messages",
            "give its access log",
        ),
        None => return None,
    };
    Some(format!("this is {name}, which is not read; {advice}"))
}

fn has_method_and_status(line: &str) -> bool {
    let words = || line.split([' ', '\t', ',', ';', '|', '=', '"', '\'']);
    let is_status = |word: &str| matches!(word.as_bytes(), [b'1'..=b'5', b'0'..=b'9', b'0'..=b'9']);
    !line.starts_with('{')
        && words().any(|word| METHODS.iter().any(|method| method == word))
        && words().any(is_status)
        && words().any(looks_like_address)
}
