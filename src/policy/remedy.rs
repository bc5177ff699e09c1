//! What to change so that one response becomes a hit, naming only what would work for it.

use std::time::Duration;

use super::facts::Flag;
use super::lifetime::is_content;
use super::{
    Head, Reason, RequestDirectives, Settings, Source, describes_one_exchange, storability,
};

/// A `Date` this far behind ours is worth a word: it is more than a slow answer explains.
const SLOW_CLOCK: Duration = Duration::from_secs(5);

/// Covers every obstacle in turn, since removing the first would only show the second.
pub fn remedy(directives: &RequestDirectives, head: &Head, settings: &Settings) -> String {
    let (mut directives, mut head) = (*directives, head.clone());
    let mut steps = Vec::new();
    if describes_one_exchange(head.status) {
        let status = head.status.as_u16();
        return format!("None: a {status} answers one request alone, and is never stored.");
    }
    while let Err(reason) = storability(&directives, &head, settings) {
        match reason {
            Reason::SetCookie => head.facts.set(Flag::SetsCookie, false),
            Reason::RequestNoStore => directives.no_store = false,
            Reason::RequestCookie => {
                directives.cookie = false;
                head.facts.set(Flag::FetchedWithCookie, false);
            }
            Reason::Authorization => {
                directives.credentials = false;
                head.facts.set(Flag::FetchedWithCredentials, false);
            }
            Reason::Private if directives.own_credentials && is_content(head.status) => {
                return "Set `force_ttl`: the origin sees only larder's own credentials."
                    .to_owned();
            }
            Reason::Private | Reason::NoStore if head.is_personal(&directives, settings) => {
                return PERSONAL_PAGE.to_owned();
            }
            Reason::NoFreshness | Reason::Status => break,
            _ => {
                steps.push(reason.remedy().to_owned());
                return steps.join(" Then: ");
            }
        }
        steps.push(reason.remedy().to_owned());
    }
    if steps.is_empty() || head.arrives_stale(&directives, settings) {
        steps.push(head.lifetime_remedy(&directives, settings));
    }
    steps.join(" Then: ")
}

/// For a `private` or `no-store` answer to a request with credentials or cookies.
const PERSONAL_PAGE: &str =
    "None is needed: it is one user's page, which no shared cache may keep.";

impl Head {
    fn arrives_stale(&self, directives: &RequestDirectives, settings: &Settings) -> bool {
        self.age(self.facts.received) >= self.lifetime_for(directives, settings).duration
    }

    fn lifetime_remedy(&self, directives: &RequestDirectives, settings: &Settings) -> String {
        let lifetime = self.lifetime_for(directives, settings);
        let is_personal = self.is_personal(directives, settings);
        let status = self.status.as_u16();
        let force = match is_content(self.status) && !is_personal {
            true => ", or set `force_ttl`",
            false => "",
        };
        let lag = self.age(self.facts.received);
        match lifetime.source {
            Source::ForceTtl => "Change `force_ttl`.".to_owned(),
            Source::StatusTtl => "Change `status_ttl`.".to_owned(),
            Source::DefaultTtl | Source::Mirror => "Change `default_ttl`.".to_owned(),
            Source::AuthorizeTtl => "Change `authorize_ttl`.".to_owned(),
            Source::SignedLink => "Sign the link for longer.".to_owned(),
            Source::AccelExpires => "Send a longer `X-Accel-Expires` from the origin.".to_owned(),
            _ if self.is_private() => "Send a longer lifetime from the origin, or set `force_ttl`.".to_owned(),
            _ if is_personal && lifetime.duration.is_zero() => {
                "If every user may have it, send `Cache-Control: public, max-age=...` from the origin."
                    .to_owned()
            }
            Source::Unstated | Source::Guess if is_content(self.status) => NO_LIFETIME.to_owned(),
            Source::Unstated | Source::Guess => format!(
                "Send `Cache-Control: max-age` from the origin, or set `status_ttl = {{ {status} = \"1m\" }}`."
            ),
            _ if lag >= SLOW_CLOCK && lag * 2 >= lifetime.duration && !lifetime.duration.is_zero() => {
                format!(
                    "It was {} s old when it arrived, by its `Date` or `Age`. Set the origin's clock right{force}.",
                    lag.as_secs()
                )
            }
            _ if lifetime.duration.is_zero() => format!(
                "If the origin need not see each request, have it send a `max-age` above zero and no `no-cache`{force}."
            ),
            _ => format!("Send a longer lifetime from the origin{force}."),
        }
    }

    /// Whether `default_ttl` would spare the origin this client's requests.
    pub fn lacks_lifetime(&self, directives: &RequestDirectives, settings: &Settings) -> bool {
        self.lifetime_for(directives, settings).source == Source::Unstated
            && is_content(self.status)
    }
}

/// For a response that [lacks a lifetime](Head::lacks_lifetime).
pub const NO_LIFETIME: &str = "If every client may have it, start larder with `--default-ttl 1h` (in a file, `default_ttl`), \
     or send `Cache-Control: max-age` from the origin.";
