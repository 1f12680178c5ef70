//! The kubeconfigs that have been issued, as the store keeps them: a ConfigMap for each, with no secret in it.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;
use windlass_agent::client::plain;
use windlass_api::operator::Credential;
use windlass_api::protocol::Identity;
use windlass_api::{SYSTEM_NAMESPACE, Uid};
use windlass_system::files;
use windlass_system::keys::{
    Bearer, Claims, {self},
};

use crate::setup::MANAGER;

const LABEL: &str = "windlass.dev/credential-of";
const REVOKED: &str = "windlass.dev/revoked";
const FIELD: &str = "credential.json";

/// What a kubeconfig leads to.
#[derive(Clone, Copy)]
pub enum Audience {
    /// The hub's own store.
    Hub,
    /// The Cluster with this UID.
    Cluster(Uid),
}

impl Audience {
    fn label(self) -> String {
        match self {
            Self::Hub => "hub".into(),
            Self::Cluster(uid) => uid.to_string(),
        }
    }

    fn selector(self) -> ListParams {
        ListParams::default().labels(&format!("{LABEL}={}", self.label()))
    }
}

fn maps(client: &Client) -> Api<ConfigMap> {
    Api::namespaced(client.clone(), SYSTEM_NAMESPACE)
}

fn name(id: Uid) -> String {
    format!("credential-{id}")
}

fn read(map: &ConfigMap) -> Option<Credential> {
    files::decode(map.data.as_ref()?.get(FIELD)?.as_bytes()).ok()
}

/// A new key, with a certificate that can be revoked. It is on record before anyone has it.
pub async fn issue(
    client: &Client,
    audience: Audience,
    authority: &Identity,
    bearer: &Bearer,
) -> Result<Identity> {
    let id = Uid::random();
    let groups = [&bearer.groups[..], &[keys::credential_group(id)]].concat();
    let identity = keys::issue(
        authority,
        &Bearer {
            groups,
            ..bearer.clone()
        },
    )?;
    let expires = Timestamp::from_second(Claims::of_pem(&identity.certificate)?.life.end)?;
    let (user, groups, issued) = (bearer.name.clone(), bearer.groups.clone(), Timestamp::now());
    save(
        client,
        audience,
        &Credential {
            id,
            user,
            groups,
            issued,
            expires,
            revoked: false,
        },
    )
    .await?;
    Ok(identity)
}

/// Stores the record of one kubeconfig.
pub async fn save(client: &Client, audience: Audience, credential: &Credential) -> Result<()> {
    let name = name(credential.id);
    let map = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "labels": {LABEL: audience.label(), REVOKED: credential.revoked.to_string()}},
        "data": {FIELD: String::from_utf8(files::encode(credential)?)?},
    });
    let saved = maps(client)
        .patch_metadata(
            &name,
            &PatchParams::apply(MANAGER).force(),
            &Patch::Apply(map),
        )
        .await;
    saved
        .map(drop)
        .map_err(plain)
        .context("cannot record the kubeconfig")
}

/// The one with this ID, if it is for that audience.
pub async fn find(client: &Client, audience: Audience, id: Uid) -> Result<Option<Credential>> {
    let which = audience
        .selector()
        .fields(&format!("metadata.name={}", name(id)));
    Ok(maps(client)
        .list(&which)
        .await
        .map_err(plain)?
        .iter()
        .find_map(read))
}

/// Those that have yet to expire, the oldest first.
pub async fn list(client: &Client, audience: Audience) -> Result<Vec<Credential>> {
    let all = maps(client)
        .list(&audience.selector())
        .await
        .map_err(plain)?;
    let mut valid = Vec::from_iter(
        all.iter()
            .filter_map(read)
            .filter(|it| it.expires > Timestamp::now()),
    );
    valid.sort_by_key(|credential| credential.issued);
    Ok(valid)
}

/// The IDs of those for the hub that have been revoked.
pub async fn revoked_for_hub(client: &Client) -> Result<std::collections::BTreeSet<Uid>> {
    let revoked =
        ListParams::default().labels(&format!("{LABEL}={},{REVOKED}=true", Audience::Hub.label()));
    Ok(maps(client)
        .list(&revoked)
        .await
        .map_err(plain)?
        .iter()
        .filter_map(read)
        .map(|it| it.id)
        .collect())
}

/// Forgets all those of a cluster that is gone.
pub(crate) async fn forget(client: &Client, cluster: Uid) -> Result<()> {
    Ok(maps(client)
        .delete_collection(&Default::default(), &Audience::Cluster(cluster).selector())
        .await
        .map(drop)?)
}

/// Forgets those that have expired.
pub(crate) async fn keep_tidy(client: &Client) -> Infallible {
    let sweep = async || {
        let all = maps(client)
            .list(&ListParams::default().labels(LABEL))
            .await?;
        for expired in all
            .iter()
            .filter_map(read)
            .filter(|it| it.expires < Timestamp::now())
        {
            maps(client)
                .delete(&name(expired.id), &Default::default())
                .await?;
        }
        kube::Result::Ok(())
    };
    loop {
        tokio::time::sleep(Duration::from_hours(1)).await;
        let _ = sweep().await.inspect_err(|error: &kube::Error| {
            tracing::warn!("cannot forget expired kubeconfigs: {error}")
        });
    }
}
