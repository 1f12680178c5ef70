//! `release import`: puts a bundle's files in the hub's cache. The caller then creates its Release.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use windlass_api::Kind;
use windlass_release::{Bundle, Cache};

use super::images::receive_file;
use super::operators::review;
use super::{Answer, Caller, Refusal};
use crate::Hub;

pub(super) async fn import(State(hub): State<Arc<Hub>>, caller: Caller, body: Body) -> Answer<()> {
    review(
        &hub,
        &caller,
        "create",
        Kind::Release,
        None,
        Default::default(),
    )
    .await?;
    let _uploading = hub.uploading.read().await;
    let (draft, ..) = receive_file(&hub, body).await?;
    let cache = Cache::new(&hub.settings.cache);
    let unpack = move || {
        let bundle = Bundle::open(draft.path())
            .map_err(|error| Refusal(StatusCode::BAD_REQUEST, format!("{error:#}")))?;
        Ok(bundle.unpack(&cache)?)
    };
    tokio::task::spawn_blocking(unpack).await?
}
