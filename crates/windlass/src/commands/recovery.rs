//! `hub backup`, `hub restore`, `hub diff` and `hub resume`.

use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use windlass_agent::Etcd;
use windlass_api::operator::Differences;
use windlass_api::protocol::ClusterKeys;
use windlass_api::{Location, Recipient};
use windlass_backup::{Contents, EXTENSION, Opened, SNAPSHOT};
use windlass_release::Blobs;
use windlass_system::tls::send;
use windlass_system::{files, systemd};

use super::backup::{BucketAccess, read_key, refusal, scratch, shelf_for};
use super::{bundle, hub, up};
use crate::arguments::{Format, HubBackup, HubRestore};
use crate::home::{Home, Runner, Site, certificate_life};
use crate::local::schedule::{
    Schedule, {self},
};
use crate::local::{keeper, packages, root, start};
use crate::output::{agree, note, print, render};
use crate::progress::Board;
use crate::session::Session;

const PREFIX: &str = "hub-";
/// The hub cannot know how many hosts have joined since its backup, so it gives each the time to call again.
const LEAST_LISTENING: Duration =
    windlass_api::protocol::LONGEST_RETRY.saturating_add(Duration::from_secs(3));
const MOST_LISTENING: Duration = Duration::from_secs(30);

/// What a hub's backup holds beside its store's snapshot and the images that users have loaded.
#[derive(Serialize, Deserialize)]
struct OfHub {
    taken: Timestamp,
    site: Site,
    keys: ClusterKeys,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    schedule: Option<Schedule>,
}

fn uploads(home: &Home) -> Blobs {
    Blobs::new(home.hub_folder().join("blobs"))
}

/// Stores a backup of the hub below `to`, and keeps the newest `keep` of this hub's there.
pub async fn write(
    home: &Home,
    to: &Location,
    access: &BucketAccess,
    recipient: &Recipient,
    keep: Option<usize>,
) -> Result<Location> {
    let (site, shelf, taken) = (
        home.site_with_store("back it up")?,
        access.shelf_for(to)?,
        Timestamp::now(),
    );
    let keys: ClusterKeys = files::load(&home.store_keys())?.context("the store has no keys")?;
    let mut snapshot = tempfile::NamedTempFile::new_in(home.store())?;
    let etcd = Etcd::new(site.etcd_port, &keys.etcd);
    etcd.snapshot(certificate_life()?, &mut snapshot)
        .await
        .context("the store gives no snapshot; run `windlass up`")?;

    let (ending, sealed) = (
        format!("-{}{EXTENSION}", site.id.short()),
        tempfile::tempfile_in(home.store())?,
    );
    let images = Vec::from_iter(
        uploads(home)
            .digests()
            .into_iter()
            .map(|digest| uploads(home).path(digest)),
    );
    let sizes = images
        .iter()
        .map(|image| &**image)
        .chain([snapshot.path()])
        .filter_map(|file| file.metadata().ok());
    windlass_hub::check_room(
        &home.store(),
        2 * sizes.map(|metadata| metadata.len()).sum::<u64>(),
    )?;
    let contents = Contents::Hub(OfHub {
        taken,
        site,
        keys,
        schedule: Schedule::load(home)?,
    });
    windlass_backup::seal(
        &sealed,
        Some(recipient),
        &contents,
        snapshot.path(),
        &images,
    )?;
    let url = to.join(&format!(
        "{PREFIX}{}{ending}",
        taken.strftime("%Y%m%d-%H%M%S%3f")
    ));
    shelf.put(&url, &sealed).await?;
    if let Some(keep) = keep {
        let own = shelf
            .list(to)
            .await?
            .into_iter()
            .filter(|name| name.starts_with(PREFIX) && name.ends_with(&ending));
        for old in own
            .rev()
            .skip(keep)
            .map(|name| to.join(&name))
            .filter(|old| *old != url)
        {
            shelf.delete(&old).await?;
        }
    }
    Ok(url)
}

pub async fn backup(
    home: &Home,
    HubBackup {
        to,
        recipient,
        key,
        keep,
        every,
    }: HubBackup,
) -> Result<()> {
    home.site_with_store("back it up")?;
    let recipient = key
        .map(|key| read_key(&key)?.recipient())
        .transpose()?
        .or(recipient);
    let access = to
        .as_ref()
        .map(BucketAccess::find)
        .transpose()?
        .unwrap_or_default();
    // A schedule that deleted nothing would fill its disk.
    let keep = keep.map(Into::into).or(every.and(Schedule::default().keep));
    let schedule = Schedule {
        to,
        recipient,
        access,
        every_seconds: every.unwrap_or_default().as_secs().max(5),
        keep,
    };
    let step = Board::default().step("taking, storing and checking the backup");
    let url = schedule.back_up(home).await?;
    step.finish();
    if every.is_some() {
        schedule::note_backup(home)?;
        schedule.save(home)?;
        note(format_args!(
            "The hub does the same every {} s from now on.",
            schedule.every_seconds
        ));
    }
    print(url);
    Ok(())
}

/// The backup at `from`, or the newest below it.
async fn fetch(from: Location, key: Option<&Path>) -> Result<(Location, Opened<OfHub>)> {
    let (key, shelf, sealed) = (
        key.map(read_key).transpose()?,
        shelf_for(&from)?,
        tempfile::tempfile_in(scratch())?,
    );
    let is_file = from.to_string().ends_with(EXTENSION)
        || matches!(&from, Location::Folder(path) if path.is_file());
    let url = if is_file {
        from
    } else {
        let newest = shelf
            .list(&from)
            .await?
            .into_iter()
            .rfind(|name| name.starts_with(PREFIX) && name.ends_with(EXTENSION));
        from.join(&newest.ok_or_else(|| refusal(&from, "there is no backup of a hub there"))?)
    };
    shelf.get(&url, &sealed).await?;
    match windlass_backup::open(&sealed, key.as_ref(), &scratch())
        .map_err(|error| refusal(&url, error))?
    {
        Opened {
            contents: Contents::Hub(contents),
            folder,
        } => Ok((url, Opened { contents, folder })),
        _ => Err(refusal(&url, "it is a cluster's, for `windlass restore`")),
    }
}

pub async fn restore(
    HubRestore {
        from,
        key,
        advertise,
        bundle,
        yes,
    }: HubRestore,
) -> Result<()> {
    let (bundle, step) = (
        bundle.as_deref().map(bundle::open).transpose()?,
        Board::default().step("fetching and checking the backup"),
    );
    let (
        url,
        Opened {
            contents:
                OfHub {
                    taken,
                    site,
                    keys,
                    schedule,
                },
            folder,
        },
    ) = fetch(from, key.as_deref()).await?;
    step.finish();
    let (site, is_service) = (
        hub::advertised(site.clone(), advertise),
        site.runner == Runner::Service,
    );
    let home = &if is_service {
        Home::installed()?
    } else {
        Home::find()?
    };
    home.check_is_vacant()?;
    ensure!(
        !is_service || systemd::is_running(),
        "that hub was a service, and this machine does not run systemd"
    );
    for port in [
        site.hub_port,
        site.api_port,
        site.etcd_port,
        site.etcd_peer_port,
    ] {
        ensure!(
            std::net::TcpListener::bind(("0.0.0.0", port)).is_ok(),
            "the hub needs port {port}, which is in use"
        );
    }
    let missing = if is_service {
        Vec::new()
    } else {
        packages::missing()
    };
    home.create_folders()
        .or_else(|error| if root::is_root() { Err(error) } else { Ok(()) })?;
    if root::rerun(home, "to start a hub", &missing, yes)? {
        return Ok(());
    }
    root::ask("", &missing, yes)?;
    bundle
        .iter()
        .try_for_each(|bundle| bundle.unpack(&home.cache()))?;
    let (release, snapshot) = (
        super::release::install(home, site.store_release()?).await?,
        folder.path().join(SNAPSHOT),
    );
    start::raise_loopback().await?;
    let rehearsed = windlass_agent::control_plane::rehearse(
        &folder.path().join("rehearsal"),
        release,
        &snapshot,
    )
    .await;
    rehearsed.map_err(|error| refusal(&url, error))?;

    // The site comes first, so that `down --purge` clears up after a failure. It refuses to start without its store.
    let site = Site {
        has_been_up: true,
        ..site
    };
    home.save_site(&site)?;
    windlass_hub::pause(&home.hub_folder(), taken)?;
    for file in files::entries(folder.path()) {
        let digest = file
            .file_name()
            .and_then(|name| name.to_str()?.parse().ok());
        digest.map_or(Ok(()), |digest| {
            uploads(home).put(digest, std::fs::File::open(&file)?)
        })?;
    }
    files::create_dir(&home.store(), 0o700)?;
    files::save(&home.store_keys(), &keys)?;
    schedule.map_or(Ok(()), |schedule| schedule.save(home))?;
    keeper::store_of(home, &site)?.restore(&snapshot).await?;
    drop(folder);
    if is_service {
        hub::start_service(home).await?
    } else {
        start::run(home, None, None).await?
    }

    let (session, began) = (up::hub(home).await?, Instant::now());
    let step = Board::default().step("listening to the hosts");
    while began.elapsed() < MOST_LISTENING
        && (began.elapsed() < LEAST_LISTENING || differences(&session).await?.unheard > 0)
    {
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    step.finish();
    print(format_args!(
        "The hub is as it was at {taken:.0}, from {url}.\n\n{}",
        draw(&differences(&session).await?)
    ));
    note(
        "\nIt is paused. `windlass hub diff` compares again, and `windlass hub resume` lets it act.",
    );
    Ok(())
}

async fn differences(session: &Session) -> Result<Differences> {
    ensure!(
        session.is_paused(),
        "the hub is not paused; only `windlass hub restore` pauses it"
    );
    Ok(send(
        session
            .hub()?
            .get("differences")
            .timeout(Duration::from_secs(60)),
    )
    .await?
    .json()
    .await?)
}

fn draw(Differences { findings, unheard }: &Differences) -> String {
    let lines = findings.iter().map(|it| {
        let evidence: String = it
            .evidence
            .iter()
            .map(|line| format!("   {line}\n"))
            .collect();
        format!(
            "{}: {}   [{}]\n{evidence}Fix: {}\n",
            it.subject, it.cause, it.code, it.fix
        )
    });
    let unheard =
        (*unheard > 0).then(|| format!("{unheard} of the hosts have not said what they run.\n"));
    let text = Vec::from_iter(lines.chain(unheard)).join("\n");
    if text.is_empty() {
        "Every host runs what the hub remembers.".into()
    } else {
        text
    }
}

pub async fn diff(home: &Home, format: Option<Format>) -> Result<ExitCode> {
    let differences = differences(&Session::open(home).await?).await?;
    print(format.map_or_else(
        || Ok(draw(&differences)),
        |format| render(&differences, format),
    )?);
    Ok(if differences == Differences::default() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

pub async fn resume(home: &Home, yes: bool) -> Result<()> {
    let session = Session::open(home).await?;
    let shown = differences(&session).await?;
    print(draw(&shown));
    agree("Resume the hub?", yes || shown == Differences::default())?;
    let found: Differences = send(
        session
            .hub()?
            .post("resume")
            .timeout(Duration::from_secs(600)),
    )
    .await?
    .json()
    .await?;
    if found != shown {
        print(format_args!(
            "\nBy the time that it resumed:\n\n{}",
            draw(&found)
        ));
    }
    note("The hub has resumed.");
    Ok(())
}
