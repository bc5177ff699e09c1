//! The JSON schema, made from the keys' definitions.

use std::sync::LazyLock;

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Map, Value};

use super::keys::Keys;

pub(super) static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true)
        .with_transform(RecursiveTransform(fit_to_toml))
        .into_generator()
        .into_root_schema_for::<Keys>()
        .to_value()
});

/// TOML has no null, and an unknown key is an error.
fn fit_to_toml(schema: &mut Schema) {
    if schema
        .get("default")
        .is_some_and(|default| default.is_null() || default.is_object())
    {
        schema.remove("default");
    }
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|name| name != "null");
    }
    if let Some(Value::Array(words)) = schema.get_mut("enum") {
        words.retain(|word| !word.is_null());
    }
    if schema.get("properties").is_some() {
        schema.insert("additionalProperties".to_owned(), false.into());
    }
    // An enum whose variants have comments comes as one schema for each.
    if let Some(Value::Array(variants)) = schema.remove("oneOf") {
        let words = variants
            .iter()
            .map(|variant| variant["const"].clone())
            .collect();
        schema.insert("type".to_owned(), "string".into());
        schema.insert("enum".to_owned(), Value::Array(words));
    }
    schema.remove("format");
}

/// For editors: the text of `config/larder.schema.json`.
pub fn json_schema() -> String {
    format!("{:#}\n", *SCHEMA)
}

/// A table of the file with keys of its own.
pub(super) struct Section {
    /// As it is written, such as `[[route]]`; empty for the top level.
    pub header: String,
    #[cfg(test)]
    pub holder: &'static Value,
    pub keys: &'static Map<String, Value>,
}

pub(super) fn sections() -> Vec<Section> {
    let mut sections = Vec::new();
    add_sections("", &SCHEMA, &mut sections);
    sections
}

fn add_sections(name: &str, key: &'static Value, sections: &mut Vec<Section>) {
    let Some((header, schema)) = as_section(name, key) else {
        return;
    };
    let Some(keys) = schema["properties"].as_object() else {
        return;
    };
    sections.push(Section {
        header,
        #[cfg(test)]
        holder: key,
        keys,
    });
    for (inner, key) in keys {
        add_sections(
            format!("{name}.{inner}").trim_start_matches('.'),
            key,
            sections,
        );
    }
}

/// The header and the schema of the table that `key` holds, unless it holds a plain value.
pub(super) fn as_section<'a>(name: &str, key: &'a Value) -> Option<(String, &'a Value)> {
    let has_keys = |schema: &Value| schema["properties"].is_object() && schema["title"].is_null();
    match name {
        "" => Some((String::new(), key)),
        _ if has_keys(key) => Some((format!("[{name}]"), key)),
        _ if has_keys(&key["items"]) => Some((format!("[[{name}]]"), &key["items"])),
        _ if has_keys(&key["additionalProperties"]) => {
            Some((format!("[{name}.NAME]"), &key["additionalProperties"]))
        }
        _ => None,
    }
}

pub(super) fn allows(schema: &Value, json_type: &str) -> bool {
    match &schema["type"] {
        Value::Array(types) => types.iter().any(|name| name == json_type),
        only => only == json_type,
    }
}
