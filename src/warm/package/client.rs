//! What every kind's client does with a mirror: store a URL, read it back, and check its hash.

use std::cell::RefCell;
use std::collections::HashMap;
use std::pin::pin;
use std::rc::Rc;

use bytes::Bytes;
use futures_util::stream::{self, StreamExt};
use http::{HeaderMap, Method, StatusCode};
use http_body_util::BodyExt;
use tokio::sync::{OnceCell, Semaphore};

use super::PackageRequest;
use super::hash::Hash;
use crate::inspect::MirrorSummary;
use crate::inspect::address::{self, excerpt};
use crate::metrics::redact_query;
use crate::warm::document::collect;
use crate::warm::resource::Resource;
use crate::warm::run::answered;
use crate::warm::{Destination, Problem, Run, UrlOutcome};

/// The largest index that is read.
const INDEX_LIMIT: usize = 256 << 20;
/// Bodies that are held in memory at once.
const MOST_IN_MEMORY: usize = 2;
/// Past this many, an index that is needed again is looked up and counted again.
const MOST_REMEMBERED: usize = 100_000;
/// How origins say that they do not have a path, or do not know it.
const ABSENT: [StatusCode; 5] = [
    StatusCode::BAD_REQUEST,
    StatusCode::FORBIDDEN,
    StatusCode::NOT_FOUND,
    StatusCode::METHOD_NOT_ALLOWED,
    StatusCode::GONE,
];

/// The work cannot go on, and a problem already says why.
#[derive(Clone, Copy)]
pub struct Reported;

pub type Done<T = ()> = Result<T, Reported>;

/// What the packages of one run share.
pub struct Shared {
    /// Whether each index is in the cache. Many packages may need the same one.
    indexes: RefCell<HashMap<Resource, Rc<OnceCell<bool>>>>,
    /// One package may have many files, so the run's concurrency is kept here too.
    fetches: Semaphore,
    in_memory: Semaphore,
}

impl Shared {
    pub fn new(concurrency: usize) -> Shared {
        Shared {
            indexes: RefCell::default(),
            fetches: Semaphore::new(concurrency),
            in_memory: Semaphore::new(MOST_IN_MEMORY),
        }
    }
}

/// A file that is in the cache, and has yet to be accepted or rejected.
pub struct HashedFile {
    resource: Resource,
    outcome: UrlOutcome,
    length: u64,
    /// One for each algorithm among the lockfile's.
    hashes: Vec<Hash>,
}

impl HashedFile {
    pub fn has(&self, hash: &Hash) -> bool {
        self.hashes.iter().any(|own| own.matches(hash))
    }
}

/// One package's dealings with its mirror.
pub struct MirrorClient<'a, C> {
    run: &'a Run<C>,
    shared: &'a Shared,
    pub mirror: &'a MirrorSummary,
    pub request: &'a PackageRequest,
    /// Ends in a slash.
    base: String,
    problems: RefCell<Vec<Problem>>,
}

impl<'a, C: Destination> MirrorClient<'a, C> {
    pub fn new(
        run: &'a Run<C>,
        shared: &'a Shared,
        mirror: &'a MirrorSummary,
        request: &'a PackageRequest,
    ) -> Self {
        MirrorClient {
            run,
            shared,
            mirror,
            request,
            base: mirror.direct_base(),
            problems: RefCell::default(),
        }
    }

    pub fn into_problems(self) -> Vec<Problem> {
        self.problems.into_inner()
    }

    /// A path below the mirror's.
    pub fn at(&self, path: impl AsRef<str>) -> Resource {
        Resource::get([&self.base, path.as_ref()].concat())
    }

    /// Where a link in `index` leads, which must be to this mirror.
    pub fn follow(&self, index: &Resource, link: &str) -> Done<Resource> {
        let url = address::join(&index.url, link).unwrap_or_default();
        let url = url.split('#').next().unwrap_or_default();
        let within = |base: &str| url.strip_prefix(&address::join(base, "")?);
        if let Some(path) = within(&self.base).or_else(|| within(&self.mirror.base())) {
            return Ok(self.at(path));
        }
        let cause = match url::Url::parse(url).ok().filter(url::Url::has_host) {
            Some(url) => format!(
                "it links to {}, which is not among the route's file_hosts",
                &url[url::Position::BeforeHost..url::Position::AfterPort]
            ),
            None => format!("its link {:?} is not a URL", excerpt(link)),
        };
        Err(self.fail(index, cause))
    }

    /// Stores a URL that other packages may need too.
    pub async fn store(&self, resource: &Resource) -> Done {
        (self.store_once(resource, true).await.then_some(())).ok_or(Reported)
    }

    /// The same for one that only some origins have, or only some clients ask for.
    pub async fn store_if_there(&self, resource: &Resource) -> bool {
        self.store_once(resource, false).await
    }

    async fn store_once(&self, resource: &Resource, is_needed: bool) -> bool {
        let once = {
            let mut indexes = self.shared.indexes.borrow_mut();
            if indexes.len() >= MOST_REMEMBERED {
                indexes.clear();
            }
            indexes.entry(resource.clone()).or_default().clone()
        };
        let store = async || {
            let (outcome, length) = self.hold(resource).await;
            if !is_needed && is_absent(&outcome) {
                return Err(());
            }
            // A check reads on through a stale index.
            let is_there = outcome.is_held() || outcome == UrlOutcome::Stale;
            self.count(resource, outcome, length);
            Ok(is_there)
        };
        once.get_or_try_init(store).await == Ok(&true)
    }

    /// Stores an index, and reads it back.
    pub async fn index<T: Send + 'static>(
        &self,
        index: &Resource,
        parse: impl FnOnce(&HeaderMap, &[u8]) -> Result<T, String> + Send + 'static,
    ) -> Done<T> {
        self.store(index).await?;
        let parsed = self.parse(index, INDEX_LIMIT, parse).await;
        parsed.map_err(|cause| self.fail(index, cause))
    }

    /// Stores a file, unless it has none of the `expected` hashes.
    pub async fn file(&self, resource: Resource, expected: &[Hash]) -> Done {
        let file = self.hashed(resource, expected).await?;
        self.settle(file, expected).await
    }

    /// The same, where the origin may not have it.
    pub async fn file_if_there(&self, resource: Resource, expected: &[Hash]) -> Done {
        let held = self.hold(&resource).await;
        if is_absent(&held.0) {
            return Ok(());
        }
        let file = self
            .with_hashes(self.unhashed(resource, held)?, expected)
            .await?;
        self.settle(file, expected).await
    }

    /// The same, for a hash that takes the whole file in memory.
    pub async fn whole_file(
        &self,
        resource: Resource,
        limit: usize,
        digest: fn(&[u8]) -> Result<[u8; 32], String>,
    ) -> Done {
        let (held, expected) = (self.hold(&resource).await, &self.request.package.hashes);
        let mut file = self.unhashed(resource, held)?;
        if let Some(like) = expected.first() {
            let digest = move |_: &HeaderMap, bytes: &[u8]| digest(bytes);
            match self.parse(&file.resource, limit, digest).await {
                Ok(bytes) => file.hashes.push(like.with_bytes(bytes)),
                Err(cause) => return Err(self.reject(&file.resource, cause).await),
            }
        }
        self.settle(file, expected).await
    }

    /// Stores a file, and hashes what the cache then holds in the ways that `expected` are made.
    pub async fn hashed(&self, resource: Resource, expected: &[Hash]) -> Done<HashedFile> {
        let held = self.hold(&resource).await;
        self.with_hashes(self.unhashed(resource, held)?, expected)
            .await
    }

    async fn with_hashes(&self, mut file: HashedFile, expected: &[Hash]) -> Done<HashedFile> {
        if !expected.is_empty() {
            let hashes = self.hash(&file.resource, expected).await;
            file.hashes = hashes.map_err(|cause| self.fail(&file.resource, cause))?;
        }
        Ok(file)
    }

    /// Counts a file as stored, or else reports it and takes it out of the cache.
    pub async fn settle(&self, file: HashedFile, expected: &[Hash]) -> Done {
        if expected.is_empty() || expected.iter().any(|hash| file.has(hash)) {
            self.count(&file.resource, file.outcome, file.length);
            return Ok(());
        }
        let own = file.hashes.first().map(Hash::to_string).unwrap_or_default();
        let cause = match expected {
            [one] => format!("hash mismatch: it has {own}, and the lockfile says {one}"),
            _ => format!("hash mismatch: it has {own}, which the lockfile does not list"),
        };
        Err(self.reject(&file.resource, cause).await)
    }

    /// Does `work` for each item, several at once. A failure does not stop the others.
    pub async fn for_each<T, F: Future<Output = Done>>(
        &self,
        items: impl IntoIterator<Item = T>,
        work: impl FnMut(T) -> F,
    ) {
        let works = stream::iter(items).map(work);
        (works.buffer_unordered(self.run.options.concurrency).count()).await;
    }

    pub fn fail(&self, resource: &Resource, cause: String) -> Reported {
        self.count(resource, UrlOutcome::Failed { cause }, 0);
        Reported
    }

    pub fn lacks_version(&self, index: &Resource) -> Reported {
        let version = &self.request.package.version;
        self.fail(index, format!("the index has no version {version}"))
    }

    async fn hold(&self, resource: &Resource) -> (UrlOutcome, u64) {
        // What is already fresh waits for nothing, and would keep the worker to itself.
        tokio::task::coop::consume_budget().await;
        let _turn = self.shared.fetches.acquire().await;
        match Box::pin(self.run.hold(resource)).await {
            Ok((_, cached)) if cached.status != StatusCode::OK => (answered(cached.status), 0),
            Ok((outcome, _)) if resource.method == Method::HEAD => (outcome, 0),
            Ok((outcome, cached)) => (outcome, cached.length),
            Err(outcome) => (outcome, 0),
        }
    }

    fn unhashed(
        &self,
        resource: Resource,
        (outcome, length): (UrlOutcome, u64),
    ) -> Done<HashedFile> {
        if !outcome.is_held() {
            self.count(&resource, outcome, 0);
            return Err(Reported);
        }
        Ok(HashedFile {
            resource,
            outcome,
            length,
            hashes: Vec::new(),
        })
    }

    async fn hash(&self, resource: &Resource, expected: &[Hash]) -> Result<Vec<Hash>, String> {
        let mut kinds = Vec::from_iter(expected);
        kinds.sort_by_key(|hash| hash.algorithm);
        kinds.dedup_by_key(|hash| hash.algorithm);
        let mut hashers = Vec::from_iter(kinds.iter().map(|like| like.algorithm.hasher()));
        let _turn = self.shared.fetches.acquire().await;
        let mut body = pin!(self.run.read(resource).await?.into_body());
        while let Some(frame) = body.frame().await {
            let piece: Bytes = (frame.map_err(|error| error.into().to_string())?)
                .into_data()
                .unwrap_or_default();
            hashers.iter_mut().for_each(|hasher| hasher.update(&piece));
            tokio::task::yield_now().await;
        }
        let hashes = kinds.into_iter().zip(hashers);
        Ok(hashes
            .map(|(like, hasher)| like.with_bytes(hasher.finalize()))
            .collect())
    }

    async fn parse<T: Send + 'static>(
        &self,
        resource: &Resource,
        limit: usize,
        parse: impl FnOnce(&HeaderMap, &[u8]) -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        let _turn = self.shared.in_memory.acquire().await;
        let (head, body) = self.run.read(resource).await?.into_parts();
        let bytes = collect(body, limit).await?;
        self.run
            .cache()
            .compute(move || parse(&head.headers, &bytes))
            .await?
    }

    async fn reject(&self, resource: &Resource, mut cause: String) -> Reported {
        if !self.run.options.check
            && let Err(error) = self.run.discard(resource).await
        {
            cause = format!("{cause}; purge it, since it could not be dropped: {error}");
        }
        self.fail(resource, cause)
    }

    fn count(&self, resource: &Resource, outcome: UrlOutcome, length: u64) {
        self.run.summary().count_for_package(&outcome);
        self.run.summary().count_bytes(&outcome, length);
        if outcome.is_held() {
            self.run.add_to_sample(|| resource.clone());
        } else if !matches!(outcome, UrlOutcome::Skipped { .. }) {
            let path = resource.url.strip_prefix(&self.mirror.direct_site());
            self.problems.borrow_mut().push(Problem {
                url: redact_query(path.unwrap_or(&resource.url)).into_owned(),
                label: self.request.label.clone(),
                outcome,
            });
        }
    }
}

fn is_absent(outcome: &UrlOutcome) -> bool {
    *outcome == UrlOutcome::Missing || ABSENT.map(answered).contains(outcome)
}

pub fn json<'a, T: serde::Deserialize<'a>>(body: &'a [u8]) -> Result<T, String> {
    serde_json::from_slice(body).map_err(|error| format!("it cannot be read: {error}"))
}
