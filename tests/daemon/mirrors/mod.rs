//! Package mirrors, mechanism by mechanism. tests/programs has the real clients.

mod digests;
mod indexes;
mod lifetimes;
mod links;
mod registries;
mod silence;

use crate::support::*;

/// A mirror under `/m/`.
fn mirror(kind: &str, origin: &str, keys: &str) -> Setup {
    let setup = Setup::new().env("TOKEN", "Basic c2VjcmV0");
    setup.route(origin, &format!("path = '/m/'\nmirror = '{kind}'\n{keys}"))
}

/// A second route, for all other paths.
fn and_site(origin: &Origin) -> String {
    format!("[[route]]\norigin = '{}'", origin.url())
}

fn listing(host: &Origin) -> String {
    format!("file_hosts = ['{}']\n", host.address())
}

const CREDENTIALS: &str = "auth_header = { name = 'Authorization', value = { env = 'TOKEN' } }\n";

fn json(body: impl Into<Content>) -> Reply {
    Reply::ok(body).with("Content-Type", "application/json")
}
