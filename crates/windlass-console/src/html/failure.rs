//! A page that says why there is no other.

use askama::Template;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use windlass_actions::BadInput;
use windlass_api::Subject;

use super::page::{Follow, Html, Page};
use super::parts;

pub(crate) type Answer<T = Page> = Result<T, Failure>;

#[derive(Template)]
#[template(path = "failure.html")]
pub(crate) struct Failure {
    pub status: StatusCode,
    pub message: String,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { status, message }
    }

    pub fn forbidden(why: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, why)
    }

    pub fn conflict(why: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, why)
    }

    pub fn missing(subject: &Subject) -> Self {
        let why = format!("{subject} does not exist. It may have been deleted.");
        Self::new(StatusCode::NOT_FOUND, why)
    }

    pub fn no_such_page() -> Self {
        Self::new(StatusCode::NOT_FOUND, "There is no page at this address.")
    }

    fn title(&self) -> &'static str {
        match self.status {
            StatusCode::FORBIDDEN => "Not allowed",
            StatusCode::NOT_FOUND => "Not found",
            status if status.is_server_error() => "This cannot be shown now",
            _ => "This cannot be done",
        }
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        let refusal = error
            .downcast_ref()
            .and_then(windlass_client::Error::status);
        let status = match refusal.map(StatusCode::from_u16) {
            // That would be about the hub's credentials, and the script takes it for the end of the session.
            Some(Ok(status)) if status != StatusCode::UNAUTHORIZED => status,
            _ if error.is::<BadInput>() => StatusCode::UNPROCESSABLE_ENTITY,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, format!("{error:#}"))
    }
}

impl From<Failure> for Page {
    fn from(failure: Failure) -> Self {
        Self {
            status: failure.status,
            title: failure.title().into(),
            section: None,
            body: Html::of(failure),
            follow: Follow::Not,
            is_part: false,
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        Page::from(self).into_response()
    }
}
