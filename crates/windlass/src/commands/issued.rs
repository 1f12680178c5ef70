//! `kubeconfig --list` and `--revoke`.

use anyhow::{Result, bail};
use windlass_api::operator::Credential;
use windlass_api::{Kind, Name};
use windlass_hub::issued::{
    Audience, {self},
};
use windlass_system::tls::send;

use crate::output::{BadInput, print, table};
use crate::session::{Place, Session, path};

/// Without a cluster, it is about those of the hub.
pub async fn run(
    place: &Place,
    session: &Session,
    cluster: Option<Name>,
    revoke: Option<String>,
) -> Result<()> {
    let cluster = cluster.map(|name| place.subject(Kind::Cluster, &name));
    let all: Vec<Credential> = match &cluster {
        Some(cluster) => {
            send(session.hub()?.get(&path(cluster, "credentials")))
                .await?
                .json()
                .await?
        }
        None => issued::list(&session.client, Audience::Hub).await?,
    };
    let Some(start) = revoke else {
        print(draw(&all));
        return Ok(());
    };
    let meant = Vec::from_iter(
        all.into_iter()
            .filter(|it| start.len() >= 8 && it.id.to_string().starts_with(&start)),
    );
    let [credential] = &meant[..] else {
        bail!(BadInput(format!(
            "{start:?} is not the ID of one kubeconfig; --list shows them"
        )));
    };
    match &cluster {
        Some(cluster) => drop(
            send(
                session
                    .hub()?
                    .delete(&path(cluster, &format!("credentials/{}", credential.id))),
            )
            .await?,
        ),
        None => {
            issued::save(
                &session.client,
                Audience::Hub,
                &Credential {
                    revoked: true,
                    ..credential.clone()
                },
            )
            .await?
        }
    }
    print(format_args!(
        "The kubeconfig {} of {} is revoked, and is refused within seconds.",
        credential.id, credential.user
    ));
    Ok(())
}

fn draw(all: &[Credential]) -> String {
    let row = |it: &Credential| {
        let (issued, expires) = (format!("{:.0}", it.issued), format!("{:.0}", it.expires));
        let state = if it.revoked { "revoked" } else { "valid" };
        vec![
            it.id.to_string(),
            it.user.escape_debug().to_string(),
            it.groups.join(","),
            issued,
            expires,
            state.into(),
        ]
    };
    let header = ["ID", "USER", "GROUPS", "ISSUED", "EXPIRES", "STATE"]
        .map(String::from)
        .into();
    table(&Vec::from_iter(
        [header].into_iter().chain(all.iter().map(row)),
    ))
}
