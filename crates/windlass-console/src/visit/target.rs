//! The object that a request is about.

use axum::Extension;
use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use serde::Deserialize;
use windlass_api::{Kind, Name, Subject};

use crate::html::Failure;

/// Its kind is a property of the route.
pub(crate) struct Target(pub Subject);

#[derive(Deserialize)]
struct Place {
    namespace: Option<Name>,
    name: Name,
}

impl<S: Send + Sync> FromRequestParts<S> for Target {
    type Rejection = Failure;

    async fn from_request_parts(request: &mut Parts, state: &S) -> Result<Self, Failure> {
        let Extension(kind) = Extension::<Kind>::from_request_parts(request, state).await?;
        let place = Path::<Place>::from_request_parts(request, state).await;
        let Path(Place { namespace, name }) = place.map_err(|_| Failure::no_such_page())?;
        Ok(Self(Subject::new(kind, namespace.as_ref(), &name)))
    }
}
