//! `image`: hands an archive to the hub, which gives it to every node; and lists and unloads those.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use tokio_util::io::ReaderStream;
use windlass_api::operator::ImageReceipt;
use windlass_api::{Kind, Name};
use windlass_system::tls::send;

use crate::output::{BadInput, note, print};
use crate::progress::Board;
use crate::session::{Place, path};

pub async fn load(place: Place, cluster: Name, file: &Path) -> Result<ExitCode> {
    windlass_release::image::names(file)
        .map_err(|error| BadInput(format!("{}: {error}", file.display())))?;
    let (session, subject) = (place.open().await?, place.subject(Kind::Cluster, &cluster));
    session.get(&subject).await?;

    let step = Board::default().step(format!("loading {}", file.display()));
    let body = reqwest::Body::wrap_stream(ReaderStream::with_capacity(
        tokio::fs::File::open(file).await?,
        1 << 18,
    ));
    let receipt: ImageReceipt = send(session.hub()?.post(&path(&subject, "images")).body(body))
        .await?
        .json()
        .await?;
    step.finish();
    let (loaded, all) = (
        receipt.loaded.len(),
        receipt.loaded.len() + receipt.pending.len(),
    );
    for name in &receipt.names {
        print(format_args!(
            "{name} is on {loaded} of {all} nodes of {subject}; new nodes get it too"
        ));
    }
    for (node, reason) in &receipt.pending {
        note(format_args!(
            "node {node} does not have it yet, and keeps trying: {reason}"
        ));
    }
    Ok(if receipt.pending.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

pub async fn list(place: Place, cluster: Name) -> Result<()> {
    let stored = place
        .open()
        .await?
        .get(&place.subject(Kind::Cluster, &cluster))
        .await?
        .data["status"]["images"]
        .take();
    let mut rows = std::collections::BTreeMap::new();
    // Of two archives with one name, the later counts.
    for image in serde_json::from_value::<Option<Vec<windlass_api::objects::LoadedImage>>>(stored)?
        .into_iter()
        .flatten()
    {
        for name in image
            .names
            .iter()
            .map(|name| windlass_release::image::full_name(name))
        {
            let archive = [
                format!("{:.12}", image.sha256.to_string()),
                format!("{} MB", image.size.div_ceil(1_000_000)),
            ];
            rows.insert(name.clone(), [name].into_iter().chain(archive).collect());
        }
    }
    let header = ["IMAGE", "ARCHIVE", "SIZE"].map(String::from).into();
    print(crate::output::table(&Vec::from_iter(
        [header].into_iter().chain(rows.into_values()),
    )));
    Ok(())
}

pub async fn unload(place: Place, cluster: Name, name: String) -> Result<()> {
    let (session, subject) = (place.open().await?, place.subject(Kind::Cluster, &cluster));
    session.get(&subject).await?;
    let query = windlass_api::operator::UnloadQuery { name };
    send(
        session
            .hub()?
            .delete(&path(&subject, "images"))
            .query(&query),
    )
    .await?;
    print(format_args!(
        "{} is being taken off the nodes of {subject}; containers that run it go on",
        query.name
    ));
    Ok(())
}
