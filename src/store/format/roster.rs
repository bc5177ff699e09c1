//! What a disk knows of the disks that it has served with. It stands in the journal.
//!
//! ```text
//! epoch u64
//! members    u32 count; each:
//!   salt 16 bytes, epoch u64, weight u64, serving u8, mount point u8, path (u32 length, bytes)
//!   missed   u32 length; purges, each soft u8, then a rule's kind and target
//! ```

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use bytes::{Buf, BufMut, Bytes};

use super::journal::{Scope, put_bytes, put_scope, take_bytes, take_scope};
use crate::store::key::Salt;

/// A purge that a disk has yet to apply.
#[derive(Clone, Debug, PartialEq)]
pub struct MissedPurge {
    pub soft: bool,
    pub scope: Scope,
}

impl MissedPurge {
    pub const EVERYTHING: MissedPurge = MissedPurge::hard(Scope::All);
    pub const ALL_STALE: MissedPurge = MissedPurge {
        soft: true,
        scope: Scope::All,
    };

    pub const fn hard(scope: Scope) -> MissedPurge {
        MissedPurge { soft: false, scope }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = vec![self.soft.into()];
        put_scope(&mut out, &self.scope);
        out
    }

    /// What cannot be read purges everything.
    pub fn decode_all(mut input: &[u8]) -> impl Iterator<Item = MissedPurge> {
        std::iter::from_fn(move || {
            let soft = input.try_get_u8().ok()? != 0;
            let purge = take_scope(&mut input).map(|scope| MissedPurge { soft, scope });
            Some(purge.unwrap_or(MissedPurge::EVERYTHING))
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    /// Tells one directory from another, wherever they are mounted.
    pub salt: Salt,
    /// The latest that it is known to have saved.
    pub epoch: u64,
    pub weight: u64,
    pub is_serving: bool,
    pub is_mount_point: bool,
    pub path: PathBuf,
}

#[derive(Debug, Default, PartialEq)]
pub struct Roster {
    /// Rises whenever a disk comes or goes, and at each start and stop.
    pub epoch: u64,
    /// Each with the purges that it has missed, encoded and in parts.
    pub members: Vec<(Member, Vec<Bytes>)>,
}

/// In parts, so that the missed purges are not copied.
pub fn encode(roster: Roster) -> Vec<Bytes> {
    let mut out = Vec::new();
    out.put_u64_le(roster.epoch);
    out.put_u32_le(roster.members.len() as u32);
    let mut parts = vec![out.into()];
    for (member, missed) in roster.members {
        let mut out = member.salt.0.to_vec();
        out.put_u64_le(member.epoch);
        out.put_u64_le(member.weight);
        out.put_u8(member.is_serving.into());
        out.put_u8(member.is_mount_point.into());
        put_bytes(&mut out, member.path.as_os_str().as_bytes());
        out.put_u32_le(missed.iter().map(Bytes::len).sum::<usize>() as u32);
        parts.push(out.into());
        parts.extend(missed);
    }
    parts
}

/// `None` for a directory that has always served alone.
pub fn decode(mut input: &[u8]) -> Option<Roster> {
    let input = &mut input;
    let epoch = input.try_get_u64_le().ok()?;
    let members = (0..input.try_get_u32_le().ok()?).map(|_| {
        let member = Member {
            salt: Salt(input.split_off(..16)?.try_into().ok()?),
            epoch: input.try_get_u64_le().ok()?,
            weight: input.try_get_u64_le().ok()?,
            is_serving: input.try_get_u8().ok()? != 0,
            is_mount_point: input.try_get_u8().ok()? != 0,
            path: OsStr::from_bytes(take_bytes(input)?).into(),
        };
        Some((member, vec![Bytes::copy_from_slice(take_bytes(input)?)]))
    });
    let members = members.collect::<Option<_>>()?;
    Some(Roster { epoch, members })
}
