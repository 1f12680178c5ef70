//! People's calls. The store's RBAC decides each one.

mod access;
mod asking;
mod backups;
mod bundles;
mod changes;
mod checks;
mod clusters;
mod console;
mod consumption;
mod forecast;
mod images;
mod kubeconfigs;
mod lifecycle;
mod logs;
mod preflight;
mod previews;
mod restore;
mod timeline;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::{delete, get, post};

use crate::hub::Hub;

pub(super) fn routes() -> Router<Arc<Hub>> {
    let credentials = post(kubeconfigs::issue).get(kubeconfigs::list);
    let of_cluster = Router::new()
        .route("/kubeconfig", get(kubeconfigs::own))
        .route("/consumption", get(consumption::of_cluster))
        .route("/credentials", credentials)
        .route("/credentials/{id}", delete(kubeconfigs::revoke))
        .route("/images", post(images::load).delete(images::unload))
        .route("/preflight", post(preflight::check))
        .route("/restore", post(restore::order))
        .route("/timeline", get(timeline::of_cluster));
    let in_namespace = Router::new()
        .nest("/clusters/{name}", of_cluster)
        .route("/backups/{name}/file", get(backups::file))
        .route("/backups/{name}/contents", get(backups::contents))
        .route("/machines/{name}/log", get(logs::of_machine));
    let plan = post(forecast::forecast).layer(DefaultBodyLimit::max(32 << 20));
    Router::new()
        .route("/ready", get(lifecycle::ready))
        .route("/differences", get(lifecycle::differences))
        .route("/resume", post(lifecycle::resume))
        .route(
            "/rotation",
            post(lifecycle::rotate).get(lifecycle::rotation),
        )
        .route("/console/links", post(console::link))
        .route("/plan", plan)
        .route(
            "/checks",
            post(checks::check).layer(DefaultBodyLimit::max(32 << 20)),
        )
        .route("/bundles", post(bundles::import))
        .nest("/namespaces/{namespace}", in_namespace)
}
