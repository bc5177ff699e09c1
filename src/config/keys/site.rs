//! The values of the keys that stand in front of a site.

use std::borrow::Cow;
use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use http::Method;
use ipnet::IpNet;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::Network;
use crate::config::text::{List, written_as_text};
use crate::policy::{CookieFilter, CookieNames, Networks};

/// A network, or `all`.
#[derive(Clone, Copy, Debug)]
pub(in crate::config) struct Clients(Option<Network>);

impl FromStr for Clients {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("all") {
            return Ok(Self(None));
        }
        let network = text
            .parse()
            .map_err(|cause| format!("{cause}, or \"all\""))?;
        Ok(Self(Some(network)))
    }
}

impl fmt::Display for Clients {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(network) => network.fmt(formatter),
            None => formatter.write_str("all"),
        }
    }
}

written_as_text!(Clients, { "type": "string", "title": "network or `\"all\"`" });

impl From<&List<Clients>> for Networks {
    fn from(list: &List<Clients>) -> Networks {
        let all = IpNet::new_assert(Ipv6Addr::UNSPECIFIED.into(), 0);
        Networks::of(list.0.iter().map(|it| it.0.map_or(all, |it| it.0)))
    }
}

#[derive(Clone, Debug)]
pub(in crate::config) struct MethodName(pub Method);

impl FromStr for MethodName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_name = (text.bytes()).all(|byte| byte.is_ascii_alphabetic() || byte == b'-');
        let method = text.to_ascii_uppercase().parse().ok().filter(|_| is_name);
        method.map(Self).ok_or_else(|| {
            format!("{text:?} is not one method; write a list such as [\"GET\", \"POST\"]")
        })
    }
}

impl fmt::Display for MethodName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

written_as_text!(MethodName, { "type": "string", "title": "method" });

#[derive(Clone, Debug)]
pub(in crate::config) struct CookieName(String);

impl FromStr for CookieName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"*=;,^|(".contains(&byte);
        let start = text.strip_suffix('*').unwrap_or(text);
        match !text.is_empty() && start.bytes().all(is_plain) && !text.ends_with(".*") {
            true => Ok(Self(text.to_owned())),
            // It may be a whole cookie, with its secret.
            false => Err("write a cookie's whole name, or its start and one `*`, as in \"_ga*\"; several go in a list".to_owned()),
        }
    }
}

impl fmt::Display for CookieName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

written_as_text!(CookieName, { "type": "string", "title": "name" });

impl From<&List<CookieName>> for CookieNames {
    fn from(list: &List<CookieName>) -> CookieNames {
        CookieNames(list.0.iter().map(|name| name.0.clone()).collect())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(in crate::config) enum CookieKeys {
    Keep(List<CookieName>),
    Drop(List<CookieName>),
}

impl From<&CookieKeys> for CookieFilter {
    fn from(keys: &CookieKeys) -> CookieFilter {
        match keys {
            CookieKeys::Keep(names) => CookieFilter::Keep(names.into()),
            CookieKeys::Drop(names) => CookieFilter::Drop(names.into()),
        }
    }
}

impl JsonSchema for CookieKeys {
    fn schema_name() -> Cow<'static, str> {
        "Cookies".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut names = List::<CookieName>::json_schema(generator);
        names.insert("maxItems".to_owned(), 256.into());
        json_schema!({
            "title": "table",
            "type": "object",
            "properties": { "keep": names, "drop": names },
            "minProperties": 1,
            "maxProperties": 1,
        })
    }
}
