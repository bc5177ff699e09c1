//! Renders the catalog in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
pub use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::catalog::CATALOG;
use super::{Histogram, Snapshot, Tally};

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Counter,
    Gauge,
    /// `per_second` is how many of the bounds' unit make a second.
    Histogram {
        bounds: &'static [u64],
        per_second: f64,
    },
}

impl Kind {
    pub fn metric_type(self) -> MetricType {
        match self {
            Kind::Counter => MetricType::Counter,
            Kind::Gauge => MetricType::Gauge,
            Kind::Histogram { .. } => MetricType::Histogram,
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
pub(super) struct Series(Vec<(Vec<String>, Value)>);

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

    pub fn tallies<T>(groups: &BTreeMap<String, T>, read: fn(&T) -> &Tally) -> Series {
        Series::nested(groups, |group| {
            read(group)
                .iter()
                .map(|(label, &count)| (label.as_str(), count))
                .collect()
        })
    }
}

/// The body of `/metrics`.
pub fn exposition(snapshot: Snapshot) -> String {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(snapshot));
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry).expect("a String takes any write");
    text
}

impl Collector for Snapshot {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for metric in CATALOG.iter().flat_map(|(_, metrics)| *metrics) {
            // The encoder puts the suffix back.
            let name = metric.name.trim_end_matches("_total");
            let mut family =
                encoder.encode_descriptor(name, metric.help, None, metric.kind.metric_type())?;
            for (values, value) in (metric.read)(self).0 {
                let labels: Vec<_> = metric.labels.iter().copied().zip(values).collect();
                encode_value(family.encode_family(&labels)?, metric.kind, value)?;
            }
        }
        Ok(())
    }
}

fn encode_value(mut encoder: MetricEncoder, kind: Kind, value: Value) -> fmt::Result {
    match (kind, value) {
        (Kind::Counter, Value::Whole(it)) => {
            encoder.encode_counter::<NoLabelSet, _, u64>(&it, None)
        }
        (Kind::Counter, Value::Fraction(it)) => {
            encoder.encode_counter::<NoLabelSet, _, u64>(&it, None)
        }
        (_, Value::Whole(it)) => encoder.encode_gauge(&it),
        (_, Value::Fraction(it)) => encoder.encode_gauge(&it),
        (Kind::Histogram { bounds, per_second }, Value::Buckets(it)) => {
            let counts = it.counts.iter().copied().chain(std::iter::repeat(0));
            let buckets: Vec<_> = bounds
                .iter()
                .map(|&bound| bound as f64 / per_second)
                .zip(counts)
                .collect();
            encoder.encode_histogram::<NoLabelSet>(
                it.sum as f64 / per_second,
                it.count(),
                &buckets,
                None,
            )
        }
        (_, Value::Buckets(_)) => Err(fmt::Error),
    }
}
