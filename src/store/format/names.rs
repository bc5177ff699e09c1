//! The files of a cache directory.
//!
//! ```text
//! larder.lock
//! journal.a, journal.b
//! segments/ID.probation, ID.main     records
//! segments/ID.dead                   that segment's dead list
//! bodies/XX/ID                       a large body; XX is the last two digits of its ID
//! ```

use std::path::{Path, PathBuf};

pub use crate::eviction::Queue;

pub const LOCK: &str = "larder.lock";
pub const JOURNALS: [&str; 2] = ["journal.a", "journal.b"];
pub const SEGMENTS: &str = "segments";
pub const BODIES: &str = "bodies";
pub const MAX_BODY_DIRECTORIES: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileName {
    Segment(u64, Queue),
    DeadList(u64),
    Body(u64),
}

impl FileName {
    pub fn id(self) -> u64 {
        let (FileName::Segment(id, _) | FileName::DeadList(id) | FileName::Body(id)) = self;
        id
    }

    pub fn path(self, root: &Path) -> PathBuf {
        root.join(match self {
            FileName::Segment(id, Queue::Probation) => format!("{SEGMENTS}/{id:016x}.probation"),
            FileName::Segment(id, Queue::Main) => format!("{SEGMENTS}/{id:016x}.main"),
            FileName::DeadList(id) => format!("{SEGMENTS}/{id:016x}.dead"),
            FileName::Body(id) => format!("{BODIES}/{:02x}/{id:016x}", id % MAX_BODY_DIRECTORIES),
        })
    }

    pub fn parse(name: &str) -> Option<FileName> {
        let (digits, extension) = name.split_at_checked(16)?;
        let id = u64::from_str_radix(digits, 16).ok()?;
        // Any other spelling is somebody else's file.
        if digits != format!("{id:016x}") {
            return None;
        }
        match extension {
            ".probation" => Some(FileName::Segment(id, Queue::Probation)),
            ".main" => Some(FileName::Segment(id, Queue::Main)),
            ".dead" => Some(FileName::DeadList(id)),
            "" => Some(FileName::Body(id)),
            _ => None,
        }
    }
}

/// Whether a name shows that its directory has been a cache.
pub fn marks_a_cache(name: &str) -> bool {
    name == LOCK || JOURNALS.contains(&name)
}

/// Whether a name may stand in any directory that is to become a cache.
pub fn is_harmless(name: &str) -> bool {
    matches!(name, ".gitignore" | ".gitkeep" | "lost+found")
        || name.starts_with("admin.json")
        || name.to_ascii_uppercase().starts_with("README")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_spelling_of_an_id_names_a_cache_file() {
        let parse = FileName::parse;
        assert_eq!(parse("00000000000000ab"), Some(FileName::Body(0xab)));
        assert_eq!(parse("00000000000000AB"), None);
        assert_eq!(parse("+0000000000000ab.dead"), None);
    }
}
