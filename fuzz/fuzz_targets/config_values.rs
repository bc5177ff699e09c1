//! Sizes, listeners, times and host patterns.

#![no_main]

use std::fmt::{Debug, Display};
use std::str::FromStr;

use larder::internals::config::{HostPattern, Listener, Period, Size};

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    assert_reads_back::<Size>(&text);
    assert_reads_back::<Listener>(&text);
    assert_reads_back::<Period>(&text);
    assert_reads_back::<HostPattern>(&text);
    if let Ok(pattern) = text.parse::<HostPattern>() {
        let host = pattern.to_string().replace('*', "a");
        assert!(pattern.matches(&format!("{}:8080", host.to_uppercase())));
    }
}

fn assert_reads_back<T: FromStr<Err = String> + Display + Debug + PartialEq>(text: &str) {
    if let Ok(value) = text.parse::<T>() {
        assert_eq!(value.to_string().parse(), Ok(value));
    }
}
