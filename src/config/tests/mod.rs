mod errors;
mod generated;
mod keys;
mod limits;
mod matching;
mod reference;
mod settings;

use super::Config;

const ORIGIN: &str = "origin = 'http://origin.test'";

#[track_caller]
fn load(text: &str) -> Config {
    Config::from_toml(text, "/etc/larder/larder.toml").unwrap_or_else(|error| panic!("{error}"))
}

/// A file that starts with one route, to which `rest` adds.
#[track_caller]
fn route(rest: &str) -> Config {
    load(&format!("[[route]]\n{ORIGIN}\n{rest}"))
}
