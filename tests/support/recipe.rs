//! The shipped recipes, pointed at a test's own servers.

/// The text of `config/recipes/NAME.toml` with each of its example hosts replaced.
#[track_caller]
pub fn recipe(name: &str, replacements: &[(&str, &str)]) -> String {
    let path = format!("{}/config/recipes/{name}.toml", env!("CARGO_MANIFEST_DIR"));
    let mut text = std::fs::read_to_string(path).unwrap();
    for (example, own) in replacements {
        assert!(text.contains(example), "{name} no longer has {example}");
        text = text.replace(example, own);
    }
    text
}
