//! Who asks for private content. The origin and the visitors judge by the same clock.

use std::time::Duration;

use crate::support::*;

/// Seconds between one guest's revocation and the next one's.
const TERM: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum User {
    Member,
    /// Revoked at this age of the site.
    Guest(Duration),
    Stranger,
}

impl User {
    pub fn of(request: &Request) -> User {
        let token = (request.header("Authorization")).and_then(|it| it.strip_prefix("Bearer "));
        match token.and_then(|token| token.split_once('-')) {
            Some(("member", _)) => User::Member,
            Some(("guest", until)) => User::Guest(Duration::from_secs(until.parse().unwrap())),
            _ => User::Stranger,
        }
    }

    pub fn is_admitted_at(self, age: Duration) -> bool {
        match self {
            User::Member => true,
            User::Guest(until) => age < until,
            User::Stranger => false,
        }
    }
}

/// A guest goes on asking for three terms after its own.
pub fn any_credentials(age: Duration) -> Option<String> {
    let term = (age.as_secs() / TERM + 1).saturating_sub(fastrand::u64(..4));
    match fastrand::u8(..10) {
        0..4 => Some(format!("Bearer member-{}", fastrand::u8(..2))),
        4..8 => Some(format!("Bearer guest-{}", term.max(1) * TERM)),
        8 => Some("Bearer stranger".to_owned()),
        _ => None,
    }
}
