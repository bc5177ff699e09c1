//! Renders the catalog in Prometheus's text format.

use std::fmt;

use prometheus_client::collector::Collector;
pub use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::registry::Registry;

use super::Snapshot;
use super::catalog::CATALOG;
use super::series::{MetricKind, Value};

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

fn encode_value(mut encoder: MetricEncoder, kind: MetricKind, value: Value) -> fmt::Result {
    match (kind, value) {
        (MetricKind::Counter, Value::Whole(it)) => {
            encoder.encode_counter::<NoLabelSet, _, u64>(&it, None)
        }
        (MetricKind::Counter, Value::Fraction(it)) => {
            encoder.encode_counter::<NoLabelSet, _, u64>(&it, None)
        }
        (_, Value::Whole(it)) => encoder.encode_gauge(&it),
        (_, Value::Fraction(it)) => encoder.encode_gauge(&it),
        (MetricKind::Histogram { bounds, per_second }, Value::Buckets(it)) => {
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
