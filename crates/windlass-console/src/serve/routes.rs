//! Every address of the console.

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::middleware::from_fn_with_state;
use axum::routing::{MethodRouter, get, post};
use axum::{Extension, Router};
use windlass_api::Kind;

use super::{assets, guard, sign_in, visits};
use crate::actions::{
    self, Add, Backup, Create, Delete, Edit, HostAction, Join, Restore, Scale, Upgrade, alone, on,
};
use crate::entrance::oidc;
use crate::html::{Failure, address};
use crate::pages::{backups, cluster, doctor, fleet, hosts, networks, object, releases, sessions};
use crate::visit::Console;

pub(super) fn all(console: Arc<Console>) -> Router {
    let uploads = DefaultBodyLimit::max(doctor::LARGEST_REQUEST);
    let mut signed_in = Router::new()
        .route("/", get(fleet::show))
        .route("/new", alone(Create::FromForm))
        .route("/new/yaml", alone(Create::FromYaml))
        .route("/backups", get(backups::show))
        .route("/hosts", get(hosts::show))
        .route("/join", alone(Join))
        .route("/networks", get(networks::show))
        .route("/releases", get(releases::show))
        .route(
            "/doctor",
            get(doctor::show).post(doctor::examine).layer(uploads),
        )
        .route("/sessions", get(sessions::show))
        .route("/sessions/{id}/end", post(sessions::end));
    for kind in Kind::ALL {
        for (below, route) in of_kind(kind) {
            let path = address::pattern(kind) + below;
            signed_in = signed_in.route(&path, route.layer(Extension(kind)));
        }
    }
    let signed_in = signed_in
        .fallback(async || Failure::no_such_page())
        .layer(DefaultBodyLimit::max(actions::LARGEST_FORM))
        .layer(from_fn_with_state(console.clone(), visits::admit));
    assets::routes()
        .route("/enter/{link}", get(sign_in::by_link))
        .route("/oidc/begin", get(sign_in::to_provider))
        .route(oidc::CALLBACK, get(sign_in::from_provider))
        .route("/sign-out", post(sign_in::out))
        .with_state(console.clone())
        .merge(signed_in)
        .layer(from_fn_with_state(console, guard::check))
}

/// An object's page, and what is below it.
fn of_kind(kind: Kind) -> Vec<(&'static str, MethodRouter)> {
    let mut routes = match kind {
        Kind::Cluster => vec![
            ("", get(cluster::overview)),
            ("/usage", get(cluster::usage)),
            ("/timeline", get(cluster::timeline)),
            ("/events", get(cluster::events)),
            ("/logs", get(cluster::logs)),
            ("/backups", get(cluster::backups)),
            ("/kubeconfig", post(cluster::kubeconfig)),
            ("/add", on(Add)),
            ("/upgrade", on(Upgrade)),
            ("/backup", on(Backup)),
        ],
        Kind::Host => vec![
            ("", get(object::show)),
            ("/approve", on(HostAction::Approve)),
            ("/drain", on(HostAction::Drain)),
            ("/resume", on(HostAction::Resume)),
            ("/retire", on(HostAction::Retire)),
        ],
        Kind::Backup => vec![("", get(object::show)), ("/restore", on(Restore))],
        _ => vec![("", get(object::show))],
    };
    if Scale::KINDS.contains(&kind) {
        routes.push(("/scale", on(Scale)));
    }
    if Edit::KINDS.contains(&kind) {
        routes.push(("/edit", on(Edit)));
    }
    if Delete::KINDS.contains(&kind) {
        routes.push(("/delete", on(Delete)));
    }
    routes
}
