//! One thing to store.

use http::header::{ACCEPT, ACCEPT_ENCODING};
use http::{HeaderMap, HeaderValue, Method};

/// A URL, in the form that some client asks for it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Resource {
    pub method: Method,
    pub url: String,
    accept: Option<&'static str>,
    encoding: &'static str,
}

impl Resource {
    pub fn get(url: String) -> Resource {
        Resource {
            method: Method::GET,
            url,
            accept: None,
            encoding: "identity",
        }
    }

    pub fn accepting(self, types: &'static str) -> Resource {
        let accept = Some(types);
        Resource { accept, ..self }
    }

    pub fn head(self) -> Resource {
        let method = Method::HEAD;
        Resource { method, ..self }
    }

    pub fn encoded(url: &str, encoding: &'static str) -> Resource {
        Resource {
            encoding,
            ..Resource::get(url.to_owned())
        }
    }

    /// The user's `headers`, and those that choose this form.
    pub fn headers(&self, mut headers: HeaderMap) -> HeaderMap {
        headers
            .entry(ACCEPT_ENCODING)
            .or_insert(HeaderValue::from_static(self.encoding));
        if let Some(types) = self.accept {
            headers.insert(ACCEPT, HeaderValue::from_static(types));
        }
        headers
    }
}
