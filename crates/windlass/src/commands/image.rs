//! `image`: hands an archive to the hub, which gives it to every node; and lists and unloads those.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;
use windlass_actions::calls::{call, path, upload};
use windlass_api::objects::Image;
use windlass_api::operator::{ImageReceipt, UnloadQuery};
use windlass_api::{ClusterId, Kind, Meta, Name};
use windlass_client::hub::send;
use windlass_release::decompressed;
use windlass_release::image::{full_name, names};

use crate::arguments::name;
use crate::backups::scratch;
use crate::session::Scope;
use crate::ui::{Spinner, exit_code, headings, note, print, refuse, table};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Put the images of an archive on every node of a cluster, present and future
    Load {
        #[arg(value_parser = name)]
        cluster: Name,
        /// A tar file, as `docker save` writes, which may be compressed; or - for standard input
        file: PathBuf,
    },
    /// List the images that have been loaded into a cluster
    List {
        #[arg(value_parser = name)]
        cluster: Name,
    },
    /// Take a loaded image off every node of a cluster
    Unload {
        #[arg(value_parser = name)]
        cluster: Name,
        /// Its name, as a pod would give it
        image: String,
    },
}

pub async fn run(scope: Scope, command: Command) -> Result<ExitCode> {
    match command {
        Command::Load { cluster, file } => return load(scope, &cluster, &file).await,
        Command::List { cluster } => list(scope, &cluster).await?,
        Command::Unload { cluster, image } => unload(scope, &cluster, image).await?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn load(scope: Scope, cluster: &Name, file: &Path) -> Result<ExitCode> {
    let archive = match checked(file) {
        Ok(archive) => archive,
        Err(error) => refuse!("{}: {error:#}", file.display()),
    };
    let (session, cluster) = scope.open_at(Kind::Cluster, cluster).await?;
    let spinner = Spinner::start(format!("loading {}", file.display()));
    let request = session.hub()?.post(&path(&cluster, "images"));
    let receipt: ImageReceipt = call(request.body(upload(archive.reopen()?))).await?;
    spinner.finish();
    let loaded = receipt.loaded.len();
    let all = loaded + receipt.pending.len();
    for name in &receipt.names {
        print(format!(
            "{name} is on {loaded} of {all} nodes of {cluster}; new nodes get it too"
        ));
    }
    for (node, reason) in &receipt.pending {
        note(format!(
            "node {node} does not have it yet, and keeps trying: {reason}"
        ));
    }
    Ok(exit_code(receipt.pending.is_empty()))
}

/// A copy that is not compressed, and has been found to be an archive of images.
fn checked(file: &Path) -> Result<NamedTempFile> {
    let mut input = match file.to_str() {
        Some("-") => decompressed(std::io::stdin())?,
        _ => decompressed(File::open(file)?)?,
    };
    let mut archive = NamedTempFile::new_in(scratch())?;
    std::io::copy(&mut input, &mut archive).context("it cannot be unpacked")?;
    names(archive.path())?;
    Ok(archive)
}

async fn list(scope: Scope, cluster: &Name) -> Result<()> {
    let session = scope.open().await?;
    let cluster = session.get(&scope.subject(Kind::Cluster, cluster)).await?;
    let id: ClusterId = cluster.metadata.uid.unwrap_or_default().parse()?;
    let objects = session.snapshot().await?.objects;
    let mut images: Vec<&Image> = objects.images.values().collect();
    images.retain(|image| image.spec.cluster.uid == id && !image.is_deleting());
    // Of two archives with one name, the later counts.
    images.sort_by_key(|image| image.spec.loaded);
    let mut archives = BTreeMap::new();
    for archive in images.iter().map(|image| &image.spec.archive) {
        archives.extend(archive.names.iter().map(|name| (full_name(name), archive)));
    }
    let mut rows = headings(&["IMAGE", "ARCHIVE", "SIZE"]);
    for (name, archive) in archives {
        let digest = format!("{:.12}", archive.sha256.to_string());
        let size = format!("{} MB", archive.size.div_ceil(1_000_000));
        rows.push(vec![name, digest, size]);
    }
    print(table(&rows));
    Ok(())
}

async fn unload(scope: Scope, cluster: &Name, name: String) -> Result<()> {
    let (session, cluster) = scope.open_at(Kind::Cluster, cluster).await?;
    let request = session.hub()?.delete(&path(&cluster, "images"));
    send(request.query(&UnloadQuery { name: name.clone() })).await?;
    print(format!(
        "{name} is being taken off the nodes of {cluster}; containers that run it go on"
    ));
    Ok(())
}
