//! Figures that add up over workers and nodes, and subtract over time.

use std::collections::BTreeMap;

/// Counts by label.
pub type LabelCounts = BTreeMap<String, u64>;

pub(super) fn tally(counts: impl IntoIterator<Item = (&'static str, u64)>) -> LabelCounts {
    let counts = counts.into_iter();
    counts
        .map(|(label, count)| (label.to_owned(), count))
        .collect()
}

pub trait Figures: Clone {
    /// Sets each number to `operation(own, other's)`.
    fn combine(&mut self, other: &Self, operation: fn(u64, u64) -> u64);

    fn add(&mut self, other: &Self) {
        self.combine(other, u64::saturating_add);
    }

    fn since(&self, earlier: &Self) -> Self {
        let mut difference = self.clone();
        difference.combine(earlier, u64::saturating_sub);
        difference
    }
}

impl Figures for u64 {
    fn combine(&mut self, other: &u64, operation: fn(u64, u64) -> u64) {
        *self = operation(*self, *other);
    }
}

impl<T: Figures + Default> Figures for Vec<T> {
    fn combine(&mut self, other: &Self, operation: fn(u64, u64) -> u64) {
        self.resize(self.len().max(other.len()), T::default());
        for (own, other) in self.iter_mut().zip(other) {
            own.combine(other, operation);
        }
    }
}

impl<T: Figures + Default> Figures for BTreeMap<String, T> {
    fn combine(&mut self, other: &Self, operation: fn(u64, u64) -> u64) {
        for (label, other) in other {
            // `entry` would copy every label, and nearly all are there already.
            let own = match self.get_mut(label) {
                Some(own) => own,
                None => self.entry(label.clone()).or_default(),
            };
            own.combine(other, operation);
        }
    }
}

/// Declares a struct whose fields are all [`Figures`], so that it is too.
macro_rules! figures {
    ($(#[$meta:meta])* pub struct $name:ident { $($(#[$field_meta:meta])* pub $field:ident: $kind:ty,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        // The nodes of a fleet in mid-upgrade know different fields.
        #[serde(default)]
        pub struct $name { $($(#[$field_meta])* pub $field: $kind,)* }

        impl $crate::metrics::Figures for $name {
            fn combine(&mut self, other: &Self, operation: fn(u64, u64) -> u64) {
                $($crate::metrics::Figures::combine(&mut self.$field, &other.$field, operation);)*
            }
        }
    };
}
pub(super) use figures;

/// `None` when there is nothing to take a share of.
pub(super) fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}
