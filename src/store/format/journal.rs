//! All that a directory knows besides its records. There are two copies, written in turn.
//!
//! ```text
//! "larder\r\n", version u32, checksum u32 of those      the same in every version
//! length u32, checksum u32                              of what follows:
//! generation, ceiling, max size, max objects, position, watermark     u64 each
//! salt       16 bytes
//! settings   u32 length, text
//! proofs     u32 count; each a segment's id u64 and a length u32
//! rules      u32 count; each a sequence u64, soft u8, kind u8, and its target:
//!              0 all: nothing   1 name: its hash u64   2 prefix, 3 tag: u32 length, bytes
//!              4 all outside a share: u32 count; each disk, its own first, a seed and a weight u64
//! unsent     u32 length, bytes
//! roster     u32 length, bytes                          format 1 ends before this
//! holds      a share, or a count of zero
//! ```

use std::collections::BTreeMap;

use bytes::{Buf, BufMut, Bytes};

use super::{OLDEST_VERSION, VERSION, checksum};
use crate::store::key::Salt;
use crate::store::member::Notes;
use crate::store::share::{Contender, Share};

const MAGIC: &[u8; 8] = b"larder\r\n";

#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    All,
    /// A canonical name's hash. A collision purges one object too many, which costs a miss.
    Name(u64),
    Prefix(Box<[u8]>),
    Tag(Box<[u8]>),
    /// The names that belong to other disks.
    Outside(Share),
}

/// Purges the records in its scope that have a lower sequence number.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub sequence: u64,
    pub soft: bool,
    pub scope: Scope,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    /// The sound copy with the higher generation counts.
    pub generation: u64,
    /// No id or sequence number in use has reached this.
    pub ceiling: u64,
    pub max_size: u64,
    /// Zero unless the user has stated it.
    pub max_objects: u64,
    /// A segment with a lower id and no proof has been evicted, whether or not its file is gone.
    pub watermark: u64,
    pub salt: Salt,
    pub settings: String,
    /// For each segment, how many bytes of its dead list were synced when rules last retired.
    pub proofs: BTreeMap<u64, u32>,
    pub notes: Notes,
    /// No name outside this is stored. Written only when the directory is closed.
    pub holds: Option<Share>,
}

#[allow(clippy::large_enum_variant, reason = "two are read at a start")]
pub enum Decoded {
    Sound(Manifest, Vec<Rule>),
    OtherVersion(u32),
    Damaged,
}

pub(super) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    out.put_u32_le(bytes.len() as u32);
    out.put_slice(bytes);
}

pub(super) fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = input.try_get_u32_le().ok()?;
    input.split_off(..length as usize)
}

fn put_share(out: &mut Vec<u8>, share: Option<&Share>) {
    let disks = share
        .iter()
        .flat_map(|it| [&it.own].into_iter().chain(&it.rivals));
    out.put_u32_le(disks.clone().count() as u32);
    for disk in disks {
        out.put_u64_le(disk.seed);
        out.put_u64_le(disk.weight);
    }
}

fn take_share(input: &mut &[u8]) -> Option<Share> {
    let disks = (0..input.try_get_u32_le().ok()?).map(|_| {
        let (seed, weight) = (input.try_get_u64_le().ok()?, input.try_get_u64_le().ok()?);
        Some(Contender { seed, weight })
    });
    let disks: Vec<_> = disks.collect::<Option<_>>()?;
    Some(Share::new(*disks.first()?, disks))
}

pub(super) fn put_scope(out: &mut Vec<u8>, scope: &Scope) {
    match scope {
        Scope::All => out.put_u8(0),
        Scope::Name(hash) => {
            out.put_u8(1);
            out.put_u64_le(*hash);
        }
        Scope::Prefix(prefix) => {
            out.put_u8(2);
            put_bytes(out, prefix);
        }
        Scope::Tag(tag) => {
            out.put_u8(3);
            put_bytes(out, tag);
        }
        Scope::Outside(share) => {
            out.put_u8(4);
            put_share(out, Some(share));
        }
    }
}

pub(super) fn take_scope(input: &mut &[u8]) -> Option<Scope> {
    Some(match input.try_get_u8().ok()? {
        0 => Scope::All,
        1 => Scope::Name(input.try_get_u64_le().ok()?),
        2 => Scope::Prefix(take_bytes(input)?.into()),
        3 => Scope::Tag(take_bytes(input)?.into()),
        4 => Scope::Outside(take_share(input)?),
        _ => return None,
    })
}

pub fn preamble(version: u32) -> Vec<u8> {
    let mut out = MAGIC.to_vec();
    out.put_u32_le(version);
    out.put_u32_le(checksum([&out[..]]));
    out
}

pub fn encode(manifest: &Manifest, rules: &[Rule]) -> Vec<u8> {
    let mut body = Vec::new();
    body.put_u64_le(manifest.generation);
    body.put_u64_le(manifest.ceiling);
    body.put_u64_le(manifest.max_size);
    body.put_u64_le(manifest.max_objects);
    body.put_u64_le(manifest.notes.position);
    body.put_u64_le(manifest.watermark);
    body.put_slice(&manifest.salt.0);
    put_bytes(&mut body, manifest.settings.as_bytes());
    body.put_u32_le(manifest.proofs.len() as u32);
    for (&segment, &length) in &manifest.proofs {
        body.put_u64_le(segment);
        body.put_u32_le(length);
    }
    body.put_u32_le(rules.len() as u32);
    for rule in rules {
        body.put_u64_le(rule.sequence);
        body.put_u8(rule.soft.into());
        put_scope(&mut body, &rule.scope);
    }
    put_bytes(&mut body, &manifest.notes.unsent);
    put_bytes(&mut body, &manifest.notes.roster.concat());
    put_share(&mut body, manifest.holds.as_ref());
    let mut out = preamble(VERSION);
    out.put_u32_le(body.len() as u32);
    out.put_u32_le(checksum([&body[..]]));
    out.put_slice(&body);
    out
}

pub fn decode(bytes: &[u8]) -> Decoded {
    let version = bytes.get(MAGIC.len()..).and_then(<[u8]>::first_chunk);
    let version = version.map_or(0, |version| u32::from_le_bytes(*version));
    match bytes.strip_prefix(&preamble(version)[..]) {
        Some(rest) if (OLDEST_VERSION..=VERSION).contains(&version) => {
            decode_body(rest).unwrap_or(Decoded::Damaged)
        }
        Some(_) => Decoded::OtherVersion(version),
        None => Decoded::Damaged,
    }
}

fn decode_body(mut input: &[u8]) -> Option<Decoded> {
    let length = input.try_get_u32_le().ok()?;
    let expected = input.try_get_u32_le().ok()?;
    let body = input.get(..length as usize);
    let input = &mut body.filter(|body| checksum([*body]) == expected)?;
    let mut manifest = Manifest {
        generation: input.try_get_u64_le().ok()?,
        ceiling: input.try_get_u64_le().ok()?,
        max_size: input.try_get_u64_le().ok()?,
        max_objects: input.try_get_u64_le().ok()?,
        notes: Notes {
            position: input.try_get_u64_le().ok()?,
            ..Notes::default()
        },
        watermark: input.try_get_u64_le().ok()?,
        salt: Salt(input.split_off(..16)?.try_into().ok()?),
        settings: str::from_utf8(take_bytes(input)?).ok()?.to_owned(),
        proofs: (0..input.try_get_u32_le().ok()?)
            .map(|_| Some((input.try_get_u64_le().ok()?, input.try_get_u32_le().ok()?)))
            .collect::<Option<_>>()?,
        holds: None,
    };
    let rules = (0..input.try_get_u32_le().ok()?).map(|_| decode_rule(input));
    let rules = rules.collect::<Option<_>>()?;
    manifest.notes.unsent = Bytes::copy_from_slice(take_bytes(input)?);
    manifest.notes.roster = vec![Bytes::copy_from_slice(
        take_bytes(input).unwrap_or_default(),
    )];
    manifest.holds = take_share(input);
    Some(Decoded::Sound(manifest, rules))
}

fn decode_rule(input: &mut &[u8]) -> Option<Rule> {
    Some(Rule {
        sequence: input.try_get_u64_le().ok()?,
        soft: input.try_get_u8().ok()? != 0,
        scope: take_scope(input)?,
    })
}
