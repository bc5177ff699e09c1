//! What has been stored and purged, and so what a lookup may return.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use bytes::Bytes;

use crate::store::Target;

const MAX_BODY: usize = 512 << 10;

static NOISE: LazyLock<Bytes> = LazyLock::new(|| {
    let mut noise = vec![0; 2 * MAX_BODY];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    noise.into()
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Object {
    pub name: u8,
    pub variant: u8,
}

impl Object {
    /// Names 0, 1 and 2 are spellings of one URL, as are 5, 6 and 7, and so on.
    pub fn name(self) -> Vec<u8> {
        let url = self.url();
        match self.name % 5 {
            1 => format!("/{}%2f{url}", url % 4),
            2 => format!("/%3{}%2F{url}", url % 4),
            _ => format!("/{}/{url}", url % 4),
        }
        .into_bytes()
    }

    fn url(self) -> u8 {
        self.name - [0, 1, 2, 0, 0][usize::from(self.name % 5)]
    }

    fn spellings(self) -> impl Iterator<Item = Vec<u8>> {
        let neighbours = (self.url()..self.url() + 3).map(move |name| Object { name, ..self });
        neighbours
            .filter(move |other| other.url() == self.url())
            .map(Object::name)
    }

    pub fn variant(self) -> Vec<u8> {
        vec![b'v'; self.variant.into()]
    }
}

/// One answer from the origin. Its head is its number.
#[derive(Clone, Debug)]
pub struct Answer {
    pub object: Object,
    pub tags: Vec<Bytes>,
    /// The number of the answer that brought the body. A 304 brings none.
    pub body_from: usize,
    pub length: usize,
    /// When the origin was asked.
    pub asked: u64,
    /// A 304 for a body that had been purged by then.
    pub is_forbidden: bool,
}

impl Answer {
    pub fn body(&self) -> Bytes {
        let start = self.body_from * 977 % MAX_BODY;
        NOISE.slice(start..start + self.length)
    }
}

struct Purge {
    target: Target,
    soft: bool,
    /// It covers what was asked before `began`, and binds lookups that start after `ended`.
    began: u64,
    ended: u64,
    is_durable: bool,
}

#[derive(Default)]
pub struct Oracle {
    time: u64,
    pub answers: Vec<Answer>,
    purges: Vec<Purge>,
    /// For each object: when the latest answer stored in this run was asked, and when it was stored.
    latest: BTreeMap<Object, (u64, u64)>,
}

impl Oracle {
    pub fn now(&mut self) -> u64 {
        self.time += 1;
        self.time
    }

    pub fn head(number: usize) -> Vec<u8> {
        (number as u32).to_le_bytes().repeat(1 + number % 9)
    }

    pub fn number(&self, head: &[u8]) -> usize {
        let number = u32::from_le_bytes(*head.first_chunk().expect("a head")) as usize;
        assert!(
            number < self.answers.len() && head == Oracle::head(number),
            "a wrong head"
        );
        number
    }

    pub fn stored(&mut self, number: usize) {
        let (now, answer) = (self.now(), &self.answers[number]);
        let latest = self.latest.entry(answer.object).or_default();
        *latest = (answer.asked, now).max(*latest);
    }

    pub fn purged(&mut self, target: Target, soft: bool, began: u64, is_durable: bool) {
        let ended = self.now();
        self.purges.push(Purge {
            target,
            soft,
            began,
            ended,
            is_durable,
        });
    }

    /// A sync of the journal that started at `began` has succeeded.
    pub fn synced(&mut self, began: u64) {
        for purge in &mut self.purges {
            purge.is_durable |= purge.ended < began;
        }
    }

    pub fn restarted(&mut self) {
        self.purges.retain(|purge| purge.is_durable);
        self.latest.clear();
    }

    /// Whether a purge of this kind had covered the answer by `time`.
    pub fn is_purged(&self, answer: &Answer, soft: bool, time: u64) -> bool {
        let names = Vec::from_iter(answer.object.spellings());
        let matches = |purge: &Purge| match &purge.target {
            Target::Name(own) => names.contains(own),
            Target::Prefix(prefix) => names[0].starts_with(prefix),
            Target::Tag(tag) => answer.tags.iter().any(|own| own == tag),
            Target::All => true,
        };
        let binds =
            |purge: &&Purge| purge.soft == soft && answer.asked < purge.began && purge.ended < time;
        self.purges.iter().filter(binds).any(matches)
    }

    /// Checks what a lookup that started at `began` has returned.
    pub fn check(&self, object: Object, number: usize, soft_purged: bool, began: u64) {
        let answer = &self.answers[number];
        assert_eq!(answer.object, object, "another key's record");
        assert!(
            !answer.is_forbidden,
            "a 304 revived a purged body: {answer:?}"
        );
        assert!(
            !self.is_purged(answer, false, began),
            "a purge was undone: {answer:?}"
        );
        assert!(
            soft_purged || !self.is_purged(answer, true, began),
            "a soft purge was undone: {answer:?}"
        );
        let (asked, stored) = self.latest.get(&object).copied().unwrap_or_default();
        assert!(
            stored > began || answer.asked >= asked,
            "an older answer won: {answer:?}"
        );
    }
}
