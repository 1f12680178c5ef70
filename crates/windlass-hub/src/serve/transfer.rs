//! Files as the bodies of requests and answers.

use std::fs::File;
use std::io::{Seek, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::Body;
use futures::StreamExt;
use tempfile::NamedTempFile;
use tokio::time::timeout;
use tokio_util::io::ReaderStream;
use windlass_api::Digest;
use windlass_pki::keys::digest_of;

use crate::hub::Hub;

/// A sender that loses its power never closes the connection.
const STALLED: Duration = Duration::from_secs(60);
pub(super) const CHUNK: usize = 1 << 18;

/// An upload as a draft. The caller must hold `hub.uploading`, or housekeeping may remove it.
pub(super) async fn receive(hub: &Hub, body: Body) -> Result<NamedTempFile> {
    let mut draft = hub.uploads.draft()?;
    let mut chunks = body.into_data_stream();
    loop {
        let next = timeout(STALLED, chunks.next()).await;
        match next.context("the upload has stalled")? {
            Some(chunk) => draft.write_all(&chunk?)?,
            None => return Ok(draft),
        }
    }
}

/// The digest and the size of a whole file.
pub(super) fn measure(mut file: &File) -> Result<(Digest, u64)> {
    file.rewind()?;
    Ok(tokio::task::block_in_place(|| digest_of(file))?)
}

pub(super) fn body_of(mut file: File) -> Result<Body> {
    file.rewind()?;
    let chunks = ReaderStream::with_capacity(tokio::fs::File::from_std(file), CHUNK);
    Ok(Body::from_stream(chunks))
}
