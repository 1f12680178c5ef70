//! `image load`: hands an archive to the hub, which gives it to every node.

use std::{path::Path, process::ExitCode};

use anyhow::Result;
use tokio_util::io::ReaderStream;
use windlass_api::{Kind, Name, operator::ImageReceipt};
use windlass_system::tls::send;

use crate::{
    output::{BadInput, note, print},
    progress::Board,
    session::{Place, path},
};

pub async fn load(place: Place, cluster: Name, file: &Path) -> Result<ExitCode> {
    windlass_release::image::names(file).map_err(|error| BadInput(format!("{}: {error}", file.display())))?;
    let (session, subject) = (place.open().await?, place.subject(Kind::Cluster, &cluster));
    session.get(&subject).await?;

    let step = Board::default().step(format!("loading {}", file.display()));
    let body = reqwest::Body::wrap_stream(ReaderStream::with_capacity(tokio::fs::File::open(file).await?, 1 << 18));
    let receipt: ImageReceipt = send(session.hub()?.post(&path(&subject, "images")).body(body)).await?.json().await?;
    step.finish();
    let (loaded, all) = (receipt.loaded.len(), receipt.loaded.len() + receipt.pending.len());
    for name in &receipt.names {
        print(format_args!("{name} is on {loaded} of {all} nodes of {subject}; new nodes get it too"));
    }
    for (node, reason) in &receipt.pending {
        note(format_args!("node {node} does not have it yet, and keeps trying: {reason}"));
    }
    Ok(if receipt.pending.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
