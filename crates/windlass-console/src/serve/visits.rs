//! Every request that needs a session: finding its user, and answering with a whole page or with news of one.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tokio::time::{Instant, timeout};

use super::cookies::session_of;
use super::{frame, sign_in};
use crate::html::{Failure, Follow, Page};
use crate::visit::{Console, Visitor};

/// In a request of the script, the digest of the page that it shows. In the answer, that of the new one.
const HAS: &str = "windlass-has";
/// Less than proxies usually wait for an answer.
const HOLD: Duration = Duration::from_secs(25);
/// How soon a page that waits finds that its session or its rights have ended.
const LOOK_AGAIN: Duration = Duration::from_secs(5);

pub(super) async fn admit(
    State(console): State<Arc<Console>>,
    request: Request,
    next: Next,
) -> Response {
    let (mut request, body) = request.into_parts();
    if request.method == Method::GET && request.headers.contains_key(HAS) {
        return news(&console, request, next).await;
    }
    let visitor = match visitor_of(&console, &request).await {
        Ok(Some(visitor)) => visitor,
        Ok(None) => return sign_in::ask(&console, &request),
        Err(error) => return frame::around(&Failure::from(error).into(), None),
    };
    request.extensions.insert(visitor.clone());
    let mut response = next.run(Request::from_parts(request, body)).await;
    match response.extensions_mut().remove::<Page>() {
        Some(page) => frame::around(&page, Some(&visitor)),
        // What the framework refuses, such as a query that someone has edited by hand.
        None if response.status() == StatusCode::BAD_REQUEST => {
            frame::around(&Failure::no_such_page().into(), Some(&visitor))
        }
        None => response,
    }
}

async fn visitor_of(console: &Arc<Console>, request: &Parts) -> anyhow::Result<Option<Visitor>> {
    let entrance = &console.entrance;
    let Some(session) = session_of(entrance, request) else {
        return Ok(None);
    };
    let id = session.id;
    let visitor = Visitor::admit(console.clone(), session).await?;
    if visitor.is_none() {
        entrance.sessions.end(id);
    }
    Ok(visitor)
}

/// Answers with a page's content, without the frame, once that differs from what the script has.
async fn news(console: &Arc<Console>, request: Parts, next: Next) -> Response {
    let mut renewals = console.views.renewals();
    let began = Instant::now();
    loop {
        let visitor = match visitor_of(console, &request).await {
            Ok(Some(visitor)) => visitor,
            Ok(None) => return StatusCode::UNAUTHORIZED.into_response(),
            Err(_) => return StatusCode::SERVICE_UNAVAILABLE.into_response(),
        };
        let mut again = Request::from_parts(request.clone(), Body::empty());
        again.extensions_mut().insert(visitor.clone());
        let mut response = next.clone().run(again).await;
        let Some(page) = response.extensions_mut().remove::<Page>() else {
            return response;
        };
        let content = frame::content(&page, Some(&visitor));
        let digest = frame::digest(&content).to_string();
        if request.headers[HAS] != digest {
            let body = axum::response::Html(content.to_string());
            return (page.status, [(HAS, digest)], body).into_response();
        }
        if matches!(page.follow, Follow::Every(_)) || began.elapsed() >= HOLD {
            return StatusCode::NO_CONTENT.into_response();
        }
        let _ = timeout(LOOK_AGAIN, renewals.changed()).await;
    }
}
