//! What keeps other sites out: the checks on every request, and the headers on every answer.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::visit::Console;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    // With `no-referrer`, browsers would not say that a form is the console's own either.
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub(super) async fn check(
    State(console): State<Arc<Console>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match refusal(&console, &request) {
        Some(refusal) => refusal.into_response(),
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        let entry = response.headers_mut().entry(HeaderName::from_static(name));
        entry.or_insert(HeaderValue::from_static(value));
    }
    response
}

fn refusal(console: &Console, request: &Request) -> Option<(StatusCode, String)> {
    let text = |name| request.headers().get(name)?.to_str().ok();
    // Another site can point its own name at this address.
    let Some(origin) = text(header::HOST).and_then(|host| console.entrance.origin_at(host)) else {
        let url = &console.entrance.settings.url;
        return Some((
            StatusCode::MISDIRECTED_REQUEST,
            format!("The console is at {url}\n"),
        ));
    };
    // A browser names the page that has sent a form, and no page can change that.
    if !request.method().is_safe() && text(header::ORIGIN) != Some(&origin) {
        let why = "This was not sent by a page of the console. Nothing was changed.\n";
        return Some((StatusCode::FORBIDDEN, why.into()));
    }
    None
}
