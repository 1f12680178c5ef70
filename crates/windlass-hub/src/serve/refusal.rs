//! Why a call failed, in words for the person who reads it.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use windlass_api::Subject;

pub(super) struct Refusal(pub StatusCode, pub String);

pub(super) type Answer<T> = Result<T, Refusal>;

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

impl<E: Into<anyhow::Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, in_words(error))
    }
}

/// An error with all its causes.
pub(super) fn in_words(error: impl Into<anyhow::Error>) -> String {
    format!("{:#}", error.into())
}

pub(super) fn bad_request(why: impl Into<String>) -> Refusal {
    Refusal(StatusCode::BAD_REQUEST, why.into())
}

pub(super) fn forbidden(why: impl Into<String>) -> Refusal {
    Refusal(StatusCode::FORBIDDEN, why.into())
}

pub(super) fn not_found(why: impl Into<String>) -> Refusal {
    Refusal(StatusCode::NOT_FOUND, why.into())
}

pub(super) fn conflict(why: impl Into<String>) -> Refusal {
    Refusal(StatusCode::CONFLICT, why.into())
}

pub(super) fn unavailable(why: impl Into<String>) -> Refusal {
    Refusal(StatusCode::SERVICE_UNAVAILABLE, why.into())
}

pub(super) fn missing(subject: &Subject) -> Refusal {
    let kind = subject.kind.plural();
    not_found(format!(
        "{subject} does not exist; `windlass get {kind}` lists them"
    ))
}

pub(super) fn not_now(subject @ Subject { kind, key }: &Subject, state: &str) -> Refusal {
    let name = &key.name;
    conflict(format!(
        "{subject} {state}; see `windlass why {kind} {name}`"
    ))
}
