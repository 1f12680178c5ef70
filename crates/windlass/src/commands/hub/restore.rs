//! `hub restore`: starts a paused hub from a backup.

use std::fs::File;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use windlass_api::objects::{KeyKind, KeySet};
use windlass_api::protocol::{Keyring, LONGEST_RETRY};
use windlass_api::{HubAddress, Location};
use windlass_backup::{Contents, EXTENSION, Opened, SNAPSHOT};
use windlass_control_plane::rehearse;
use windlass_linux::{files, systemd};
use windlass_pki::keys;
use windlass_release::Blobs;

use super::paused::{differences, draw};
use crate::arguments::location;
use crate::backups::{read_key, refusal, scratch, storage};
use crate::home::{Home, Runner, Site};
use crate::local::backup::{OfHub, PREFIX};
use crate::local::{control, keeper, packages, root, start};
use crate::releases;
use crate::session::Session;
use crate::ui::{Spinner, note, print};

/// The hub cannot know how many hosts have joined since its backup, so it gives each the time to call again.
const LEAST_LISTENING: Duration = LONGEST_RETRY.saturating_add(Duration::from_secs(3));
const MOST_LISTENING: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Arguments {
    /// The backup's file or s3:// URL; or the --to of `hub backup`, for the newest there
    #[arg(long, value_name = "URL", value_parser = location)]
    from: Location,
    /// The file from `windlass keygen`, or your copy of the hub's own `hub/backup.key`
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// The name at which new hosts reach this machine [default: as before]
    #[arg(long, value_name = "NAME[:PORT]")]
    advertise: Option<HubAddress>,
    /// Take the store's release from this file of `release export`, and download nothing
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
    /// Give the store new CAs and keys, so that no earlier kubeconfig of the hub's works
    #[arg(long)]
    new_keys: bool,
    /// Use sudo and install missing packages without asking
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let bundle = arguments.bundle.as_deref();
    let bundle = bundle.map(releases::open_bundle).transpose()?;
    let spinner = Spinner::start("fetching and checking the backup");
    let (url, mut backup) = fetch(arguments.from, arguments.key.as_deref()).await?;
    spinner.finish();
    let OfHub {
        site,
        taken,
        packages: etcd_packages,
        ..
    } = &mut backup.contents;
    let headline = format!("The hub is as it was at {taken:.0}, from {url}.");
    site.advertise(arguments.advertise);
    let is_service = site.runner == Runner::Service;
    let (home, missing) = match site.runner {
        Runner::Service => (&Home::installed()?, Vec::new()),
        _ => (&Home::find()?, packages::missing()),
    };
    check_machine(home, site)?;
    // Where the user may not make the folders, root is about to.
    if let Err(error) = home.create_folders()
        && root::is_root()
    {
        return Err(error);
    }
    if root::rerun(home, "to start a hub", &missing, arguments.yes)? {
        return Ok(());
    }
    root::ask("", &missing, arguments.yes)?;
    if let Some(bundle) = bundle {
        bundle.unpack(&home.cache())?;
    }
    for &digest in etcd_packages.iter() {
        let blobs = home.cache().blobs();
        if !blobs.path(digest).exists() {
            blobs.put(
                digest,
                File::open(backup.folder.path().join(digest.to_string()))?,
            )?;
        }
    }
    let release = releases::install(home, site.store_release()?).await?;
    start::raise_loopback().await?;
    let old_keys = Keyring::from(backup.contents.keys.clone());
    if arguments.new_keys {
        let set = KeySet(old_keys.new.encryption_set.0 + 1);
        backup.contents.keys = keys::next_keys(&old_keys.new, set, &KeyKind::ALL)?;
    }
    let folder = backup.folder.path();
    let rehearsed = rehearse(
        &folder.join("rehearsal"),
        release,
        &folder.join(SNAPSHOT),
        arguments
            .new_keys
            .then_some((&old_keys, &backup.contents.keys)),
    )
    .await;
    rehearsed.map_err(|error| refusal(&url, error))?;

    unpack(home, backup).await?;
    if is_service {
        start::start_service(home).await?;
    } else {
        start::run(home, None, None).await?;
    }
    let session = control::until_hub_answers(home).await?;
    listen_to_hosts(&session).await?;
    let differences = draw(&differences(&session).await?);
    print(format!("{headline}\n\n{differences}"));
    note(
        "\nIt is paused. `windlass hub diff` compares again, and `windlass hub resume` lets it act.",
    );
    Ok(())
}

/// The backup at `from`, or the newest below it.
async fn fetch(from: Location, key: Option<&Path>) -> Result<(Location, Opened<OfHub>)> {
    let key = key.map(read_key).transpose()?;
    let storage = storage(&from)?;
    let sealed = tempfile::tempfile_in(scratch())?;
    let is_file = from.to_string().ends_with(EXTENSION)
        || matches!(&from, Location::Folder(path) if path.is_file());
    let mut url = from;
    if !is_file {
        let is_hubs = |name: &String| name.starts_with(PREFIX) && name.ends_with(EXTENSION);
        let Some(newest) = storage.list(&url).await?.into_iter().rfind(is_hubs) else {
            return Err(refusal(&url, anyhow!("there is no backup of a hub there")));
        };
        url = url.join(&newest);
    }
    storage.get(&url, &sealed).await?;
    let opened = windlass_backup::open(&sealed, key.as_ref(), &scratch());
    let Opened { contents, folder } = opened.map_err(|error| refusal(&url, error))?;
    let Contents::Hub(contents) = contents else {
        let why = anyhow!("it is a cluster's, for `windlass restore`");
        return Err(refusal(&url, why));
    };
    Ok((url, Opened { contents, folder }))
}

fn check_machine(home: &Home, site: &Site) -> Result<()> {
    home.check_is_vacant()?;
    if site.runner == Runner::Service && !systemd::is_running() {
        bail!("that hub was a service, and this machine does not run systemd");
    }
    for port in [
        site.hub_port,
        site.api_port,
        site.etcd_port,
        site.etcd_peer_port,
    ] {
        if TcpListener::bind(("0.0.0.0", port)).is_err() {
            bail!("the hub needs port {port}, which is in use");
        }
    }
    Ok(())
}

/// Fills the state folder from the backup.
async fn unpack(home: &Home, Opened { contents, folder }: Opened<OfHub>) -> Result<()> {
    // The site comes first, so that `down --purge` clears up after a failure. It refuses to start without its store.
    let mut site = contents.site;
    site.has_been_up = true;
    // Its etcd is the only member of a new cluster.
    site.node = None;
    home.save_site(&site)?;
    home.hub_folder().pause(contents.taken)?;
    let uploads = Blobs::new(home.hub_folder().uploads());
    for file in files::entries(folder.path()) {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        if let Ok(digest) = name.parse() {
            uploads.put(digest, File::open(&file)?)?;
        }
    }
    files::create_dir(&home.store(), 0o700)?;
    files::save(&home.store_keys(), &contents.keys)?;
    let store = keeper::store_of(home, &site)?;
    Ok(store.restore(&folder.path().join(SNAPSHOT)).await?)
}

async fn listen_to_hosts(session: &Session) -> Result<()> {
    let spinner = Spinner::start("listening to the hosts");
    let began = Instant::now();
    tokio::time::sleep(LEAST_LISTENING).await;
    while began.elapsed() < MOST_LISTENING && differences(session).await?.unheard > 0 {
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    spinner.finish();
    Ok(())
}
