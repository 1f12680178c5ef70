//! Signing in, by a link or at the identity provider, and signing out.

use std::sync::Arc;

use anyhow::{Context, Result};
use askama::Template;
use axum::Extension;
use axum::extract::{Path, Query, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use windlass_api::protocol::Secret;
use windlass_pki::keys::{seal, unseal};

use super::cookies::{Cookie, session_of};
use super::frame;
use crate::entrance::oidc::{self, Attempt, Callback};
use crate::entrance::sessions::{Caller, Method};
use crate::html::{Page, Section, address, parts};
use crate::visit::Console;

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn {
    problem: Option<String>,
    /// Where signing in at the identity provider begins, if there is one.
    provider: Option<String>,
}

/// The page that the user had asked for.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Wanted {
    page: String,
}

fn page(console: &Console, wanted: &Wanted, problem: Option<String>) -> Response {
    let has_provider = console.entrance.settings.oidc.is_some();
    let provider = has_provider.then(|| address::with_query("/oidc/begin", wanted));
    let page = Page::new("Sign in", Section::Fleet, SignIn { problem, provider });
    frame::around(&page.with_status(StatusCode::UNAUTHORIZED), None)
}

/// The answer to a request without a session.
pub(super) fn ask(console: &Console, request: &Parts) -> Response {
    let problem = (!request.method.is_safe()).then(|| {
        "Your session has ended, and nothing was changed. Sign in in another tab, and then reload this one.".into()
    });
    let wanted = Wanted {
        page: request.uri.to_string(),
    };
    page(console, &wanted, problem)
}

/// Gives the browser its session, and sends it on to a page of the console's.
fn welcome(console: &Console, session: &Secret, wanted: &str) -> Response {
    let settings = &console.entrance.settings;
    let cookies = [
        Cookie::Session.set(settings, &session.0, settings.session),
        Cookie::Attempt.clear(settings),
    ];
    (AppendHeaders(cookies), Redirect::to(wanted)).into_response()
}

pub(super) async fn by_link(
    State(console): State<Arc<Console>>,
    Extension(caller): Extension<Caller>,
    Path(link): Path<String>,
    request: Parts,
) -> Response {
    // A preview that only asks for the headers does not use the link up.
    if request.method == axum::http::Method::HEAD {
        return StatusCode::OK.into_response();
    }
    let (sessions, now) = (&console.entrance.sessions, Timestamp::now());
    let present = session_of(&console.entrance, &request).map(|session| session.user.name);
    let problem = match (present, sessions.invitee(&link, now)) {
        (Some(_), None) => return Redirect::to("/").into_response(),
        // Whoever sends their own link must not have another user go on working as them.
        (Some(present), Some(invitee)) if present != invitee => {
            format!(
                "This browser is signed in as {present}, and that link is for {invitee}. Sign out first, or open it in a private window."
            )
        }
        _ => match sessions.redeem(&link, caller, now) {
            Ok(Some(session)) => return welcome(&console, &session, "/"),
            Ok(None) => "That link has been used, or is more than ten minutes old.".into(),
            Err(error) => format!("{error:#}"),
        },
    };
    page(&console, &Wanted::default(), Some(problem))
}

pub(super) async fn to_provider(
    State(console): State<Arc<Console>>,
    Query(wanted): Query<Wanted>,
) -> Response {
    let settings = &console.entrance.settings;
    let begin = async {
        let provider = settings
            .oidc
            .as_ref()
            .context("this console has no identity provider")?;
        let asked = settings.url.join(&wanted.page).ok();
        let own = asked
            .filter(|asked| asked.origin() == settings.url.origin() && asked.as_str().len() < 2000);
        let own = own.unwrap_or(settings.url.clone());
        let (url, attempt) = provider.begin(&settings.url, own.into()).await?;
        let sealed = seal(&console.sealing_key, serde_json::to_vec(&attempt)?)?;
        let cookie = Cookie::Attempt.set(settings, &sealed, oidc::PATIENCE);
        Ok(([cookie], Redirect::to(url.as_str())).into_response())
    };
    or_again(&console, begin.await)
}

pub(super) async fn from_provider(
    State(console): State<Arc<Console>>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    Query(callback): Query<Callback>,
) -> Response {
    let settings = &console.entrance.settings;
    let finish = async {
        let provider = settings
            .oidc
            .as_ref()
            .context("this console has no identity provider")?;
        let sealed = Cookie::Attempt.read(settings, &headers);
        let attempt = sealed.and_then(|sealed| unseal(&console.sealing_key, sealed).ok());
        let attempt = attempt.context("this browser did not begin it, or it took too long")?;
        let attempt: Attempt = serde_json::from_slice(&attempt)?;
        let wanted = attempt.wanted.clone();
        let user = provider.finish(&settings.url, attempt, callback).await?;
        let sessions = &console.entrance.sessions;
        let session =
            sessions.begin(user, Method::Oidc, caller, Timestamp::MAX, Timestamp::now())?;
        Ok(welcome(&console, &session, &wanted))
    };
    or_again(&console, finish.await)
}

fn or_again(console: &Console, outcome: Result<Response>) -> Response {
    outcome.unwrap_or_else(|error| {
        tracing::debug!("signing in to the console has failed: {error:#}");
        let cause = error
            .chain()
            .skip(1)
            .last()
            .map(|cause| format!(" ({cause})"));
        let problem = format!(
            "Signing in has failed: {error}{}.",
            cause.unwrap_or_default()
        );
        page(console, &Wanted::default(), Some(problem))
    })
}

/// It asks the store nothing, so it works while that is away.
pub(super) async fn out(State(console): State<Arc<Console>>, request: Parts) -> impl IntoResponse {
    let entrance = &console.entrance;
    if let Some(session) = session_of(entrance, &request) {
        entrance.sessions.end(session.id);
    }
    (
        [Cookie::Session.clear(&entrance.settings)],
        Redirect::to("/"),
    )
}
