//! The kubeconfigs that have been issued, as the store keeps them: a ConfigMap for each, with no secret in it.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ListParams, ObjectMeta, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;
use windlass_api::objects::KeySet;
use windlass_api::operator::Credential;
use windlass_api::protocol::Identity;
use windlass_api::{ClusterId, CredentialId, SYSTEM_NAMESPACE};
use windlass_linux::{Context, files};
use windlass_pki::keys::{self, Bearer, Claims};

use crate::Result;
use crate::kubernetes::api_error;
use crate::store::MANAGER;

const LABEL: &str = "windlass.dev/credential-of";
const REVOKED: &str = "windlass.dev/revoked";
/// Selects the ConfigMaps, in the hub's own namespace, of the kubeconfigs that have been revoked.
pub const REVOKED_SELECTOR: &str = "windlass.dev/revoked=true";
const PREFIX: &str = "credential-";
const FIELD: &str = "credential.json";
/// How long a record outlasts its certificate, which a replica whose clock is behind would still accept.
const CLOCK_ALLOWANCE: SignedDuration = SignedDuration::from_hours(24);

/// What a kubeconfig leads to.
#[derive(Clone, Copy)]
pub enum Audience {
    /// The hub's own store.
    Hub,
    /// One cluster.
    Cluster(ClusterId),
}

impl Audience {
    fn label(self) -> String {
        match self {
            Self::Hub => "hub".into(),
            Self::Cluster(id) => id.to_string(),
        }
    }

    fn selector(self) -> ListParams {
        ListParams::default().labels(&format!("{LABEL}={}", self.label()))
    }
}

fn maps(client: &Client) -> Api<ConfigMap> {
    Api::namespaced(client.clone(), SYSTEM_NAMESPACE)
}

fn name(id: CredentialId) -> String {
    format!("{PREFIX}{id}")
}

async fn select(client: &Client, which: &ListParams) -> Result<Vec<Credential>> {
    let read = |map: ConfigMap| files::decode(map.data?.get(FIELD)?.as_bytes()).ok();
    let selected = maps(client).list(which).await?;
    Ok(selected.into_iter().filter_map(read).collect())
}

/// The cluster and the kubeconfig that a ConfigMap is about, if that kubeconfig is a cluster's and has been revoked.
pub fn revoked_in_cluster(metadata: &ObjectMeta) -> Option<(ClusterId, CredentialId)> {
    let labels = metadata.labels.as_ref()?;
    if labels.get(REVOKED)? != "true" {
        return None;
    }
    let id = metadata.name.as_ref()?.strip_prefix(PREFIX)?;
    Some((labels.get(LABEL)?.parse().ok()?, id.parse().ok()?))
}

/// A new key, with a certificate that can be revoked, from the authority that `set` has brought. It is on record
/// before anyone has it.
pub async fn issue(
    client: &Client,
    audience: Audience,
    (set, authority): (KeySet, &Identity),
    bearer: &Bearer,
) -> Result<Identity> {
    let id = CredentialId::random();
    let mut revocable = bearer.clone();
    revocable.groups.push(keys::credential_group(id));
    let identity = keys::issue(authority, &revocable)?;
    let end = Claims::of_pem(&identity.certificate)?.life.end;
    let credential = Credential {
        id,
        user: bearer.name.clone(),
        groups: bearer.groups.clone(),
        issued: Timestamp::now(),
        expires: Timestamp::from_second(end).context("the certificate lasts too long")?,
        revoked: false,
        authority: set,
        renewed: false,
    };
    save(client, audience, &credential).await?;
    Ok(identity)
}

/// Stores the record of one kubeconfig.
pub async fn save(client: &Client, audience: Audience, credential: &Credential) -> Result<()> {
    let name = name(credential.id);
    let map = Patch::Apply(json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "labels": {LABEL: audience.label(), REVOKED: credential.revoked.to_string()}},
        "data": {FIELD: String::from_utf8_lossy(&files::encode(credential)?)},
    }));
    let forced = PatchParams::apply(MANAGER).force();
    let saved = maps(client).patch_metadata(&name, &forced, &map).await;
    saved
        .map_err(api_error)
        .context("cannot record the kubeconfig")?;
    Ok(())
}

/// Notes that a kubeconfig has been replaced by a newer one. It fails rather than undo a revocation that it crosses.
pub async fn mark_renewed(client: &Client, audience: Audience, id: CredentialId) -> Result<()> {
    let which = audience
        .selector()
        .fields(&format!("metadata.name={}", name(id)));
    for map in maps(client).list(&which).await? {
        if let Some(text) = map.data.as_ref().and_then(|data| data.get(FIELD)) {
            let mut credential: Credential = files::decode(text.as_bytes())?;
            credential.renewed = true;
            let change = Patch::Merge(json!({
                "metadata": {"resourceVersion": map.metadata.resource_version},
                "data": {FIELD: String::from_utf8_lossy(&files::encode(&credential)?)},
            }));
            maps(client)
                .patch_metadata(&name(id), &Default::default(), &change)
                .await?;
        }
    }
    Ok(())
}

/// The one with this ID, if it is for that audience.
pub async fn find(
    client: &Client,
    audience: Audience,
    id: CredentialId,
) -> Result<Option<Credential>> {
    let by_name = format!("metadata.name={}", name(id));
    let which = audience.selector().fields(&by_name);
    Ok(select(client, &which).await?.pop())
}

/// Those that have yet to expire, the oldest first.
pub async fn list(client: &Client, audience: Audience) -> Result<Vec<Credential>> {
    let mut valid = select(client, &audience.selector()).await?;
    valid.retain(|credential| credential.expires > Timestamp::now());
    valid.sort_by_key(|credential| credential.issued);
    Ok(valid)
}

/// The IDs of those for the hub that have been revoked.
pub async fn revoked_for_hub(client: &Client) -> Result<BTreeSet<CredentialId>> {
    let labels = format!("{LABEL}={},{REVOKED_SELECTOR}", Audience::Hub.label());
    let revoked = select(client, &ListParams::default().labels(&labels)).await?;
    Ok(revoked.iter().map(|credential| credential.id).collect())
}

/// Forgets all those of a cluster that is gone.
pub async fn forget(client: &Client, cluster: ClusterId) -> Result<()> {
    let which = Audience::Cluster(cluster).selector();
    let maps = maps(client);
    maps.delete_collection(&Default::default(), &which).await?;
    Ok(())
}

/// Every hour, forgets those that expired more than a day ago.
pub async fn sweep_forever(client: &Client) -> Infallible {
    loop {
        tokio::time::sleep(Duration::from_hours(1)).await;
        if let Err(error) = sweep(client).await {
            tracing::warn!("cannot forget expired kubeconfigs: {error}");
        }
    }
}

async fn sweep(client: &Client) -> Result<()> {
    for credential in select(client, &ListParams::default().labels(LABEL)).await? {
        if credential.expires < Timestamp::now() - CLOCK_ALLOWANCE {
            let name = name(credential.id);
            maps(client).delete(&name, &Default::default()).await?;
        }
    }
    Ok(())
}
