//! Small kinds of value that only the file has.

use std::borrow::Cow;
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::config::Period;
use crate::config::text::{List, written_as_text};
use crate::policy::{DefaultTtl, Query};

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(in crate::config) enum Level {
    Error,
    Warn,
    Info,
    Debug,
}

impl From<Level> for tracing::Level {
    fn from(level: Level) -> Self {
        match level {
            Level::Error => Self::ERROR,
            Level::Warn => Self::WARN,
            Level::Info => Self::INFO,
            Level::Debug => Self::DEBUG,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(in crate::config) struct Network(pub IpNet);

impl FromStr for Network {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let single = text.parse::<IpAddr>().map(IpNet::from);
        single.or_else(|_| text.parse()).map(Self).map_err(|_| {
            format!("{text:?} is not an IP address or network; write it like \"10.0.0.1\" or \"10.0.0.0/8\"")
        })
    }
}

impl fmt::Display for Network {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

written_as_text!(Network, { "type": "string", "title": "network" });

/// A time, or `guess`.
#[derive(Clone, Copy, Debug)]
pub(in crate::config) struct DefaultTtlKey(pub DefaultTtl);

impl FromStr for DefaultTtlKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("guess") {
            return Ok(Self(DefaultTtl::Guess));
        }
        match text.parse() {
            Ok(Period(ttl)) => Ok(Self(DefaultTtl::Fixed(ttl))),
            Err(cause) => Err(format!("{cause}; \"guess\" is also allowed")),
        }
    }
}

impl fmt::Display for DefaultTtlKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            DefaultTtl::Guess => formatter.write_str("guess"),
            DefaultTtl::Fixed(ttl) => Period(ttl).fmt(formatter),
        }
    }
}

written_as_text!(DefaultTtlKey, { "type": ["string", "integer"], "title": "time, or `\"guess\"`" });

/// `404`, `5xx` or `301-302`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::config) struct Statuses {
    pub first: u16,
    pub last: u16,
}

impl FromStr for Statuses {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.to_ascii_lowercase();
        let (first, last) = lower.split_once('-').unwrap_or((&lower, &lower));
        match (
            first.replace("xx", "00").parse(),
            last.replace("xx", "99").parse(),
        ) {
            (Ok(first @ 200..), Ok(last @ ..600)) if first <= last => Ok(Self { first, last }),
            _ => Err(format!(
                "{text:?} is not a status from 200 to 599; write it like 404, 5xx or 301-302"
            )),
        }
    }
}

impl fmt::Display for Statuses {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self { first, last } if first == last => write!(formatter, "{first}"),
            Self { first, last } => write!(formatter, "{first}-{last}"),
        }
    }
}

written_as_text!(Statuses, { "type": "string" });

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "`query` takes \"keep\", \"drop\", \"sort\", { keep = [...] } or { drop = [...] }"
)]
pub(in crate::config) enum QueryKeys {
    Whole(WholeQuery),
    Named(NamedParameters),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(in crate::config) enum WholeQuery {
    Keep,
    Drop,
    Sort,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(in crate::config) enum NamedParameters {
    Keep(List<String>),
    Drop(List<String>),
}

impl From<&QueryKeys> for Query {
    fn from(keys: &QueryKeys) -> Self {
        match keys {
            QueryKeys::Whole(WholeQuery::Keep) => Self::Keep,
            QueryKeys::Whole(WholeQuery::Drop) => Self::Drop,
            QueryKeys::Whole(WholeQuery::Sort) => Self::Sort,
            QueryKeys::Named(NamedParameters::Keep(names)) => Self::Only(names.0.clone()),
            QueryKeys::Named(NamedParameters::Drop(names)) => Self::Without(names.0.clone()),
        }
    }
}

impl JsonSchema for QueryKeys {
    fn schema_name() -> Cow<'static, str> {
        "Query".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut names = List::<String>::json_schema(generator);
        names.insert("maxItems".to_owned(), 256.into());
        json_schema!({
            "title": "word or table",
            "type": ["string", "object"],
            "pattern": "^(keep|drop|sort)$",
            "properties": { "keep": names, "drop": names },
            "minProperties": 1,
            "maxProperties": 1,
        })
    }
}
