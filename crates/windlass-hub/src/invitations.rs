//! Join tokens, as the store keeps them: Secrets that hold a token's digest and terms, but not the token.

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ListParams;
use kube::{Api, Client};
use windlass_agent::client::{has_status, plain};
use windlass_api::joining::{Invitation, Token};
use windlass_api::{Digest, SYSTEM_NAMESPACE};
use windlass_system::files;
use windlass_system::keys::sha256;

use crate::setup::named;

const TYPE: &str = "windlass.dev/token";
const FIELD: &str = "token.json";

/// The digest by which the store knows a token.
pub fn digest(token: &Token) -> Digest {
    sha256(token.secret.0.as_bytes())
}

/// The public name of the token with this digest.
pub fn name(digest: Digest) -> String {
    format!("token-{:.12}", digest.to_string())
}

fn secrets(client: &Client) -> Api<Secret> {
    Api::namespaced(client.clone(), SYSTEM_NAMESPACE)
}

fn read(secret: &Secret) -> Result<Invitation> {
    files::decode(
        &secret
            .data
            .as_ref()
            .and_then(|data| data.get(FIELD))
            .context("a token's Secret is damaged")?
            .0,
    )
}

fn holding(secret: Secret, invitation: &Invitation) -> Result<Secret> {
    Ok(Secret {
        data: Some([(FIELD.into(), ByteString(files::encode(invitation)?))].into()),
        ..secret
    })
}

/// Stores a new token's terms.
pub async fn create(client: &Client, invitation: &Invitation) -> Result<()> {
    let secret = Secret {
        metadata: named(&name(invitation.secret)),
        type_: Some(TYPE.into()),
        ..Secret::default()
    };
    secrets(client)
        .create(&Default::default(), &holding(secret, invitation)?)
        .await
        .map(drop)
        .map_err(plain)
}

/// Every token, expired ones too.
pub async fn list(client: &Client) -> Result<Vec<Invitation>> {
    secrets(client)
        .list(&ListParams::default().fields(&format!("type={TYPE}")))
        .await
        .map_err(plain)?
        .iter()
        .map(read)
        .collect()
}

/// Ends a token. Hosts that have joined with it stay.
pub async fn delete(client: &Client, invitation: &Invitation) -> Result<()> {
    secrets(client)
        .delete(&name(invitation.secret), &Default::default())
        .await
        .map(drop)
        .map_err(plain)
}

/// Changes a token's terms by compare-and-swap, and returns them; or nothing, if there is no such token.
pub(crate) async fn edit(
    client: &Client,
    token: &Token,
    edit: impl Fn(&mut Invitation),
) -> Result<Option<Invitation>> {
    let name = name(digest(token));
    loop {
        let Some(secret) = secrets(client).get_opt(&name).await? else {
            return Ok(None);
        };
        let before = read(&secret)?;
        if before.secret != digest(token) {
            return Ok(None);
        }
        let mut after = before.clone();
        edit(&mut after);
        if after == before {
            return Ok(Some(after));
        }
        match secrets(client)
            .replace(&name, &Default::default(), &holding(secret, &after)?)
            .await
        {
            Err(error) if has_status(&error, 409) => {}
            written => return Ok(written.map(|_| Some(after))?),
        }
    }
}
