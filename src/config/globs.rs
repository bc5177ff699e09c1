//! A rule's globs, behind a quick test that spares most paths a run of the matcher.

use std::cell::OnceCell;

use globset::{Candidate, Glob, GlobSet};

/// An empty set matches every path.
#[derive(Clone, Debug, Default)]
pub(super) struct Globs {
    /// What every matching path starts with. A request meets each of its route's rules in turn, and
    /// a thousand matchers do not fit the processor's cache.
    start: Box<[u8]>,
    set: GlobSet,
}

/// The text before a glob's first wildcard.
pub(super) fn literal_start(glob: &str) -> &[u8] {
    let end = glob.find(['*', '?', '[', '{', '\\']);
    &glob.as_bytes()[..end.unwrap_or(glob.len())]
}

impl Globs {
    pub fn new(globs: &[Glob]) -> Result<Globs, globset::Error> {
        let starts = globs.iter().map(|glob| literal_start(glob.glob()));
        let start = starts
            .reduce(|one, other| &one[..one.iter().zip(other).take_while(|(a, b)| a == b).count()]);
        Ok(Globs {
            start: start.unwrap_or_default().into(),
            set: GlobSet::new(globs)?,
        })
    }

    pub fn is_match(&self, path: &str) -> bool {
        self.is_match_with(path.as_bytes(), &OnceCell::new())
    }

    /// `candidate` keeps the work on `path` that serves the next rule too.
    #[inline]
    pub fn is_match_with<'a>(&self, path: &'a [u8], candidate: &OnceCell<Candidate<'a>>) -> bool {
        let candidate = || candidate.get_or_init(|| Candidate::from_bytes(path));
        self.set.is_empty()
            || path.starts_with(&self.start) && self.set.is_match_candidate(candidate())
    }
}

#[cfg(test)]
mod tests {
    use globset::GlobBuilder;

    use super::*;

    #[test]
    fn the_quick_test_turns_no_match_away() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = |pieces: &[&str]| -> String {
            let pieces = (0..random.usize(..5)).map(|_| *random.choice(pieces).unwrap());
            ["/"].into_iter().chain(pieces).collect()
        };
        let pieces = [
            "a", "é", "/", ".b", "*", "**", "/**/", "?", "[ab]", "{,a/}", "\\a",
        ];
        let mut matches = 0;
        for _ in 0..150 {
            let globs = [text(&pieces), text(&pieces)];
            let globs = globs.map(|it| {
                GlobBuilder::new(&it)
                    .empty_alternates(true)
                    .build()
                    .unwrap()
            });
            for globs in [&globs[..1], &globs[..]].map(|it| Globs::new(it).unwrap()) {
                for path in [(); 30].map(|()| text(&pieces[..4])) {
                    assert_eq!(globs.is_match(&path), globs.set.is_match(&path), "{path}");
                    matches += usize::from(globs.is_match(&path) && globs.start.len() > 1);
                }
            }
        }
        assert!(matches > 0);
    }
}
