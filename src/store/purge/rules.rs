//! The purges that are in force: not yet swept, or still ahead of a fill in flight.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use parking_lot::RwLock;

use crate::store::core::Map;
use crate::store::format::journal::{Rule, Scope};
use crate::store::format::record::{Labels, decode_tags};
use crate::store::key::{Key, Salt};
use crate::store::share::{Lot, Share};
use crate::store::spelling;

/// A record or a fill, as rules see it.
pub struct Subject<'a> {
    name_hash: u64,
    /// Of its canonical name, if it is spelled otherwise.
    pub alias_hash: Option<u64>,
    name: &'a [u8],
    /// Encoded.
    tags: &'a [u8],
    sequence: u64,
}

impl<'a> Subject<'a> {
    pub fn of(key: &'a Key, tags: &'a [u8], sequence: u64) -> Self {
        Subject {
            name_hash: key.name_hash(),
            alias_hash: key.alias_hash(),
            name: key.name(),
            tags,
            sequence,
        }
    }

    pub fn stored(salt: &Salt, hash: u64, labels: Labels<'a>, sequence: u64) -> Self {
        let Labels {
            name,
            variant,
            tags,
        } = labels;
        let name_hash = if variant.is_empty() {
            hash
        } else {
            salt.name_hash(name)
        };
        Subject {
            name_hash,
            alias_hash: salt.alias_hash(name),
            name,
            tags,
            sequence,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PurgeEffect {
    Untouched,
    Stale,
    Gone,
}

/// The sequence numbers of a scope's latest hard and soft rule, or zero.
type Latest = [u64; 2];

/// Judges a subject in a time that does not grow with the number of rules.
#[derive(Default)]
pub struct RuleSet {
    all: Latest,
    names: Map<u64, Latest>,
    prefixes: Map<Box<[u8]>, Latest>,
    prefix_lengths: BTreeSet<usize>,
    tags: Map<Box<[u8]>, Latest>,
    /// Few, since each stands for a disk that came.
    outside: Map<Share, Latest>,
}

impl RuleSet {
    pub fn of(rules: &[Rule]) -> RuleSet {
        let mut set = RuleSet::default();
        rules.iter().for_each(|rule| set.add(rule));
        set
    }

    fn latest(&mut self, scope: &Scope) -> &mut Latest {
        match scope {
            Scope::All => &mut self.all,
            Scope::Name(hash) => self.names.entry(*hash).or_default(),
            Scope::Tag(tag) => self.tags.entry(tag.clone()).or_default(),
            Scope::Outside(share) => self.outside.entry(share.clone()).or_default(),
            Scope::Prefix(prefix) => {
                self.prefix_lengths.insert(prefix.len());
                self.prefixes.entry(prefix.clone()).or_default()
            }
        }
    }

    fn add(&mut self, rule: &Rule) {
        let latest = &mut self.latest(&rule.scope)[usize::from(rule.soft)];
        *latest = rule.sequence.max(*latest);
    }

    /// A later rule for the same scope stays.
    fn remove(&mut self, rule: &Rule) {
        let latest = self.latest(&rule.scope);
        if latest[usize::from(rule.soft)] == rule.sequence {
            latest[usize::from(rule.soft)] = 0;
        }
        if *latest == Latest::default() {
            match &rule.scope {
                Scope::All => None,
                Scope::Name(hash) => self.names.remove(hash),
                Scope::Tag(tag) => self.tags.remove(tag),
                Scope::Outside(share) => self.outside.remove(share),
                Scope::Prefix(prefix) => self.prefixes.remove(prefix),
            };
        }
        if self.prefixes.is_empty() {
            self.prefix_lengths.clear();
        }
    }

    fn is_empty(&self) -> bool {
        self.all == Latest::default()
            && self.names.is_empty()
            && self.prefixes.is_empty()
            && self.tags.is_empty()
            && self.outside.is_empty()
    }

    pub fn effect_on(&self, subject: &Subject) -> PurgeEffect {
        let canonical = (subject.alias_hash.is_some() && !self.prefixes.is_empty())
            .then(|| spelling::canonical(subject.name));
        let spellings = [subject.name].into_iter().chain(canonical.as_deref());
        let prefixes = spellings.flat_map(|name| {
            let lengths = self.prefix_lengths.range(..=name.len());
            lengths.filter_map(|&length| self.prefixes.get(&name[..length]))
        });
        // The raw hash too, since a journal from 0.1.0 holds those.
        let hashes = [subject.name_hash].into_iter().chain(subject.alias_hash);
        let tags = decode_tags(subject.tags).filter_map(|tag| self.tags.get(tag));
        let outside =
            (self.outside.iter()).filter(|(share, _)| !share.contains(Lot::of(subject.name)));
        let judge = |&[hard, soft]: &Latest| match subject.sequence {
            sequence if sequence < hard => PurgeEffect::Gone,
            sequence if sequence < soft => PurgeEffect::Stale,
            _ => PurgeEffect::Untouched,
        };
        let matching = prefixes
            .chain(tags)
            .chain(outside.map(|(_, latest)| latest))
            .chain(hashes.filter_map(|hash| self.names.get(&hash)));
        matching.map(judge).fold(judge(&self.all), PurgeEffect::max)
    }
}

#[derive(Default)]
pub struct Rules {
    set: RwLock<RuleSet>,
    /// Spares lookups the lock while there are no rules.
    any: AtomicBool,
    /// Moves with each rule that is wider than a name. A name's rule moves its stamp instead.
    epoch: AtomicU64,
}

impl Rules {
    #[inline]
    pub fn epoch(&self) -> u64 {
        self.epoch.load(SeqCst)
    }

    pub fn effect_on(&self, subject: &Subject) -> PurgeEffect {
        match self.any.load(SeqCst) {
            true => self.set.read().effect_on(subject),
            false => PurgeEffect::Untouched,
        }
    }

    pub fn add(&self, rule: &Rule) {
        let mut set = self.set.write();
        set.add(rule);
        self.any.store(true, SeqCst);
        if !matches!(rule.scope, Scope::Name(_)) {
            self.move_epoch();
        }
    }

    /// Has every copy in a RAM tier checked again.
    pub fn move_epoch(&self) {
        self.epoch.fetch_add(1, SeqCst);
    }

    pub fn remove(&self, rule: &Rule) {
        let mut set = self.set.write();
        set.remove(rule);
        self.any.store(!set.is_empty(), SeqCst);
    }
}
