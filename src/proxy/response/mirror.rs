//! The fields that a mirror sets for each client.

use http::header::{self, HeaderMap, HeaderName, HeaderValue};

use crate::mirror::Linker;
use crate::proxy::context::{MirrorClient, RequestContext};

const NAMESPACE: HeaderName = HeaderName::from_static("oci-namespace");

pub fn finish(context: &RequestContext, client: &MirrorClient, headers: &mut HeaderMap) {
    if let Some(namespace) = &client.namespace {
        headers.insert(NAMESPACE, namespace.clone());
    }
    if client.is_aliased {
        // The fixed name's lifetime is not the moving one's.
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        headers.remove(header::EXPIRES);
    }
    let Some((mirror, _, rest)) = context.mirrored().filter(|(_, row, _)| row.has_pages) else {
        return;
    };
    if let header::Entry::Occupied(mut lines) = headers.entry(header::LINK) {
        let linker = Linker {
            mirror: mirror.clone(),
            base: client.base.clone(),
            source: mirror.source_of(rest),
        };
        for line in lines.iter_mut() {
            *line = relinked(&linker, line).unwrap_or_else(|| line.clone());
        }
    }
}

fn relinked(linker: &Linker, line: &HeaderValue) -> Option<HeaderValue> {
    let mut parts = line.to_str().ok()?.split('<');
    let mut new = parts.next()?.to_owned();
    for part in parts {
        let (target, parameters) = part.split_once('>')?;
        let target = linker.link(target).unwrap_or_else(|| target.to_owned());
        new += &format!("<{target}>{parameters}");
    }
    new.try_into().ok()
}
