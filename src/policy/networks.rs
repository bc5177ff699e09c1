//! A set of client addresses, searched in a time that hardly grows with its size.

use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;

/// Sorted spans of first and last address, none touching the next. IPv4 counts as mapped into IPv6.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Networks(Arc<[(u128, u128)]>);

impl Networks {
    pub fn of(networks: impl IntoIterator<Item = IpNet>) -> Networks {
        let span = |network: IpNet| (number(network.network()), number(network.broadcast()));
        Networks::merged(networks.into_iter().map(span).collect())
    }

    fn merged(mut spans: Vec<(u128, u128)>) -> Networks {
        spans.sort();
        spans.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1.saturating_add(1);
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
        Networks(spans.into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, address: IpAddr) -> bool {
        self.holds((number(address), number(address)))
    }

    pub fn covers(&self, other: &Networks) -> bool {
        other.0.iter().all(|span| self.holds(*span))
    }

    fn holds(&self, (first, last): (u128, u128)) -> bool {
        let place = self.0.partition_point(|span| span.1 < last);
        self.0.get(place).is_some_and(|span| span.0 <= first)
    }

    /// Shares one of the two if it can, since each route keeps such a union.
    pub fn union(&self, other: &Networks) -> Networks {
        match () {
            () if other.covers(self) => other.clone(),
            () if self.covers(other) => self.clone(),
            () => Networks::merged([&*self.0, &*other.0].concat()),
        }
    }

    pub fn complement(&self) -> Networks {
        let (mut gaps, mut next) = (Vec::new(), Some(0));
        for &(first, last) in &*self.0 {
            gaps.extend(next.filter(|&next| next < first).map(|it| (it, first - 1)));
            next = last.checked_add(1);
        }
        gaps.extend(next.map(|next| (next, u128::MAX)));
        Networks(gaps.into())
    }
}

fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().to_bits(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sets_agree_with_the_lists_that_they_are_made_of() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..200 {
            let mut list = || {
                let count = random.usize(..5);
                let network = |_| format!("10.0.0.{}/{}", random.u8(..), random.u8(25..=32));
                Vec::from_iter(
                    (0..count)
                        .map(network)
                        .map(|it| it.parse::<IpNet>().unwrap()),
                )
            };
            let (one, other) = (list(), list());
            let set = (Networks::of(one.clone()).complement()).union(&Networks::of(other.clone()));
            for address in (0..=255).map(|last| IpAddr::from([10, 0, 0, last])) {
                let is_in = |list: &[IpNet]| list.iter().any(|it| it.contains(&address));
                assert_eq!(set.contains(address), !is_in(&one) || is_in(&other));
            }
        }
    }

    #[test]
    fn a_mapped_address_is_its_ipv4_self_and_the_ends_do_not_overflow() {
        let set = |text: &str| Networks::of([text.parse().unwrap()]);
        assert!(set("10.0.0.0/8").contains("::ffff:10.1.2.3".parse().unwrap()));
        assert!(!set("0.0.0.0/0").contains("::1".parse().unwrap()));
        assert!(set("::/0").complement().is_empty());
        assert_eq!(Networks::default().complement(), set("::/0"));
    }
}
