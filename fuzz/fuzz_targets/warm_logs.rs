//! Every log format gives the same URLs for the same requests: those of the successful GETs.

#![no_main]

use std::collections::BTreeSet;

use larder_fuzz::shaped;
use larder_fuzz::warm::urls_in;

/// What browsers leave unescaped in a path, and some escapes.
const PIECES: [&str; 20] = [
    "a", "GET", "200", "/", ",", ";", "=", "&", ":", "-", "~", "[", "]", "{", "}", "|", "'", "%20",
    "%25", "%C3%A9",
];
const METHODS: [&str; 3] = ["GET", "POST", "HEAD"];
const STATUSES: [u16; 5] = [200, 206, 304, 302, 404];
const LINES: [&str; 7] = [
    r#"h.test:443 ::1 - - [04/Jan/2027:08:00:00 +0000] "METHOD PATH HTTP/1.1" STATUS 5"#,
    r#"::1:9 [04/Jan/2027:08:00:00.6] in b/s 1/0/3/6/9 STATUS 5 - - ---- 1/1/1/1/0 0/0 "METHOD https://h.testPATH HTTP/2.0""#,
    r#"h2 2027-01-04T08:00:00.1Z app/a/1 ::1:9 - 0.0 0.0 0.0 STATUS - 3 5 "METHOD https://h.test:443PATH HTTP/2.0" "-""#,
    "2027-01-04\t08:00:00\tA1\t5\t::1\tMETHOD\tedge.test\tESCAPED\tSTATUS\t-\t-\t-\t-\tHit\tid\th.test\thttps",
    "#Fields: cs-method cs-uri-stem sc-status cs-host s-port\nMETHOD PATH STATUS h.test 443",
    r#"{"logger":"http.log.access","request":{"method":"METHOD","host":"h.test","uri":"PATH","tls":{}},"status":STATUS}"#,
    r#"{"DownstreamStatus":STATUS,"RequestAddr":"h.test","RequestMethod":"METHOD","RequestPath":"PATH","RequestScheme":"https"}"#,
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some(requests) = shaped(input) {
        check(requests);
    }
});

fn pick<T: Copy>(choices: &[T], number: u8) -> T {
    choices[usize::from(number) % choices.len()]
}

/// Each request picks its own format, as where logs have been joined.
fn check(requests: [(u8, u8, u8, [u8; 5]); 12]) {
    let (mut log, mut expected) = (String::new(), BTreeSet::new());
    for (format, method, status, pieces) in requests {
        let (method, status) = (pick(&METHODS, method), pick(&STATUSES, status));
        let path = format!("/{}", pieces.map(|it| pick(&PIECES, it)).concat());
        let escaped = "%~[]{}|'".chars().fold(path.clone(), |path, mark| {
            path.replace(mark, &format!("%{:02X}", mark as u8))
        });
        log += &pick(&LINES, format)
            .replace("METHOD", method)
            .replace("STATUS", &status.to_string())
            .replace("PATH", &path)
            .replace("ESCAPED", &escaped);
        log.push('\n');
        if method == "GET" && STATUSES[..3].contains(&status) {
            expected.insert(format!("https://h.test{path}"));
        }
    }
    assert_eq!(BTreeSet::from_iter(urls_in(log.clone())), expected, "{log}");
}
