//! The reference page, made from the schema.

use serde_json::Value;

use crate::config::restart::FIXED_KEYS;
use crate::config::schema::{allows, as_section, sections};

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// What a key takes, in the reference's words.
fn kind(key: &Value) -> String {
    match (&key["enum"], &key["title"]) {
        (Value::Array(words), _) => words
            .iter()
            .map(|word| format!("`{word}`"))
            .collect::<Vec<_>>()
            .join(", "),
        (_, Value::String(title)) => title.clone(),
        _ if allows(key, "boolean") => "`true`, `false`".to_owned(),
        _ if allows(key, "integer") => "number".to_owned(),
        _ => "text".to_owned(),
    }
}

/// Every key as Markdown tables: the last part of `docs/configuration.md`.
pub fn reference() -> String {
    let sections = sections();
    let rule = sections
        .iter()
        .find(|section| section.header == "[[route.rule]]");
    let mut page = String::new();
    for section in &sections {
        page += &match section.header.as_str() {
            "" => format!(
                "### Top level\n\nA reload changes every key but `{}`.\n\n",
                FIXED_KEYS.join("`, `")
            ),
            header => format!(
                "\n### `{header}`\n\n{}\n\n",
                text(&section.holder["description"])
            ),
        };
        let (_, table) = as_section(&section.header, section.holder).unwrap();
        let is_route = section.header == "[[route]]";
        if is_route {
            page += "It also takes every key of `[[route.rule]]`, for the paths that no rule matches and as its rules' defaults.\n\n";
        }
        page += "| Key | Takes | Default | Meaning |\n|---|---|---|---|\n";
        for (name, key) in section.keys {
            let is_shared = is_route && rule.is_some_and(|rule| rule.keys.get(name) == Some(key));
            if is_shared || as_section(name, key).is_some() {
                continue;
            }
            let required = table["required"].as_array();
            let default = match &key["default"] {
                _ if required.is_some_and(|names| names.iter().any(|item| item == name)) => {
                    "required".to_owned()
                }
                Value::Null => String::new(),
                default => format!("`{default}`"),
            };
            page += &format!(
                "| `{name}` | {} | {default} | {} |\n",
                kind(key),
                text(&key["description"])
            );
        }
    }
    page
}
