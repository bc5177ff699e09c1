//! What a purge's URLs, prefixes and tags cover in this node's store.

use super::{Admin, ApiError};
use crate::fleet::Notice;
use crate::inspect::NameMatch;
use crate::store::Target;

/// A URL is a key for each route and host that it may mean, so the body's size bounds nothing.
pub const MOST_KEYS: usize = 1_000_000;

impl Admin {
    /// None if there are more than [`MOST_KEYS`]. `on_bad_url` decides whether a bad URL is an
    /// error or is skipped.
    pub(super) async fn targets_of(
        &self,
        what: &Notice,
        on_bad_url: impl Fn(ApiError) -> Result<Vec<NameMatch>, ApiError>,
    ) -> Result<Option<Vec<Target>>, ApiError> {
        let mut targets = Vec::from_iter(what.all.then_some(Target::All));
        targets.extend(what.tags.iter().map(|tag| Target::Tag(tag.clone().into())));
        for (urls, are_prefixes) in [(&what.urls, false), (&what.prefixes, true)] {
            let Some(room) = MOST_KEYS.checked_sub(targets.len()) else {
                return Ok(None);
            };
            let mut scopes = Vec::new();
            for url in urls {
                let found = match are_prefixes {
                    true => self.proxy.names_under(url),
                    false => self.proxy.names_of(url),
                };
                scopes.extend(found.or_else(|bad| on_bad_url(ApiError::of_url(url, bad)))?);
                if scopes.len() > room {
                    return Ok(None);
                }
                tokio::task::coop::consume_budget().await;
            }
            if scopes.is_empty() {
                continue;
            }
            let engine = self.proxy.engine.clone();
            let Some(names) = self.on_pool(move || engine.spell_out(scopes, room)).await? else {
                return Ok(None);
            };
            let target = if are_prefixes {
                Target::Prefix
            } else {
                Target::Name
            };
            targets.extend(names.into_iter().map(target));
        }
        Ok(Some(targets))
    }
}
