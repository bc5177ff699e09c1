//! The dashboard's files, embedded so that it needs no network.

use crate::admin::{ApiResponse, response};

macro_rules! files {
    ($($name:literal),*) => {
        [$((concat!("/assets/", $name), include_str!(concat!("dashboard/", $name)))),*]
    };
}

const PAGE: &str = include_str!("dashboard/index.html");
const FILES: [(&str, &str); 8] = files![
    "chart.js",
    "dom.js",
    "history.js",
    "icon.svg",
    "main.js",
    "panels.js",
    "style.css",
    "units.js"
];

pub fn find(path: &str) -> Option<ApiResponse> {
    if path == "/" {
        return Some(response::content("text/html; charset=utf-8", PAGE));
    }
    let (_, text) = FILES.into_iter().find(|(name, _)| *name == path)?;
    let content_type = match path.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Some(response::content(content_type, text))
}
