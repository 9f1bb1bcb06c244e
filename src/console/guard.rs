//! Keeps other sites' pages from driving the console.
//!
//! There is no cookie for them to ride on: a visit's token is in a header. A login is JSON, which a
//! browser sends across sites only with a permission that is never given. That leaves a site whose
//! name has been pointed at this machine, and it gets no login without a password.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::Refusal;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub async fn guard(request: Request, next: Next) -> Response {
    let is_foreign =
        (request.headers().get("sec-fetch-site")).is_some_and(|site| site != "same-origin");
    if is_foreign && request.method() != Method::GET {
        return Refusal(
            StatusCode::FORBIDDEN,
            "another site cannot use the console".to_owned(),
        )
        .into_response();
    }
    let mut response = next.run(request).await;
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Whether the browser has asked for this machine by a name that no site can have, with no proxy between.
pub fn is_local(headers: &HeaderMap) -> bool {
    let host =
        (headers.get(header::HOST)).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_proxied = ["forwarded", "x-forwarded-for", "x-real-ip"]
        .iter()
        .any(|&name| headers.contains_key(name));
    host.filter(|_| !is_proxied).is_some_and(|host| {
        let address = host.host().trim_matches(['[', ']']).parse();
        host.host() == "localhost" || address.is_ok_and(|address: IpAddr| address.is_loopback())
    })
}
