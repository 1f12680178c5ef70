//! Join tokens, as the store keeps them: Secrets that hold a token's digest and terms, but not the token.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use kube::api::ListParams;
use windlass_api::Digest;
use windlass_api::joining::{Invitation, Token};
use windlass_linux::{Context, files};
use windlass_pki::keys::sha256;

use crate::{Result, secrets, store};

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

fn read(secret: &Secret) -> Result<Invitation> {
    let terms = secret.data.as_ref().and_then(|data| data.get(FIELD));
    let terms = terms.context("a token's Secret is damaged")?;
    Ok(files::decode(&terms.0)?)
}

fn write(secret: &mut Secret, invitation: &Invitation) -> Result<()> {
    secret.data = Some([(FIELD.into(), ByteString(files::encode(invitation)?))].into());
    Ok(())
}

/// Stores a new token's terms.
pub async fn create(client: &Client, invitation: &Invitation) -> Result<()> {
    let mut secret = Secret {
        metadata: store::named(&name(invitation.secret)),
        type_: Some(TYPE.into()),
        ..Secret::default()
    };
    write(&mut secret, invitation)?;
    let secrets = secrets::api(client, None);
    secrets.create(&Default::default(), &secret).await?;
    Ok(())
}

/// Every token, expired ones too.
pub async fn list(client: &Client) -> Result<Vec<Invitation>> {
    let tokens = ListParams::default().fields(&format!("type={TYPE}"));
    let tokens = secrets::api(client, None).list(&tokens).await?;
    tokens.iter().map(read).collect()
}

/// Ends a token. Hosts that have joined with it stay.
pub async fn delete(client: &Client, invitation: &Invitation) -> Result<()> {
    let name = name(invitation.secret);
    let secrets = secrets::api(client, None);
    secrets.delete(&name, &Default::default()).await?;
    Ok(())
}

/// Changes a token's terms by compare-and-swap, and returns them; or nothing, if there is no such token.
pub async fn edit(
    client: &Client,
    token: &Token,
    change: impl Fn(&mut Invitation),
) -> Result<Option<Invitation>> {
    // A Secret's name holds only the start of the digest, so the rest is compared too.
    let digest = digest(token);
    let change_secret = |secret: &mut Secret| {
        let mut terms = read(secret)?;
        if terms.secret != digest {
            return Ok(());
        }
        change(&mut terms);
        write(secret, &terms)
    };
    let stored = store::edit(&secrets::api(client, None), &name(digest), change_secret).await?;
    let terms = stored.as_ref().map(read).transpose()?;
    Ok(terms.filter(|terms| terms.secret == digest))
}
