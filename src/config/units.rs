//! Sizes and lengths of time, as people write them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use super::text::written_as_text;

/// A number of bytes. `1G` and `1GiB` are binary, as in nginx; `1GB` is decimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let has_bare_prefix = text
            .to_ascii_lowercase()
            .ends_with(['k', 'm', 'g', 't', 'p']);
        let unit = if has_bare_prefix { "iB" } else { "" };
        match format!("{text}{unit}").parse::<bytesize::ByteSize>() {
            Ok(size) if size.0 <= bytesize::EIB => Ok(Self(size.0)),
            Ok(_) => Err(format!("{text:?} is more than the largest size, 1024PiB")),
            Err(_) => Err(format!(
                "{text:?} is not a size; write it like \"512MiB\" or \"1.5G\""
            )),
        }
    }
}

/// Exact, so that it reads back as the same size.
impl fmt::Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
        let power = if self.0 == 0 {
            0
        } else {
            (self.0.trailing_zeros() / 10).min(5)
        };
        write!(
            formatter,
            "{}{}",
            self.0 >> (10 * power),
            units[power as usize]
        )
    }
}

written_as_text!(Size, { "type": ["string", "integer"], "title": "size" });

/// A length of time, such as `90s` or `1h 30m`. A bare number is seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period(pub Duration);

/// Short enough to add to any clock.
const LONGEST: Duration = Duration::from_secs(100 * 366 * 86400);

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // One slip of the shift key would keep a response 43,000 times too long.
        if text
            .split(|mark: char| !mark.is_alphabetic())
            .any(|unit| unit == "M")
        {
            return Err(format!(
                "{text:?} could be minutes or months; write `m` for minutes, or use days"
            ));
        }
        let seconds = text.parse().map(Duration::from_secs);
        match seconds.or_else(|_| humantime::parse_duration(text)) {
            Ok(duration) if duration <= LONGEST => Ok(Self(duration)),
            Ok(_) => Err(format!("{text:?} is more than the longest time, 100 years")),
            Err(_) => Err(format!(
                "{text:?} is not a length of time; write it like \"30s\", \"10m\", \"1h\" or \"7d\""
            )),
        }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // humantime would show 90 days as months, days, hours, minutes and seconds.
        match self.0.as_nanos() % Duration::from_secs(86400).as_nanos() {
            0 if !self.0.is_zero() => write!(formatter, "{}d", self.0.as_secs() / 86400),
            _ => humantime::format_duration(self.0).fmt(formatter),
        }
    }
}

written_as_text!(Period, { "type": ["string", "integer"], "title": "time" });

/// For `#[serde(with)]`: a deadline, which zero would make fail at once.
pub(super) mod timeout {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

    use super::{Duration, Period};

    pub fn serialize<S: Serializer>(value: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        Period(*value).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        match Period::deserialize(deserializer)?.0 {
            Duration::ZERO => Err(Error::custom("a timeout must be more than zero")),
            duration => Ok(duration),
        }
    }
}

/// For `#[serde(with)]`: a bound on part of a request's head.
pub(super) mod head_size {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

    use super::Size;

    pub fn serialize<S: Serializer>(value: &usize, serializer: S) -> Result<S::Ok, S::Error> {
        Size(*value as u64).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
        match Size::deserialize(deserializer)?.0 {
            size @ 256..=0x10_0000 => Ok(size as usize),
            _ => Err(Error::custom("this size must be from 256B to 1MiB")),
        }
    }
}
