//! Who is at the other end of a connection.

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use windlass_pki::keys::Claims;

#[derive(Clone)]
pub(super) struct Caller {
    /// Only the key is proven, unless `is_operator`.
    pub claims: Claims,
    /// Whether the store's authority signed the certificate, so that its names can be believed.
    pub is_operator: bool,
    /// A bearer token of the store's, for an operator who has no certificate.
    pub token: Option<String>,
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = StatusCode;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, StatusCode> {
        let connection = request.extensions.get::<Self>().cloned();
        let mut caller = connection.ok_or(StatusCode::UNAUTHORIZED)?;
        let header = request.headers.get(AUTHORIZATION);
        let token = header.and_then(|header| header.to_str().ok()?.strip_prefix("Bearer "));
        caller.token = token.map(String::from);
        Ok(caller)
    }
}
