//! Figures as people read them.

use bytesize::ByteSize;

use super::histogram::LATENCY_BOUNDS;

const NOTHING: &str = "-";

pub fn bytes(count: u64) -> String {
    ByteSize(count).display().iec().to_string()
}

/// Exact up to 9999, and to three digits above that.
pub fn count(count: u64) -> String {
    let Some((scale, suffix)) = [(1e9, "G"), (1e6, "M"), (1e3, "k")]
        .into_iter()
        .find(|(scale, _)| count >= 10_000 && count as f64 >= scale * 0.9995)
    else {
        return count.to_string();
    };
    format!("{}{suffix}", three_digits(count as f64 / scale))
}

pub fn percent(ratio: Option<f64>) -> String {
    ratio.map_or(NOTHING.to_owned(), |ratio| format!("{:.1}%", ratio * 100.0))
}

pub fn per_second(rate: Option<f64>, unit: fn(u64) -> String) -> String {
    rate.map_or(NOTHING.to_owned(), |rate| {
        format!("{}/s", unit(rate.round() as u64))
    })
}

pub fn latency(seconds: Option<f64>) -> String {
    match seconds {
        None => NOTHING.to_owned(),
        // The histogram resolves nothing finer.
        Some(..=0.0001) => "<0.1 ms".to_owned(),
        Some(seconds @ ..0.01) => format!("{:.1} ms", seconds * 1e3),
        Some(seconds @ ..1.0) => format!("{:.0} ms", seconds * 1e3),
        Some(seconds) => format!("{seconds:.1} s"),
    }
}

/// A time from a histogram, which knows nothing past its last bound.
pub fn quantile(seconds: Option<f64>) -> String {
    let longest = (LATENCY_BOUNDS[LATENCY_BOUNDS.len() - 1] / 1_000_000) as f64;
    match seconds {
        Some(seconds) if seconds >= longest => format!("> {longest} s"),
        _ => latency(seconds),
    }
}

/// In its largest unit that gives two or more.
pub fn span(seconds: f64) -> String {
    let units = [(86_400.0, "days"), (3600.0, "hours"), (60.0, "min")];
    let (size, unit) = units
        .into_iter()
        .find(|(size, _)| seconds >= 2.0 * size)
        .unwrap_or((1.0, "s"));
    format!("{:.0} {unit}", seconds / size)
}

fn three_digits(value: f64) -> String {
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_stay_short() {
        assert_eq!(
            [9999, 12_345, 999_999, 1_234_567].map(count),
            ["9999", "12.3k", "1.00M", "1.23M"]
        );
        assert_eq!(
            [0.00005, 0.0042, 0.25, 3.0].map(Some).map(latency),
            ["<0.1 ms", "4.2 ms", "250 ms", "3.0 s"]
        );
        assert_eq!(
            [45.0, 3500.0, 200_000.0].map(span),
            ["45 s", "58 min", "2 days"]
        );
    }
}
