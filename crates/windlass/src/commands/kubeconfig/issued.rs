//! `kubeconfig --list` and `--revoke`. Without a cluster, they are about the kubeconfigs of the hub.

use anyhow::Result;
use windlass_actions::calls::{call, path};
use windlass_api::Subject;
use windlass_api::operator::Credential;
use windlass_client::hub::send;
use windlass_client::issued::{self, Audience};

use crate::session::Session;
use crate::ui::{headings, print, refuse, table};

async fn all(session: &Session, cluster: Option<&Subject>) -> Result<Vec<Credential>> {
    match cluster {
        Some(cluster) => call(session.hub()?.get(&path(cluster, "credentials"))).await,
        None => Ok(issued::list(&session.client, Audience::Hub).await?),
    }
}

pub async fn list(session: &Session, cluster: Option<&Subject>) -> Result<()> {
    let mut rows = headings(&["ID", "USER", "GROUPS", "ISSUED", "EXPIRES", "STATE"]);
    for credential in all(session, cluster).await? {
        let state = if credential.revoked {
            "revoked"
        } else {
            "valid"
        };
        rows.push(vec![
            credential.id.to_string(),
            credential.user.escape_debug().to_string(),
            credential.groups.join(","),
            format!("{:.0}", credential.issued),
            format!("{:.0}", credential.expires),
            state.into(),
        ]);
    }
    print(table(&rows));
    Ok(())
}

/// `start` is the start of an ID.
pub async fn revoke(session: &Session, cluster: Option<&Subject>, start: &str) -> Result<()> {
    let mut meant = all(session, cluster).await?;
    meant.retain(|credential| start.len() >= 8 && credential.id.to_string().starts_with(start));
    let [credential] = &mut meant[..] else {
        refuse!("{start:?} is not the ID of one kubeconfig; --list shows them");
    };
    if let Some(cluster) = cluster {
        let part = format!("credentials/{}", credential.id);
        send(session.hub()?.delete(&path(cluster, &part))).await?;
    } else {
        credential.revoked = true;
        issued::save(&session.client, Audience::Hub, credential).await?;
    }
    let Credential { id, user, .. } = credential;
    print(format!(
        "The kubeconfig {id} of {user} is revoked, and is refused within seconds."
    ));
    Ok(())
}
