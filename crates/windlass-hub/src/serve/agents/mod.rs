//! Agents' calls. A host is known by its key, and is given only what its own assignment needs.

mod access;
mod addons;
mod backups;
mod blobs;
mod enrolment;
mod hubs;
mod keys;
mod sync;
mod vms;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use windlass_api::protocol::LARGEST_REPORT;

use crate::hub::Hub;

pub(super) fn routes() -> Router<Arc<Hub>> {
    let up_to = DefaultBodyLimit::max;
    let of_machine = Router::new()
        .route("/addons/{addon}", get(addons::content))
        .route("/previews/{id}", get(addons::preview))
        .route("/logins", get(addons::logins))
        .route("/backups/{backup}", post(backups::receive))
        .route("/keys", get(keys::of_cluster))
        .route("/bgp-passwords", get(keys::bgp_passwords))
        .route("/record", get(keys::record))
        .route("/certificates", post(keys::certificates));
    Router::new()
        .route("/greeting", get(enrolment::greeting))
        .route("/enrol", post(enrolment::enrol).layer(up_to(256 << 10)))
        .route("/hubs", post(hubs::admit))
        .route("/agent", get(blobs::agent))
        .route("/blobs/{digest}", get(blobs::blob))
        .route("/sync", post(sync::sync).layer(up_to(LARGEST_REPORT)))
        .route("/logs/{id}", post(sync::answer).layer(up_to(16 << 20)))
        .route("/records", post(keys::take_record).layer(up_to(64 << 20)))
        .nest("/machines/{uid}", of_machine)
}
