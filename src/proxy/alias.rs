//! A moving name that stands for a fixed one, as an image's tag does for a digest.
//!
//! A HEAD says which, and is stored like any other. Registries do not count it against their limits,
//! and the body is stored once, under the name that cannot change.

use http::{HeaderMap, Method};

use super::context::RequestContext;
use super::request::{mirror, outbound};
use crate::mirror::Life;

pub fn is_alias(context: &RequestContext) -> bool {
    context.rule().row.is_some_and(|row| row.alias.is_some()) && !context.is_head()
}

/// The HEAD that resolves it.
pub fn question(context: &RequestContext) -> RequestContext {
    let mut question = context.duplicate();
    question.request.method = Method::HEAD;
    outbound::drop_conditions_and_range(&mut question.request.headers);
    (question.directives.conditional, question.directives.range) = (false, false);
    question
}

/// The same request for the fixed name, if `answer` gives one. It takes over the line in the log.
pub(super) fn resolved(context: &RequestContext, answer: &HeaderMap) -> Option<RequestContext> {
    let (own, row, rest) = context.mirrored()?;
    let target = [&own.path[..], &row.alias?(rest, answer)?].concat();
    let (route, host) = (context.route(), context.host.as_deref().unwrap_or_default());
    let rule = context
        .config()
        .rule_in(host, route, target.split('?').next()?)?;
    // Under other restrictions, the client must ask for that name itself.
    let row = (rule.row).filter(|row| {
        row.life == Life::Fixed
            && rule.restrictions == context.rule().restrictions
            && rule.policy.authorize == context.settings().authorize
    })?;

    let mut fixed = context.duplicate();
    fixed
        .name
        .replace_range(fixed.path_start.., &route.origin_path(&target));
    (fixed.rule_index, fixed.strictest_rule) = (rule.index, rule.unlisted());
    fixed.place();
    mirror::normalise(row, &mut fixed.request.headers);
    fixed.mirror.get_or_insert_default().is_aliased = true;
    Some(fixed.logged_as(context.line.take()))
}

/// The GETs for the manifest that a tag stood for, and for the one that it stands for now.
pub(super) struct MovedTag {
    pub old: RequestContext,
    pub new: RequestContext,
}

/// `None` unless it is a registry's tag, and the two answers to its HEAD name different manifests.
pub(super) fn moved(
    context: &RequestContext,
    old: &HeaderMap,
    new: &HeaderMap,
) -> Option<Box<MovedTag>> {
    (context.mirrored()).filter(|(own, row, _)| own.table().is_registry && row.alias.is_some())?;
    let get = |answer| {
        let mut fixed = resolved(&question(context), answer)?;
        fixed.request.method = Method::GET;
        Some(fixed)
    };
    let (old, new) = (get(old)?, get(new)?);
    (old.name != new.name).then(|| Box::new(MovedTag { old, new }))
}
