//! The answer to a request that its rule turns away.

use http::uri::Authority;
use http::{HeaderValue, Method};

use super::cache_status::CacheStatus;
use super::reply::Reply;
use crate::metrics::Outcome;
use crate::policy::Reason;
use crate::proxy::context::RequestContext;
use crate::proxy::error::ProxyError;

pub fn reply(context: &RequestContext, reason: Reason) -> Reply {
    let restrictions = &context.rule().restrictions;
    let error = match reason {
        Reason::HttpsOnly => match secure_url(context) {
            Some(location) => ProxyError::HttpsOnly {
                location,
                is_read: matches!(context.request.method, Method::GET | Method::HEAD),
            },
            None => ProxyError::BadRequest("only HTTPS is served, and the request names no host"),
        },
        Reason::MethodDenied => {
            let methods = restrictions.methods.iter().flat_map(|it| it.iter());
            ProxyError::MethodDenied(Vec::from_iter(methods.map(Method::as_str)).join(", "))
        }
        Reason::UploadTooLarge => {
            ProxyError::UploadTooLarge(restrictions.max_upload.unwrap_or_default())
        }
        _ => ProxyError::AddressDenied,
    };
    context.proxy.recorder.refused(error.limit());
    Reply::Failed(
        error,
        CacheStatus::local(Outcome::Bypass).because(Some(reason)),
    )
}

/// A client that named a port has come straight to a listener, so it gets the TLS listener's.
fn secure_url(context: &RequestContext) -> Option<HeaderValue> {
    let authority: Authority = context.host.as_deref()?.parse().ok()?;
    let listener = context.config().listeners.iter().find(|it| it.tls);
    let port = (authority.port_u16().filter(|&port| port != 80))
        .and(listener.map(|it| it.address.port()))
        .filter(|port| !matches!(port, 0 | 443))
        .map_or(String::new(), |port| format!(":{port}"));
    let target = context.request.uri.path_and_query().map(|it| it.as_str());
    let target = target
        .filter(|it| it.starts_with(['/', '?']))
        .unwrap_or("/");
    HeaderValue::try_from(format!("https://{}{port}{target}", authority.host())).ok()
}
