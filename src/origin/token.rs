//! Bearer tokens for a container registry (distribution's "Token Authentication Specification").

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use serde::Deserialize;
use url::Url;

use super::credentials::secret_value;
use super::{Download, OriginError};

const MOST_REPOSITORIES: usize = 4096;
const LARGEST_ANSWER: usize = 256 << 10;
/// For a service that states none.
const LIFETIME_SECONDS: u32 = 60;

/// By repository, for all workers.
#[derive(Default)]
pub struct Tokens(parking_lot::Mutex<HashMap<String, Arc<TokenSlot>>>);

/// Locked while its token is being renewed, so that 50 pulls at once ask for one.
#[derive(Default)]
pub struct TokenSlot(tokio::sync::Mutex<Option<(HeaderValue, Instant)>>);

pub enum Renewal {
    Token(HeaderValue),
    /// What the client gets in place of the registry's answer.
    Refused(Box<Response<Download>>),
}

#[derive(Deserialize)]
struct Grant {
    token: Option<String>,
    access_token: Option<String>,
    /// Not every service sends a whole number.
    #[serde(default)]
    expires_in: serde_json::Value,
}

impl Tokens {
    pub fn slot(&self, path: &str) -> Arc<TokenSlot> {
        // Each of a repository's paths ends in two segments, such as `blobs/DIGEST`.
        let repository = path.rsplitn(3, '/').last().unwrap_or_default();
        let mut slots = self.0.lock();
        if slots.len() >= MOST_REPOSITORIES {
            slots.clear();
        }
        slots.entry(repository.to_owned()).or_default().clone()
    }
}

fn unexpired(known: &Option<(HeaderValue, Instant)>) -> Option<HeaderValue> {
    let (token, until) = known.as_ref()?;
    (Instant::now() < *until).then(|| token.clone())
}

impl TokenSlot {
    pub fn current(&self) -> Option<HeaderValue> {
        unexpired(&*self.0.try_lock().ok()?)
    }

    /// Runs `ask` unless another request has just got a token other than `refused`.
    pub async fn renew(
        &self,
        refused: Option<&HeaderValue>,
        ask: impl Future<Output = Result<Response<Download>, OriginError>>,
    ) -> Result<Renewal, OriginError> {
        let mut known = self.0.lock().await;
        if let Some(token) = unexpired(&known).filter(|token| Some(token) != refused) {
            return Ok(Renewal::Token(token));
        }
        let (asked, answer) = (Instant::now(), ask.await?);
        if answer.status() != StatusCode::OK {
            return Ok(Renewal::Refused(refusal(&answer).into()));
        }
        let body = Limited::new(answer.into_body(), LARGEST_ANSWER)
            .collect()
            .await;
        let (token, lifetime) = (body.ok().and_then(|body| read_grant(&body.to_bytes())))
            .ok_or_else(|| OriginError::Malformed("its token service sent no token".into()))?;
        *known = Some((token.clone(), asked + lifetime.mul_f32(0.9)));
        Ok(Renewal::Token(token))
    }
}

fn read_grant(body: &[u8]) -> Option<(HeaderValue, Duration)> {
    let grant: Grant = serde_json::from_slice(body).ok()?;
    let token = [grant.token, grant.access_token]
        .into_iter()
        .flatten()
        .find(|it| !it.is_empty())?;
    let stated = (grant.expires_in.as_f64()).or_else(|| grant.expires_in.as_str()?.parse().ok());
    let seconds = stated
        .filter(|it| *it >= 1.0)
        .map_or(LIFETIME_SECONDS, |it| it as u32);
    let token = secret_value(&format!("Bearer {token}"), "token").ok()?;
    Some((token, Duration::from_secs(seconds.into())))
}

/// Trouble at the service is trouble at the origin. No other status says anything of the object.
fn refusal(answer: &Response<Download>) -> Response<Download> {
    let mut refusal = Response::default();
    *refusal.status_mut() = match answer.status().as_u16() {
        429 | 500..=599 => answer.status(),
        _ => StatusCode::UNAUTHORIZED,
    };
    let pause = answer.headers().get(RETRY_AFTER);
    (refusal.headers_mut()).extend(pause.map(|it| (RETRY_AFTER, it.clone())));
    refusal
}

/// Where a 401 says to get a token.
pub fn service<B>(response: &Response<B>) -> Option<Url> {
    if response.status() != StatusCode::UNAUTHORIZED {
        return None;
    }
    let lines = response.headers().get_all(WWW_AUTHENTICATE).iter();
    let challenge = (lines.filter_map(|line| line.to_str().ok()))
        .flat_map(|line| http_auth::ChallengeParser::new(line).map_while(Result::ok))
        .find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))?;
    let parameter = |wanted: &str| {
        let mut all = challenge.params.iter();
        let (_, value) = all.find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
        Some(value.to_unescaped())
    };
    let mut url = Url::parse(&parameter("realm")?).ok()?;
    let (service, scopes) = (parameter("service"), parameter("scope").unwrap_or_default());
    url.query_pairs_mut()
        .extend_pairs(service.iter().map(|it| ("service", it)))
        .extend_pairs(scopes.split_whitespace().map(|it| ("scope", it)));
    Some(url)
}
