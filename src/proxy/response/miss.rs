//! Reports a miss under the URL that its client knows, which is the one that verbs and rules take.

use std::borrow::Cow;

use http::header::HOST;

use crate::config::HostPattern;
use crate::metrics::Exchange;
use crate::proxy::context::RequestContext;

#[inline(never)]
pub(super) fn report(context: &RequestContext, exchange: Exchange) {
    let path = context.route().client_path(context.origin_path());
    let path = path.unwrap_or(context.request.uri.path().into());
    let scheme = if context.https { "https" } else { "http" };
    let url = host(context).map_or(Cow::from(&*path), |host| {
        format!("{scheme}://{host}{path}").into()
    });
    context.cache().recorder.served(&Exchange {
        name: url.as_bytes(),
        path_start: url.len() - path.len(),
        reason: (exchange.reason).or_else(|| context.trace.get()?.unstored.get()),
        ..exchange
    });
}

/// `None` where the path alone leads to the same object.
fn host(context: &RequestContext) -> Option<&str> {
    if let Some(public) = &context.public {
        return public.host.to_str().ok();
    }
    let (request, hosts) = (&context.request, &context.route().hosts);
    let first = hosts.first()?;
    let stated = (request.uri.authority().map(|it| it.as_str()))
        .or_else(|| request.headers.get(HOST)?.to_str().ok())
        .and_then(|authority| authority.rsplit('@').next())
        .filter(|stated| hosts.iter().any(|host| host.matches(stated)));
    // A trusted proxy may have named the host in another header.
    stated.or(match first {
        HostPattern::Exact(name) => Some(name),
        HostPattern::Below(_) => None,
    })
}
