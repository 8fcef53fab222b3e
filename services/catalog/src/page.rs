//! The web page's files, which are built into the binary.

use axum::Router;
use axum::routing::get;
use http::header;

const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/web.rs"));
const POLICY: &str = "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'";

pub(crate) fn routes() -> Router {
    FILES.iter().fold(Router::new(), |routes, &(name, content)| {
        let kind = match name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/javascript; charset=utf-8",
        };
        let headers = [
            (header::CONTENT_TYPE, kind),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "same-origin"),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        let path = format!("/{}", if name == "index.html" { "" } else { name });
        routes.route(&path, get(move || std::future::ready((headers.clone(), content))))
    })
}
