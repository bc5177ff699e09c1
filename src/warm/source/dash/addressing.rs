//! Where a representation's files are, by what it inherits from its adaptation set, period and manifest.

use std::iter;

use dash_mpd_core::{
    AdaptationSet, BaseURL, Initialization, MPD, Period, Representation, SegmentBase, SegmentList,
    SegmentTemplate, SegmentURL,
};

use super::template::Template;
use super::timing::{Numbering, Segment, Series, Window};
use crate::warm::source::reference;

/// What one element states, and the level above it.
pub struct Level<'a, 'p> {
    parent: Option<&'p Level<'a, 'p>>,
    base: Base<'a>,
    template: Option<&'a SegmentTemplate>,
    list: Option<&'a SegmentList>,
    single: Option<&'a SegmentBase>,
}

/// The manifest's URL, and the `BaseURL` of each level. Kept apart, since joined they may be long.
#[derive(Clone, Default)]
struct Base<'a> {
    manifest: Option<&'a str>,
    steps: Vec<&'a str>,
}

impl<'a> Base<'a> {
    /// Further `BaseURL`s at one level are other ways to the same files.
    fn with(&self, alternatives: &'a [BaseURL]) -> Base<'a> {
        let mut base = self.clone();
        let first = alternatives.first().map(|it| it.base.trim());
        base.steps.extend(first.filter(|step| !step.is_empty()));
        base
    }

    fn url(&self) -> Result<Option<String>, String> {
        let start = self.manifest.map(str::to_owned);
        self.steps.iter().try_fold(start, |base, step| {
            reference::resolve(base.as_deref(), step).map(Some)
        })
    }
}

/// `Period`, `AdaptationSet` and `Representation` have these fields alike, and share no trait.
macro_rules! level {
    ($parent:expr, $element:expr) => {
        Level {
            parent: Some($parent),
            base: $parent.base.with(&$element.BaseURL),
            template: $element.SegmentTemplate.as_ref(),
            list: $element.SegmentList.as_ref(),
            single: $element.SegmentBase.as_ref(),
        }
    };
}

impl<'a> Level<'a, '_> {
    pub fn of_manifest(url: Option<&'a str>, manifest: &'a MPD) -> Self {
        let own = Base {
            manifest: url,
            ..Base::default()
        };
        Level {
            parent: None,
            base: own.with(&manifest.base_url),
            template: None,
            list: None,
            single: None,
        }
    }

    pub fn with_period(&self, period: &'a Period) -> Level<'a, '_> {
        level!(self, period)
    }

    pub fn with_set(&self, set: &'a AdaptationSet) -> Level<'a, '_> {
        level!(self, set)
    }

    /// Each attribute is inherited by itself, from the nearest level that states it.
    fn nearest<T>(&self, stated: impl Fn(&Self) -> Option<T>) -> Option<T> {
        iter::successors(Some(self), |level| level.parent).find_map(stated)
    }

    fn in_template<T>(&self, stated: impl Fn(&'a SegmentTemplate) -> Option<T>) -> Option<T> {
        self.nearest(|level| stated(level.template?))
    }

    fn initialization(&self) -> Option<&'a Initialization> {
        self.nearest(|level| {
            (level.template.and_then(|it| it.Initialization.as_ref()))
                .or_else(|| level.list?.Initialization.as_ref())
                .or_else(|| level.single?.Initialization.as_ref())
        })
    }

    fn numbering(&self) -> Numbering<'a> {
        Numbering {
            timescale: self.in_template(|it| it.timescale).unwrap_or(1),
            time_offset: (self.in_template(|it| it.presentationTimeOffset)).unwrap_or(0),
            first_delay: self.in_template(|it| it.eptDelta).unwrap_or(0),
            first: self.in_template(|it| it.startNumber).unwrap_or(1),
            last: self.in_template(|it| it.endNumber),
            duration: self.in_template(|it| it.duration),
            timeline: self.in_template(|it| Some(&it.SegmentTimeline.as_ref()?.segments[..])),
        }
    }
}

/// One representation's files.
pub struct Track<'a> {
    base: Base<'a>,
    representation: &'a Representation,
    /// An initialization segment and an index, where they are files of their own.
    named: [Option<&'a str>; 2],
    media: Media<'a>,
}

enum Media<'a> {
    Template {
        /// For the whole representation.
        once: [Option<&'a str>; 2],
        /// For each segment: itself, and its index.
        each: [Option<&'a str>; 2],
        series: Vec<Series>,
    },
    List(&'a [SegmentURL]),
    /// The base URL is the one file.
    Single,
}

type Urls<'a> = Box<dyn Iterator<Item = Result<String, String>> + 'a>;

impl<'a> Track<'a> {
    pub fn new(
        set: &Level<'a, '_>,
        representation: &'a Representation,
        window: Option<Window>,
    ) -> Result<Track<'a>, &'static str> {
        let level = level!(set, representation);
        // A representation with a file of its own may stand beside others that use the set's template.
        let chosen = level.nearest(|level| {
            let (has_template, has_list) = (level.template.is_some(), level.list.is_some());
            (has_template || has_list || level.single.is_some()).then_some((has_template, has_list))
        });
        let media = match chosen {
            Some((true, _)) => Media::Template {
                once: [
                    level.in_template(|it| it.initialization.as_deref()),
                    level.in_template(|it| it.bitstreamSwitching.as_deref()),
                ],
                each: [
                    // With none, the base URL is the one segment.
                    level.in_template(|it| it.media.as_deref()).or(Some("")),
                    level.in_template(|it| it.index.as_deref()),
                ],
                series: window.map_or(Ok(Vec::new()), |it| level.numbering().series(it))?,
            },
            Some((_, true)) => {
                let own = |level: &Level<'a, '_>| Some(&level.list?.segment_urls[..]);
                let listed = level.nearest(|level| own(level).filter(|it| !it.is_empty()));
                listed.map_or(Media::Single, Media::List)
            }
            _ => Media::Single,
        };
        let index = level.nearest(|level| level.single?.representation_index.as_ref());
        Ok(Track {
            named: [
                level
                    .initialization()
                    .and_then(|it| it.sourceURL.as_deref()),
                index.and_then(|it| it.sourceURL.as_deref()),
            ],
            base: level.base,
            representation,
            media,
        })
    }

    /// Its segments. A series with none counts as one, since it costs as much.
    pub fn size(&self) -> u64 {
        match &self.media {
            Media::Template { series, .. } => (series.iter())
                .map(|series| series.size().max(1))
                .fold(0, u64::saturating_add),
            Media::List(list) => list.len() as u64,
            Media::Single => 1,
        }
    }

    pub fn urls(&self) -> impl Iterator<Item = Result<String, String>> {
        let found = (self.base.url()).and_then(|base| Ok((base, self.references()?)));
        let (base, references) = match found {
            Ok(found) => found,
            Err(cause) => return Box::new(iter::once(Err(cause))) as Urls,
        };
        let has_own_base = !self.base.steps.is_empty();
        Box::new(
            references.map(move |reference| match (reference?.trim(), &base) {
                ("", Some(base)) if has_own_base && !base.ends_with('/') => Ok(base.clone()),
                ("", _) => Err("no BaseURL names this representation's file".to_owned()),
                (reference, base) => reference::resolve(base.as_deref(), reference),
            }),
        )
    }

    /// An empty one stands for the base URL.
    fn references(&self) -> Result<Urls<'_>, String> {
        let owned = |reference: &str| Ok(reference.to_owned());
        let media: Urls = match &self.media {
            Media::Single => Box::new(iter::once(owned(""))),
            Media::List(list) => Box::new(list.iter().flat_map(move |segment| {
                let media = segment.media.as_deref().unwrap_or_default();
                iter::once(media).chain(segment.index.as_deref()).map(owned)
            })),
            Media::Template { once, each, series } => {
                let mut urls: Urls = Box::new(iter::empty());
                for text in once.iter().flatten() {
                    let name = Template::parse(text, self.representation)?.fill(Segment::default());
                    urls = Box::new(urls.chain([Ok(name)]));
                }
                for text in each.iter().flatten() {
                    let template = Template::parse(text, self.representation)?;
                    let most = if template.varies() { usize::MAX } else { 1 };
                    let segments = series.iter().flat_map(Series::segments).take(most);
                    urls = Box::new(urls.chain(segments.map(move |it| Ok(template.fill(it)))));
                }
                urls
            }
        };
        let named = self.named.into_iter().flatten().map(owned);
        Ok(Box::new(named.chain(media)))
    }
}
