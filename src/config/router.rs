//! Finds a route by host and path prefix, in a time that does not grow with the number of routes.

use hashbrown::HashMap;

use super::host::{HostPattern, bare_host};

/// No DNS name is longer.
const LONGEST_HOST: usize = 255;

#[derive(Clone, Debug, Default)]
pub(super) struct Router {
    /// By exact name, or by a suffix that starts with a dot.
    hosts: HashMap<Box<[u8]>, Prefixes>,
    any_host: Prefixes,
}

#[derive(Clone, Debug, Default)]
struct Prefixes {
    /// By decoded prefix with no final slash.
    routes: HashMap<Box<[u8]>, PrefixRoute>,
    longest: usize,
}

#[derive(Clone, Copy, Debug)]
struct PrefixRoute {
    route: usize,
    /// `/a/` does not serve `/a`, while `/a` serves both.
    needs_slash: bool,
}

impl Router {
    /// Fails with the route that has that host and path already.
    pub fn add(
        &mut self,
        host: Option<&HostPattern>,
        decoded_path: &[u8],
        route: usize,
    ) -> Result<(), usize> {
        let prefixes = match host {
            Some(HostPattern::Exact(name) | HostPattern::Below(name)) => {
                self.hosts.entry(name.as_bytes().into()).or_default()
            }
            None => &mut self.any_host,
        };
        let prefix = decoded_path.strip_suffix(b"/").unwrap_or(decoded_path);
        let entry = PrefixRoute {
            route,
            needs_slash: !prefix.is_empty() && prefix != decoded_path,
        };
        prefixes.longest = prefixes.longest.max(prefix.len());
        match prefixes.routes.insert(prefix.into(), entry) {
            Some(earlier) if earlier.route != route => Err(earlier.route),
            _ => Ok(()),
        }
    }

    pub fn find(&self, host: &str, decoded_path: &[u8]) -> Option<usize> {
        self.find_by_host(host, decoded_path)
            .or_else(|| self.any_host.find(decoded_path))
    }

    fn find_by_host(&self, host: &str, decoded_path: &[u8]) -> Option<usize> {
        if self.hosts.is_empty() {
            return None;
        }
        let host = bare_host(host).as_bytes();
        let mut buffer = [0; LONGEST_HOST];
        let lower = buffer.get_mut(..host.len())?;
        lower.copy_from_slice(host);
        lower.make_ascii_lowercase();
        // The whole name, then each suffix from a dot, longest first.
        (0..lower.len())
            .filter(|&start| (start == 0) != (lower[start] == b'.'))
            .find_map(|start| self.hosts.get(&lower[start..])?.find(decoded_path))
    }
}

impl Prefixes {
    fn find(&self, path: &[u8]) -> Option<usize> {
        (0..=self.longest.min(path.len()))
            .rev()
            .filter(|&end| end == 0 || path.get(end).is_none_or(|byte| *byte == b'/'))
            .find_map(|end| {
                let entry = self.routes.get(&path[..end])?;
                (!entry.needs_slash || end < path.len()).then_some(entry.route)
            })
    }
}
