//! Receiving what is to be examined.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, ensure};
use axum::body::{Body, Bytes};
use axum::extract::multipart::{Field, MultipartError};
use axum::extract::{FromRequest, Multipart, Request};
use axum::http::StatusCode;
use futures::StreamExt;
use tokio::io::AsyncWriteExt;
use windlass_actions::refuse;

use crate::disk;

/// In bytes, of all files and the pasted text together.
pub(super) const LARGEST: usize = 512 << 20;
/// With room for the form around them.
pub(crate) const LARGEST_REQUEST: usize = LARGEST + (1 << 20);
pub(super) const MOST_FILES: usize = 200;
/// In bytes, of what has been read and not written to a file.
const LARGEST_HEADS: usize = 8 << 20;
const PASTED: &str = "pasted text";

fn too_large() -> String {
    format!(
        "That is more than {} MiB or {MOST_FILES} files. Run `windlass doctor` on it instead, which has no such limit.",
        LARGEST >> 20
    )
}

fn in_words(error: MultipartError) -> windlass_actions::BadInput {
    windlass_actions::BadInput(match error.status() {
        StatusCode::PAYLOAD_TOO_LARGE => too_large(),
        _ => "The upload has been cut short. Try it again.".into(),
    })
}

/// Writes each file into `folder`, and returns their names.
pub(super) async fn receive(folder: &Path, request: Request) -> Result<Vec<String>> {
    disk::require_room(folder, LARGEST as u64)?;
    // The parser holds all that it has read of a part's head, however long that is.
    let held = Arc::new(AtomicUsize::new(0));
    let counter = held.clone();
    let bounded = move |chunk: Result<Bytes, axum::Error>| {
        let chunk = chunk?;
        ensure!(
            counter.fetch_add(chunk.len(), Relaxed) < LARGEST_HEADS,
            "a part has no end"
        );
        Ok(chunk)
    };
    let request = request.map(|body| Body::from_stream(body.into_data_stream().map(bounded)));
    let mut form = Multipart::from_request(request, &()).await?;

    let (mut names, mut parts) = (Vec::new(), 0);
    while let Some(field) = form.next_field().await.map_err(in_words)? {
        parts += 1;
        // The pasted text is a part too.
        if parts > MOST_FILES + 1 {
            refuse!("{}", too_large());
        }
        let mut name = plain_name(field.file_name().unwrap_or(PASTED));
        if names.contains(&name) {
            name = format!("({parts}) {name}");
        }
        if write(field, &folder.join(&name), &held).await? {
            names.push(name);
        }
    }
    if names.is_empty() {
        refuse!("Choose a file, or paste some text.");
    }
    Ok(names)
}

/// Says whether there was anything in it. It takes what it has written off `held`.
async fn write(mut field: Field<'_>, path: &Path, held: &AtomicUsize) -> Result<bool> {
    let mut file = tokio::fs::File::create(path).await?;
    let mut has_content = false;
    while let Some(chunk) = field.chunk().await.map_err(in_words)? {
        has_content |= !chunk.trim_ascii().is_empty();
        file.write_all(&chunk).await?;
        held.fetch_sub(chunk.len(), Relaxed);
    }
    file.flush().await?;
    Ok(has_content)
}

/// A name that evidence can quote, and that is neither a path nor a flag.
fn plain_name(given: &str) -> String {
    let last = given.rsplit(['/', '\\']).next().unwrap_or_default();
    let is_plain = |character: char| character.is_alphanumeric() || " ._-".contains(character);
    let name = last.replace(|character| !is_plain(character), "_");
    let name = name.trim_start_matches(['.', '-']);
    match &name[name.ceil_char_boundary(name.len().saturating_sub(120))..] {
        "" => "file".into(),
        end if end.len() < name.len() => format!("_{end}"),
        whole => whole.into(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn name_of_an_upload_is_never_a_path_or_a_flag() {
        let given = [
            "../../etc/passwd",
            "C:\\logs\\a b.log",
            "..",
            "--to",
            "-",
            "a\0<b>.tar.gz",
        ];
        assert_eq!(
            given.map(super::plain_name),
            ["passwd", "a b.log", "file", "to", "file", "a__b_.tar.gz"]
        );
        assert!(super::plain_name(&"é".repeat(300)).len() < 255);
    }
}
