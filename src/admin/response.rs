//! The admin API's answers that are sent whole.

use std::io;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use serde::Serialize;

pub type ApiBody = UnsyncBoxBody<Bytes, io::Error>;
pub type ApiResponse = Response<ApiBody>;

pub fn whole(bytes: impl Into<Bytes>) -> ApiBody {
    Full::new(bytes.into())
        .map_err(|never| match never {})
        .boxed_unsync()
}

pub fn typed(content_type: &'static str, body: ApiBody) -> ApiResponse {
    let mut reply = Response::new(body);
    let content_type = HeaderValue::from_static(content_type);
    reply.headers_mut().insert(CONTENT_TYPE, content_type);
    reply
}

pub fn content(content_type: &'static str, bytes: impl Into<Bytes>) -> ApiResponse {
    typed(content_type, whole(bytes))
}

pub fn text(text: &'static str) -> ApiResponse {
    content("text/plain; charset=utf-8", text)
}

pub fn json(value: &impl Serialize) -> ApiResponse {
    let mut line = Vec::new();
    write_line(&mut line, value);
    content("application/json", line)
}

pub fn write_line(buffer: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(&mut *buffer, value).expect("the API's types are all valid JSON");
    buffer.push(b'\n');
}
