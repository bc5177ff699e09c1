//! The dashboard's files, embedded so that it needs no network.

use crate::admin::{ApiResponse, response};

macro_rules! files {
    ($($name:literal),*) => {
        [$((concat!("/assets/", $name), include_str!(concat!("dashboard/", $name)))),*]
    };
}

const PAGE: &str = include_str!("dashboard/index.html");
const FILES: &[(&str, &str)] = &files![
    "api.js",
    "chart.js",
    "dom.js",
    "explain.js",
    "health.js",
    "history.js",
    "icon.svg",
    "main.js",
    "panels.js",
    "style.css",
    "tools.js",
    "units.js",
    "uplot/LICENSE",
    "uplot/uPlot.iife.min.js",
    "uplot/uPlot.min.css"
];

pub fn find(path: &str) -> Option<ApiResponse> {
    if path == "/" {
        return Some(response::content("text/html; charset=utf-8", PAGE));
    }
    let (_, text) = *FILES.iter().find(|(name, _)| *name == path)?;
    let content_type = match path.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        Some("js") => "text/javascript; charset=utf-8",
        _ => "text/plain; charset=utf-8",
    };
    Some(response::content(content_type, text))
}
