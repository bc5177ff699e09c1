//! Each stated limit: a file at it loads, and one past it is refused.

use super::ORIGIN;
use crate::config::Config;

/// `#` in `item` stands for its number, and `@` in `file` for the items.
fn load(file: &str, item: &str, count: usize) -> Result<Config, String> {
    let items = (0..count).map(|number| item.replace('#', &(number + 200).to_string()));
    let text = file.replace('@', &items.collect::<Vec<_>>().join(","));
    Config::from_toml(&format!("{ORIGIN}\n{text}"), "larder.toml").map_err(|error| error.snippet())
}

#[test]
fn lists_and_tables_load_up_to_their_limits() {
    for (file, item, most) in [
        ("listen = [@]", "':#'", 256),
        ("nameservers = [@]", "'[::1]:#'", 64),
        ("access_log_parameters = [@]", "'p#'", 256),
        ("thread_pool = { @ }", "p# = {}", 256),
        ("[[route]]\nrequest_headers = { @ }", "h# = 'a'", 100),
        ("[[route]]\nresponse_headers = { @ }", "h# = 'a'", 100),
        ("[[route]]\nstatus_ttl = { @ }", "# = 1", 100),
        ("[[route]]\nquery.drop = [@]", "'p#'", 256),
    ] {
        load(file, item, most).unwrap();
        let error = load(file, item, most + 1).unwrap_err();
        assert!(error.contains(&format!("at most {most},")), "{error}");
    }
}

#[test]
fn too_many_routes_or_globs_are_refused_in_a_short_message() {
    for (file, item, count, cause) in [
        (
            "route = [@]",
            "{}",
            10_001,
            "2: `route` takes at most 10000,",
        ),
        (
            "[[route]]\nrule = [{ path = [@] }]",
            "'*'",
            20_001,
            "2: the rules of one file take at most 20000 globs",
        ),
    ] {
        let error = load(file, item, count).unwrap_err();
        assert!(error.contains(cause) && error.len() < 300, "{error}");
    }
}

#[test]
fn a_glob_is_bounded_in_length_and_braces() {
    let rule = |glob: String| load("[[route]]\nrule = [{ path = '/@' }]", &glob, 1);
    let nested = |depth| "{".repeat(depth) + "a" + &"}".repeat(depth);
    for (within, past) in [
        ("a".repeat(4095), "a".repeat(4096)),
        (nested(16), nested(17)),
    ] {
        rule(within).unwrap();
        assert!(rule(past).unwrap_err().contains("a glob is at most"));
    }
}
