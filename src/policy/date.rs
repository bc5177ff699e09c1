//! HTTP dates (RFC 9110 5.6.7).
//!
//! `httpdate` is too strict for a cache: RFC 9111 4.2 wants any letter case read, and origins get
//! the day of the week wrong.

use http::HeaderMap;
use http::header::AsHeaderName;
use jiff::civil::DateTime;

use super::syntax::{number, only, split_once};

const MONTHS: [&[u8; 3]; 12] = [
    b"jan", b"feb", b"mar", b"apr", b"may", b"jun", b"jul", b"aug", b"sep", b"oct", b"nov", b"dec",
];

/// Seconds since the Unix epoch, if the field holds one valid date.
pub fn date_field(headers: &HeaderMap, name: impl AsHeaderName) -> Option<i64> {
    parse_date(only(headers, name)?.as_bytes())
}

pub fn parse_date(text: &[u8]) -> Option<i64> {
    let (weekday, rest) = split_once(text, b' ')?;
    let name = weekday.strip_suffix(b",").unwrap_or(weekday);
    if !name.iter().all(u8::is_ascii_alphabetic) {
        return None;
    }
    match (name.len(), name.len() < weekday.len(), rest.len()) {
        // Sun, 06 Nov 1994 08:49:37 GMT
        (3, true, 24) if has_at(rest, b' ', &[2, 6, 11]) => {
            let year = number(&rest[7..11])?;
            instant(year, &rest[3..6], &rest[..2], without_zone(&rest[12..])?)
        }
        // Sunday, 06-Nov-94 08:49:37 GMT
        (6..=9, true, 22) if has_at(rest, b'-', &[2, 6]) && rest[9] == b' ' => {
            let year = number(&rest[7..9])?;
            let year = year + if year < 70 { 2000 } else { 1900 };
            instant(year, &rest[3..6], &rest[..2], without_zone(&rest[10..])?)
        }
        // Sun Nov  6 08:49:37 1994
        (3, false, 20) if has_at(rest, b' ', &[3, 6, 15]) => {
            let day = rest[4..6].trim_ascii_start();
            instant(number(&rest[16..])?, &rest[..3], day, &rest[7..15])
        }
        _ => None,
    }
}

fn has_at(text: &[u8], separator: u8, places: &[usize]) -> bool {
    places.iter().all(|place| text[*place] == separator)
}

fn without_zone(time_and_zone: &[u8]) -> Option<&[u8]> {
    let (time, zone) = time_and_zone.split_at(8);
    zone.eq_ignore_ascii_case(b" GMT").then_some(time)
}

fn instant(year: u64, month: &[u8], day: &[u8], time: &[u8]) -> Option<i64> {
    if !has_at(time, b':', &[2, 5]) {
        return None;
    }
    let month = [month[0], month[1], month[2]].map(|letter| letter.to_ascii_lowercase());
    let month = MONTHS.iter().position(|name| **name == month)? as i8 + 1;
    let two_digits = |digits| number(digits).map(|value| value as i8);
    let (hour, minute) = (two_digits(&time[..2])?, two_digits(&time[3..5])?);
    let second = match two_digits(&time[6..])? {
        60 => 59,
        second => second,
    };
    let civil = DateTime::new(
        year as i16,
        month,
        two_digits(day)?,
        hour,
        minute,
        second,
        0,
    )
    .ok()?;
    Some(civil.duration_since(EPOCH).as_secs())
}

const EPOCH: DateTime = jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0);
