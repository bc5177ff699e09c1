//! The config file.

#![no_main]

use larder::internals::config::{Config, Overrides};

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    // A secret's `file` is read at once, and the fuzzer must not choose what is opened.
    if text.contains("file") {
        return;
    }
    let config = match Config::from_toml(&text, "larder.toml") {
        Ok(config) => config,
        Err(error) => {
            assert!(!error.to_string().contains(char::is_control));
            let acts_on_a_terminal = |mark: char| mark.is_control() && mark != '\n';
            assert!(!error.snippet().contains(acts_on_a_terminal));
            return;
        }
    };
    // A verb that goes by what the directory remembers must arrive at the daemon's keys.
    let remembered = config.remembered();
    let recalled = Config::for_directory(&Overrides::default(), Some(&remembered)).unwrap();
    assert_eq!(recalled.remembered(), remembered);
    assert_eq!(recalled.routes.len(), config.routes.len());
    for (route, recalled) in config.routes.iter().zip(&recalled.routes) {
        assert_eq!(route.identity, recalled.identity);
        assert_eq!(route.origin, recalled.origin);
        assert!(route.origin_path(&route.path).starts_with('/'));
    }
}
