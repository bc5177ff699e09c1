//! `larder warm` on other servers' access logs.

use crate::support::*;
use crate::warm::site;

/// What each log below records: method, path, query and status.
const REQUESTS: [(&str, &str, &str, u16); 7] = [
    ("GET", "/once", "", 200),
    ("GET", "/logout", "", 302),
    ("GET", "/a%20b", "x=1&y=%2F", 206),
    ("POST", "/form", "", 200),
    ("GET", "/gone", "", 404),
    ("GET", "/a%20b", "x=1&y=%2F", 304),
    ("HEAD", "/probe", "", 200),
];
const SITE: &str = "https://www.example.com";
/// What the test gives as the host of a bare path.
const NO_SITE: &str = "http://unlogged.test";

/// The header, and then `line` for each request.
fn log(header: &str, line: &str) -> String {
    let fill = |(method, path, query, status): (&str, &str, &str, u16)| {
        let (mark, dash) = if query.is_empty() {
            ("", "-")
        } else {
            ("?", "")
        };
        let query_or_dash = format!("{query}{dash}");
        [
            ("METHOD", method),
            ("STATUS", &status.to_string()),
            ("TARGET", &format!("{path}{mark}{query}")),
            ("PATH_ESCAPED", &path.replace('%', "%25")),
            ("PATH_DECODED", &path.replace("%20", "+")),
            ("QUERY_ESCAPED", &query_or_dash.replace('%', "%25")),
            ("QUERY", &query_or_dash),
        ]
        .iter()
        .fold(format!("{line}\n"), |line, (name, value)| {
            line.replace(name, value)
        })
    };
    header.to_owned() + &REQUESTS.map(fill).concat()
}

/// The public URLs that were fetched, in order.
fn warmed(log: &str) -> (Vec<String>, Output) {
    let origin = site();
    let larder = Setup::new()
        .route(&origin.url(), "preserve_host = true")
        .start();
    larder.write("access.log", log);
    let output = larder.run([
        "warm",
        "access.log",
        "--concurrency",
        "1",
        "-H",
        "Host: unlogged.test",
    ]);
    let url = |request: &Request| {
        let [scheme, host] =
            ["x-forwarded-proto", "host"].map(|name| request.header(name).unwrap());
        format!("{scheme}://{host}{}", request.target)
    };
    (origin.requests().iter().map(url).collect(), output)
}

#[track_caller]
fn assert_warms(site: &str, header: &str, line: &str) {
    let (urls, output) = warmed(&log(header, line));
    output.assert_success();
    assert_eq!(
        urls,
        ["/a%20b?x=1&y=%2F", "/once"].map(|target| format!("{site}{target}"))
    );
}

const CLOUDFRONT_ROW: &str = "2027-01-04\t08:00:00\tAAA1-C1\t392\t192.0.2.1\tMETHOD\tedge.example.org\tPATH_ESCAPED\tSTATUS\t\
    https://www.example.com/from\tcurl%208\tQUERY_ESCAPED\t-\tHit\tid==\twww.example.com\thttps\t23\t0.001";

#[test]
fn cloudfronts_log_is_read_with_its_header_without_it_and_as_json() {
    let header = "#Version: 1.0\n#Fields: date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status \
        cs(Referer) cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header \
        cs-protocol cs-bytes time-taken\n";
    assert_warms(SITE, header, CLOUDFRONT_ROW);
    assert_warms(SITE, "", CLOUDFRONT_ROW);
    assert_warms(
        SITE,
        "",
        r#"{"date":"2027-01-04","cs-method":"METHOD","cs(Host)":"edge.example.org","cs-uri-stem":"PATH_ESCAPED","sc-status":"STATUS","cs-uri-query":"QUERY_ESCAPED","x-host-header":"www.example.com","cs-protocol":"https"}"#,
    );
}

const IIS: &str = "#Software: Microsoft Internet Information Services 10.0\r\n#Version: 1.0\r\n#Date: 2027-01-04 08:00:00\r\n";

#[test]
fn the_log_of_iis_is_read_by_its_latest_fields() {
    assert_warms(
        NO_SITE,
        &format!(
            "{IIS}#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) cs(Referer) sc-status sc-substatus sc-win32-status time-taken\r\n"
        ),
        "2027-01-04 08:00:00 192.0.2.9 METHOD PATH_DECODED QUERY 443 - 192.0.2.1 Mozilla/5.0+(X11) https://www.example.com/from STATUS 0 0 15\r",
    );
    assert_warms(
        SITE,
        &format!(
            "{IIS}#Fields: cs-method cs-uri-stem sc-status\nGET /old 404\n{IIS}#Fields: sc-status cs(User-Agent) cs-host s-port cs-method cs-uri-stem cs-uri-query\n"
        ),
        "STATUS \"two words\" www.example.com 443 METHOD PATH_DECODED QUERY",
    );
    let (urls, _) = warmed(&format!(
        "{IIS}#Fields: cs-method cs-uri-stem sc-status\nGET /café+100%#1 200\n"
    ));
    assert_eq!(urls, [format!("{NO_SITE}/caf%C3%A9%20100%25%231")]);
}

#[test]
fn the_logs_of_aws_load_balancers_are_read() {
    let line = r#"2027-01-04T08:00:00.186641Z app/site/50dc 192.0.2.1:2817 10.0.0.1:80 0.000 0.001 0.000 STATUS - 34 366 "METHOD https://www.example.com:443TARGET HTTP/2.0" "curl/8" - -"#;
    let unanswered = "h2 2027-01-04T08:00:00.1Z app/site/50dc 192.0.2.1:1 - -1 -1 -1 400 - 0 0 \"- - - \" \"-\" - -\n";
    assert_warms(
        SITE,
        unanswered,
        &format!("h2 {line} arn \"Root=1\" \"-\" \"-\" 0"),
    );
    assert_warms(SITE, "", line);
}

#[test]
fn the_log_of_haproxy_is_read_among_its_messages() {
    let line = r#"192.0.2.1:33317 [04/Jan/2027:08:00:00.655] in~ static/s1 10/0/30/69/+109 STATUS +2750 - - ---- 1/1/1/1/0 0/0 {a b} "METHOD TARGET HTTP/1.1""#;
    for prefix in [
        "",
        "<134>Jan  4 08:00:00 haproxy[14]: ",
        "2027-01-04T08:00:00+00:00 edge haproxy[14]: ",
    ] {
        let header = format!(
            "{prefix}Proxy in started.\n{prefix}192.0.2.1:1 [04/Jan/2027:08:00:00.655] in in/<NOSRV> -1/-1/-1/-1/8 -1 0 - - CR-- 2/2/0/0/0 0/0 \"<BADREQ>\"\n"
        );
        assert_warms(NO_SITE, &header, &format!("{prefix}{line}"));
    }
    let over_tls = line.replace(
        "TARGET HTTP/1.1\"",
        "https://www.example.com:443TARGET HTTP/2.0\" 0/0/0/0/0 www.example.com/TLSv1.3/X",
    );
    assert_warms(SITE, "", &over_tls);
    assert_warms(
        NO_SITE,
        "",
        r#"haproxy[14]: 192.0.2.1 - - [04/Jan/2027:08:00:00 +0000] "METHOD TARGET HTTP/1.1" STATUS 5 "" "" 33317"#,
    );

    let cut = line
        .replace("METHOD TARGET HTTP/1.1", "GET /a-long-u")
        .replace("STATUS", "200");
    let (urls, output) = warmed(&(log("", line) + &cut));
    output.assert_failure("access.log:8: this is not a whole line");
    assert_eq!(urls.len(), 2);
}

#[test]
fn the_log_of_caddy_is_read_in_both_formats_and_only_its_requests() {
    let fields = r#""request":{"method":"METHOD","host":"www.example.com","uri":"TARGET","headers":{"Accept":["*/*"]},"tls":{"version":772}},"size":5,"status":STATUS}"#;
    let others = r#"{"level":"info","ts":1.5,"msg":"serving initial configuration"}
{"level":"debug","ts":1.5,"logger":"http.handlers.reverse_proxy","msg":"upstream roundtrip","request":{"method":"GET","host":"app","uri":"/inner"},"status":200}
"#;
    assert_warms(
        SITE,
        &others.repeat(40),
        &format!(
            r#"{{"level":"info","ts":1.5,"logger":"http.log.access.log0","msg":"handled request",{fields}"#
        ),
    );
    assert_warms(
        SITE,
        "2027/01/04 08:00:00.702\t\x1b[34mINFO\x1b[0m\tadmin\tadmin endpoint started\t{\"origins\": []}\n",
        &format!(
            "2027/01/04 08:00:00.702\t\x1b[34mINFO\x1b[0m\thttp.log.access\thandled request\t{{{fields}"
        ),
    );
}

#[test]
fn the_log_of_traefik_is_read_in_both_formats() {
    let line = r#"192.0.2.1 - - [04/Jan/2027:08:00:00 +0000] "METHOD TARGET HTTP/1.1" STATUS 3 "-" "-" 2 "r@file" "http://10.0.0.1:80" 1ms"#;
    let others = "\x1b[90m2027-01-04T08:00:00Z\x1b[0m \x1b[32mINF\x1b[0m \x1b[1m\nStats collection is disabled.\n\
        192.0.2.1 - - [04/Jan/2027:08:00:00 +0000] \"GET /a?q=\"x\" HTTP/1.1\" - - \"-\" \"-\" 1 \"-\" \"-\" 0ms\n";
    assert_warms(NO_SITE, others, line);
    assert_warms(
        SITE,
        "{\"level\":\"info\",\"time\":\"2027-01-04T08:00:00Z\",\"message\":\"Starting provider\"}\n",
        r#"proxy-1  | {"DownstreamStatus":STATUS,"OriginStatus":200,"RequestAddr":"www.example.com","RequestHost":"www.example.com","RequestMethod":"METHOD","RequestPath":"TARGET","RequestScheme":"https","level":"info","msg":""}"#,
    );
}

#[test]
fn any_other_log_is_named_and_none_of_it_is_fetched() {
    for (header, line, name) in [
        (
            "",
            r#"79a5 bucket [04/Jan/2027:08:00:00 +0000] 192.0.2.1 - 3E57 REST.GET.OBJECT a "METHOD TARGET HTTP/1.1" STATUS - 113"#,
            "an S3 server access log",
        ),
        (
            "",
            "1799000000.123    180 192.0.2.1 TCP_MISS/STATUS 411 METHOD http://www.example.comTARGET - HIER_NONE/- text/html",
            "Squid's native format",
        ),
        (
            "",
            "1799000000.123\t192.0.2.1\tSTATUS\tMETHOD\thttps\twww.example.com\tTARGET",
            "a CloudFront real-time log",
        ),
        (
            "",
            "tls 2.0 2027-01-04T08:00:00 net/site/c6e7 g3d4 192.0.2.1:51341 10.0.0.1:443 5 2 98 246 -",
            "Network Load Balancer",
        ),
        (
            "",
            "192.0.2.1:33313 [04/Jan/2027:08:00:00.443] in back/s1 0/0/5007 212 -- 0/0/0/0/3 0/0",
            "option httplog",
        ),
        (
            "",
            "192.0.2.1, -, 1/4/2027, 8:00:00, W3SVC2, WEB, 192.0.2.9, 45, 163, 3223, STATUS, 0, METHOD, PATH_DECODED, QUERY,",
            "the IIS format",
        ),
        (
            "",
            "2027-01-04 08:00:00 192.0.2.9 METHOD PATH_DECODED QUERY 443 - 192.0.2.1 curl - STATUS 0 0 15",
            "no #Fields line",
        ),
        (
            "#Fields: date cs-method cs-uri-stem\n",
            "2027-01-04 METHOD PATH_DECODED",
            "access.log:1: this W3C log has no sc-status field",
        ),
        (
            "",
            r#"2027/01/04 08:00:00 [error] 7#7: *1 open() failed, request: "METHOD TARGET HTTP/1.1""#,
            "an error log of nginx",
        ),
        (
            "",
            "[Mon Jan 04 08:00:00.1 2027] [core:info] [pid 7] File does not exist: TARGET",
            "an error log of Apache",
        ),
        (
            "*   << Request  >> 2\n",
            "-   ReqURL         TARGET",
            "varnishlog",
        ),
        (
            "",
            r#"2027-01-04T08:00:00+00:00 heroku[router]: at=info method=METHOD path="TARGET" status=STATUS"#,
            "Heroku",
        ),
        (
            "",
            "host:192.0.2.1\treq:METHOD TARGET HTTP/1.1\tstatus:STATUS",
            "an LTSV log",
        ),
        (
            "",
            r#"{"log":"METHOD TARGET STATUS\n","stream":"stdout"}"#,
            "docker logs",
        ),
        (
            "",
            r#"{"ClientRequestMethod":"METHOD","ClientRequestURI":"TARGET","EdgeResponseStatus":STATUS}"#,
            "Cloudflare",
        ),
        (
            "",
            r#"{"httpRequest":{"requestMethod":"METHOD","requestUrl":"TARGET","status":STATUS}}"#,
            "Google Cloud",
        ),
        (
            "",
            r#"{"category":"FrontDoorAccessLog","properties":{"requestUri":"TARGET"}}"#,
            "Azure",
        ),
        (
            "",
            r#"{"RequestCount":1,"RequestPath":"TARGET","level":"info","msg":""}"#,
            "a Traefik log that lacks a field",
        ),
        (
            "",
            r#"{"level":"info","ts":1.5,"msg":"cleaning storage"}"#,
            "a server's own messages",
        ),
        (
            "method,uri,status\n",
            r#""METHOD","TARGET","STATUS""#,
            "an access log in an unknown format",
        ),
        (
            "",
            "08:00:00 | STATUS | METHOD TARGET",
            "an access log in an unknown format",
        ),
    ] {
        let (origin, setup) = (site(), Setup::new());
        setup.write("access.log", log(header, line));
        (setup.run(["warm", "access.log", "--origin", &origin.url()])).assert_failure(name);
        assert_eq!(origin.total(), 0, "{name}");
    }
}
