//! The calls that hubs make to each other. Whoever gets this far has the store's keys.

use std::path::Path;
use std::sync::Arc;

use anyhow::ensure;
use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use tower_http::services::ServeFile;
use windlass_api::hubs::{Condition, Inventory, SharedFile};
use windlass_linux::process::THIS_PROGRAM;

use super::fellows::Group;

pub(crate) fn routes(group: Arc<Group>) -> Router {
    let routes = Router::new()
        .route("/condition", get(condition))
        .route("/inventory", post(inventory))
        .route("/held", post(held))
        .route("/file", post(file))
        .route("/fetch", post(fetch))
        .route(
            "/binary",
            get(async || content(THIS_PROGRAM.as_ref()).await),
        )
        .layer(DefaultBodyLimit::max(256 << 20));
    Router::new().nest("/v1", routes).with_state(group)
}

async fn condition(State(group): State<Arc<Group>>) -> Json<Condition> {
    Json(group.condition())
}

async fn inventory(
    State(group): State<Arc<Group>>,
    Json(inventory): Json<Arc<Inventory>>,
) -> Json<Condition> {
    group.take(inventory);
    Json(group.condition())
}

/// Those of the files that this hub has.
async fn held(
    State(group): State<Arc<Group>>,
    Json(mut files): Json<Vec<SharedFile>>,
) -> Json<Vec<SharedFile>> {
    files.retain(|file| group.copies.places.has(file));
    Json(files)
}

async fn file(State(group): State<Arc<Group>>, Json(file): Json<SharedFile>) -> Response {
    match group.copies.places.path(&file) {
        Ok(path) => content(&path).await,
        Err(error) => (StatusCode::BAD_REQUEST, error.to_string()).into_response(),
    }
}

async fn content(path: &Path) -> Response {
    let mut file = ServeFile::new(path).with_buf_chunk_size(1 << 18);
    match file.try_call(Request::new(Body::empty())).await {
        Ok(response) => response.into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

/// Answers once this hub has the file.
async fn fetch(
    State(group): State<Arc<Group>>,
    Json(file): Json<SharedFile>,
) -> Result<(), (StatusCode, String)> {
    let fetched = group
        .fetch(&[file.clone()].into(), || ())
        .await
        .and_then(|()| {
            ensure!(group.copies.places.has(&file), "no hub has it");
            Ok(())
        });
    fetched.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")))
}
