//! Checks a parsed file against the schema: known keys, the right kinds of value, numbers and lengths in range.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::{Map, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::schema::{SCHEMA, allows, sections};
use super::secret::SECRET;
use super::variables::nginx_variable;

/// Where each key is, by a path such as `/route/0/origin`.
pub(super) type KeySpans = HashMap<String, Range<usize>>;

pub(super) struct ShapeError {
    pub span: Range<usize>,
    pub cause: String,
}

pub(super) fn check(root: &DeTable<'_>) -> Result<KeySpans, ShapeError> {
    let mut places = KeySpans::new();
    check_table(root, &SCHEMA, "", &mut places)?;
    Ok(places)
}

fn check_table(
    table: &DeTable<'_>,
    schema: &Value,
    at: &str,
    places: &mut KeySpans,
) -> Result<(), ShapeError> {
    let mut entries: Vec<_> = table.iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);
    for (key, value) in entries {
        let name: &str = key.get_ref();
        let inner = match schema["properties"].as_object() {
            Some(known) => known.get(name).ok_or_else(|| ShapeError {
                span: key.span(),
                cause: unknown(name, known),
            })?,
            None => &schema["additionalProperties"],
        };
        check_value(name, value, inner, format!("{at}/{name}"), places)?;
    }
    Ok(())
}

fn check_value(
    name: &str,
    value: &Spanned<DeValue<'_>>,
    schema: &Value,
    at: String,
    places: &mut KeySpans,
) -> Result<(), ShapeError> {
    if let Some(cause) = fault(name, value.get_ref(), schema) {
        return Err(ShapeError {
            span: value.span(),
            cause,
        });
    }
    match value.get_ref() {
        DeValue::Table(table) => check_table(table, schema, &at, places)?,
        DeValue::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                check_value(
                    name,
                    item,
                    &schema["items"],
                    format!("{at}/{index}"),
                    places,
                )?;
            }
        }
        _ => {}
    }
    places.insert(at, value.span());
    Ok(())
}

/// Never repeats the value, which may be a secret in the wrong place.
fn fault(name: &str, value: &DeValue<'_>, schema: &Value) -> Option<String> {
    let json_type = match value {
        DeValue::Table(_) => "object",
        other => other.type_str(),
    };
    if !allows(schema, json_type) {
        return Some(format!("`{name}` takes {}", expected(schema, value)));
    }
    match value {
        DeValue::String(text) if text.contains(char::REPLACEMENT_CHARACTER) => Some(format!(
            "`{name}` has bytes that are not UTF-8; save the file as UTF-8"
        )),
        DeValue::String(text) => {
            if let Some(cause) = nginx_variable(text) {
                return Some(cause);
            }
            let words = schema["enum"].as_array()?;
            (!words.iter().any(|word| word == text.as_ref()))
                .then(|| format!("`{name}` takes {}", expected(schema, value)))
        }
        DeValue::Integer(number) => {
            let least = schema["minimum"].as_i64()?;
            let most = schema["maximum"].as_i64().unwrap_or(i64::MAX);
            match i64::from_str_radix(number.as_str(), number.radix()) {
                Ok(number) if number < least => Some(format!("`{name}` must be at least {least}")),
                Ok(number) if number <= most => None,
                _ => Some(format!("`{name}` must be at most {most}")),
            }
        }
        DeValue::Array(items) => too_many(name, items.len(), &schema["maxItems"]),
        DeValue::Table(table) => too_many(name, table.len(), &schema["maxProperties"]),
        _ => None,
    }
}

fn too_many(name: &str, count: usize, most: &Value) -> Option<String> {
    let most = most.as_u64().filter(|most| count as u64 > *most)?;
    Some(format!(
        "`{name}` takes at most {most}, and has {count} entries"
    ))
}

fn expected(schema: &Value, found: &DeValue<'_>) -> String {
    if let Some(words) = schema["enum"].as_array() {
        return words
            .iter()
            .map(Value::to_string)
            .collect::<Vec<_>>()
            .join(" or ");
    }
    let quotes = if found.is_str() {
        ", without quotes"
    } else {
        ""
    };
    match () {
        () if schema["title"] == SECRET => {
            "{ env = \"VARIABLE\" } or { file = \"PATH\" }: a secret is never written in this file"
                .to_owned()
        }
        () if allows(schema, "string") => "text in quotes".to_owned(),
        () if allows(schema, "integer") => format!("a whole number{quotes}"),
        () if allows(schema, "boolean") => format!("true or false{quotes}"),
        () if allows(schema, "array") => {
            "a list of tables: write its header in double brackets".to_owned()
        }
        () => "a table, such as { key = \"value\" }".to_owned(),
    }
}

/// Other programs' words for our keys.
const SYNONYMS: &[(&str, &str)] = &[
    ("proxy_pass", "origin"),
    ("upstream", "origin"),
    ("backend", "origin"),
    ("server_name", "host"),
    ("location", "path"),
    ("prefix", "path"),
    ("match", "path"),
    ("ttl", "default_ttl"),
    ("proxy_cache_valid", "default_ttl"),
    ("proxy_cache_path", "cache_dir"),
    ("size", "max_size"),
    ("client_max_body_size", "max_upload"),
    ("proxy_request_buffering", "buffer_uploads"),
    ("auth_request", "authorize"),
    ("limit_except", "methods"),
    ("port", "listen"),
    ("bind", "listen"),
    ("worker_processes", "workers"),
    ("cert", "chain"),
    ("tls", "certificate"),
];

fn unknown(name: &str, known: &Map<String, Value>) -> String {
    let plain = name.to_ascii_lowercase().replace('-', "_");
    let synonym = SYNONYMS.iter().find(|(theirs, _)| *theirs == plain);
    let meant = synonym.map_or(plain.as_str(), |(_, ours)| ours);
    if known.contains_key(meant) {
        return format!("unknown key `{name}`; did you mean `{meant}`?");
    }
    if let Some(section) = sections()
        .iter()
        .find(|section| section.keys.contains_key(meant))
    {
        return match section.header.as_str() {
            "" => format!(
                "unknown key `{name}` here; `{meant}` belongs at the top of the file, before any table"
            ),
            header => format!("unknown key `{name}` here; `{meant}` belongs under {header}"),
        };
    }
    let nearest = known
        .keys()
        .map(|key| (strsim::jaro_winkler(meant, key), key))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|one, other| one.0.total_cmp(&other.0));
    match nearest {
        Some((_, key)) => format!("unknown key `{name}`; did you mean `{key}`?"),
        None => format!("unknown key `{name}`"),
    }
}
