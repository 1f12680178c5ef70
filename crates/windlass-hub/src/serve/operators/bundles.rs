//! `release import`: puts a bundle's files in the hub's cache. The caller then creates its Release.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use windlass_api::Kind;
use windlass_client::records::TRUST;
use windlass_release::Bundle;

use super::access::authorise_all;
use crate::hub::Hub;
use crate::serve::caller::Caller;
use crate::serve::refusal::{Answer, bad_request, forbidden, in_words};
use crate::serve::transfer;

pub(super) async fn import(State(hub): State<Arc<Hub>>, caller: Caller, body: Body) -> Answer<()> {
    authorise_all(&hub, &caller, "create", Kind::Release, None).await?;
    let _uploading = hub.uploading.clone().read_owned().await;
    let draft = transfer::receive(&hub, body).await?;
    let trust = TRUST.load(&hub.client).await?.unwrap_or_default();
    let unpack = move || {
        let bundle = Bundle::open(draft.path()).map_err(|error| bad_request(in_words(error)))?;
        let trusted = trust
            .check(&hub.cache, &bundle.release)
            .and(trust.check_charts(&bundle.charts));
        trusted
            .map_err(|why| forbidden(format!("the hub takes only signed bundles, and {why}")))?;
        Ok(bundle.unpack(&hub.cache)?)
    };
    tokio::task::spawn_blocking(unpack).await?
}
