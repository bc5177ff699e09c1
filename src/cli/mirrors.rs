//! The mirrors that a verb works with, and `--mirror`.

use super::target::Fallible;
use crate::admin::AdminClient;
use crate::admin::settings::SettingsResponse;
use crate::inspect::MirrorSummary;

pub async fn of(client: &AdminClient) -> Fallible<Vec<MirrorSummary>> {
    Ok(client.get::<SettingsResponse>("/settings").await?.mirrors)
}

/// Naming a mirror, by its route's name or path, rules out the others of its kind.
pub fn chosen(mut mirrors: Vec<MirrorSummary>, names: &[String]) -> Fallible<Vec<MirrorSummary>> {
    let mut named = Vec::new();
    for name in names {
        let at_path = |it: &&MirrorSummary| it.path.trim_matches('/') == name.trim_matches('/');
        let found = match mirrors.iter().find(|it| it.name == *name) {
            Some(one) => vec![one],
            None => mirrors.iter().filter(at_path).collect(),
        };
        if found.is_empty() {
            let all = Vec::from_iter(
                mirrors
                    .iter()
                    .map(|it| format!("{} ({})", it.name, it.kind)),
            );
            let all = if all.is_empty() {
                "none".to_owned()
            } else {
                all.join(", ")
            };
            return Err(format!("no mirror is named {name:?}; this cache has {all}").into());
        }
        named.extend(found.into_iter().map(|it| (it.name.clone(), it.kind)));
    }
    mirrors.retain(|mirror| {
        named.iter().any(|(name, _)| *name == mirror.name)
            || named.iter().all(|(_, kind)| *kind != mirror.kind)
    });
    Ok(mirrors)
}
