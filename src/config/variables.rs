//! Notices variables in values. larder has none, and would use their names as plain text.

/// nginx's. Any other `$name` may be meant as it stands, as in OData's `$filter`.
const NAMES: &str = "args binary_remote_addr connection content_length content_type document_root \
    document_uri host hostname https is_args msec nginx_version pid query_string request scheme \
    status uri";
const FAMILIES: &str = "arg_ cookie_ geoip_ http_ proxy_ realip_ remote_ request_ sent_http_ \
    server_ ssl_ time_ upstream_";

/// What follows each `$`, as far as it could be a name.
pub(super) fn names(text: &str) -> impl Iterator<Item = &str> {
    let is_in_name = |mark: char| mark.is_ascii_alphanumeric() || mark == '_';
    let rests = text
        .split('$')
        .skip(1)
        .map(|rest| rest.trim_start_matches('{'));
    rests
        .filter_map(move |rest| rest.split(|mark| !is_in_name(mark)).next())
        .filter(|name| !name.is_empty())
}

/// The first of nginx's variables in `text`, and what to do without it.
pub(super) fn nginx_variable(text: &str) -> Option<String> {
    let name = names(text).find(|name| {
        NAMES.split(' ').any(|known| known == *name)
            || FAMILIES.split(' ').any(|family| name.starts_with(family))
    })?;
    let remedy = match name {
        "remote_addr"
        | "binary_remote_addr"
        | "proxy_add_x_forwarded_for"
        | "proxy_protocol_addr" => {
            "the origin always gets the client's address in `X-Forwarded-For`"
        }
        "host" | "http_host" | "server_name" | "server_port" | "scheme" | "https" => {
            "`preserve_host = true` tells the origin the client's host and scheme"
        }
        "uri" | "request_uri" | "document_uri" | "args" | "is_args" | "query_string" => {
            "the path and query are passed on by themselves, and `rewrite` replaces a prefix"
        }
        "upstream_cache_status" => "every response has that in `Cache-Status`",
        "http_origin" => "write \"*\" or one origin, or have the origin server send the header",
        _ if name.starts_with("http_") => "clients' headers are passed on by themselves",
        _ if name.starts_with("arg_") => "`query` takes a parameter's bare name",
        _ => "write the value itself, or remove the setting",
    };
    Some(format!(
        "`${name}` is an nginx variable, and larder has none; {remedy}"
    ))
}
