//! A metric's kind and its labelled values: what the catalog hands to the renderer.

use std::collections::BTreeMap;

use prometheus_client::metrics::MetricType;

use super::{Histogram, LabelCounts};

#[derive(Clone, Copy)]
pub(super) enum MetricKind {
    Counter,
    Gauge,
    /// `per_second` is how many of the bounds' unit make a second.
    Histogram {
        bounds: &'static [u64],
        per_second: f64,
    },
}

impl MetricKind {
    pub fn metric_type(self) -> MetricType {
        match self {
            MetricKind::Counter => MetricType::Counter,
            MetricKind::Gauge => MetricType::Gauge,
            MetricKind::Histogram { .. } => MetricType::Histogram,
        }
    }
}

pub(super) enum Value {
    Whole(u64),
    Fraction(f64),
    Buckets(Histogram),
}

impl From<u64> for Value {
    fn from(value: u64) -> Value {
        Value::Whole(value)
    }
}

impl From<f64> for Value {
    fn from(value: f64) -> Value {
        Value::Fraction(value)
    }
}

impl From<Histogram> for Value {
    fn from(value: Histogram) -> Value {
        Value::Buckets(value)
    }
}

/// A metric's values, each with its label values in the catalog's order.
pub(super) struct Series(pub Vec<(Vec<String>, Value)>);

impl Series {
    pub fn one(value: impl Into<Value>) -> Series {
        Series(vec![(Vec::new(), value.into())])
    }

    pub fn labelled(values: impl IntoIterator<Item = (impl ToString, impl Into<Value>)>) -> Series {
        let values = values.into_iter();
        Series(
            values
                .map(|(label, value)| (vec![label.to_string()], value.into()))
                .collect(),
        )
    }

    pub fn each<T, V: Into<Value>>(groups: &BTreeMap<String, T>, read: fn(&T) -> V) -> Series {
        Series::labelled(groups.iter().map(|(label, group)| (label, read(group))))
    }

    pub fn nested<T>(
        groups: &BTreeMap<String, T>,
        read: impl Fn(&T) -> Vec<(&str, u64)>,
    ) -> Series {
        let values = groups.iter().flat_map(|(outer, group)| {
            let counts = read(group).into_iter();
            counts.map(|(inner, count)| (vec![outer.clone(), inner.to_owned()], count.into()))
        });
        Series(values.collect())
    }

    pub fn tallies<T>(groups: &BTreeMap<String, T>, read: fn(&T) -> &LabelCounts) -> Series {
        Series::nested(groups, |group| {
            read(group)
                .iter()
                .map(|(label, &count)| (label.as_str(), count))
                .collect()
        })
    }
}
