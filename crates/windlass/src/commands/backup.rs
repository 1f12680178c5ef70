//! `keygen` and `backup`.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};
use jiff::Timestamp;
use kube::Api;
use windlass_agent::client::plain;
use windlass_api::objects::{Backup, BackupSpec, Destination};
use windlass_api::{Kind, Location, Meta};
use windlass_backup::{Access, Key, Shelf};
use windlass_system::files;

use crate::arguments;
use crate::output::{BadInput, note, print};
use crate::progress::{
    Goal, {self},
};
use crate::session::Place;

pub fn keygen(file: &Path) -> Result<()> {
    if file.symlink_metadata().is_ok() {
        bail!(BadInput(format!(
            "{} exists, and may be the only way to open your backups; name another file",
            file.display()
        )));
    }
    let key = Key::generate();
    files::write(file, key.text(), files::PRIVATE)?;
    note(format_args!(
        "Keep {} away from the hub. Nothing else opens backups that are made for this recipient:",
        file.display()
    ));
    print(key.recipient()?);
    Ok(())
}

pub fn read_key(file: &Path) -> Result<Key> {
    Ok(Key::read(file).map_err(|error| BadInput(format!("{error:#}")))?)
}

/// AWS's usual variables, with the certificate authority itself in place of the name of its file.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct BucketAccess(BTreeMap<String, String>);

impl BucketAccess {
    /// What this process's environment has for that location.
    pub fn find(location: &Location) -> Result<Self> {
        let names = Access::VARIABLES
            .into_iter()
            .filter(|_| matches!(location, Location::S3 { .. }));
        let mut variables = BTreeMap::from_iter(
            names.filter_map(|name| Some((name.to_owned(), std::env::var(name).ok()?))),
        );
        if let Some(authority) = variables.get_mut(Access::AUTHORITY_VARIABLE) {
            let unreadable = |error| BadInput(format!("{}: {error:#}", Access::AUTHORITY_VARIABLE));
            *authority = files::read(Path::new(authority)).map_err(unreadable)?;
        }
        Ok(Self(variables))
    }

    pub fn shelf_for(&self, location: &Location) -> Result<Shelf> {
        let authority = self.0.get(Access::AUTHORITY_VARIABLE).map(String::as_bytes);
        let access = matches!(location, Location::S3 { .. })
            .then(|| Access::from(|name| self.0.get(name).cloned(), authority));
        Ok(Shelf(
            access
                .transpose()
                .map_err(|error| BadInput(format!("{error:#}")))?,
        ))
    }
}

/// A bucket's keys come from AWS's usual variables.
pub fn shelf_for(location: &Location) -> Result<Shelf> {
    BucketAccess::find(location)?.shelf_for(location)
}

/// Where a backup is unpacked: on a disk, since it may not fit in memory.
pub fn scratch() -> std::path::PathBuf {
    std::env::var_os("TMPDIR").map_or("/var/tmp".into(), Into::into)
}

pub fn refusal(backup: impl std::fmt::Display, why: impl std::fmt::Display) -> anyhow::Error {
    BadInput(format!(
        "{backup} cannot be restored: {why:#}\nNothing was changed."
    ))
    .into()
}

pub async fn take(
    place: Place,
    arguments::Backup {
        cluster,
        to,
        recipient,
        credentials,
        waiting,
    }: arguments::Backup,
) -> Result<ExitCode> {
    let (session, subject) = (place.open().await?, place.subject(Kind::Cluster, &cluster));
    let usual = session.get(&subject).await?.data["spec"]["backup"].take();
    let usual = serde_json::from_value::<Destination>(usual).unwrap_or_default();
    let recipient = recipient.or(usual.recipient.clone());
    let destination = if to.is_some() {
        Destination {
            to,
            recipient,
            credentials,
        }
    } else {
        Destination { recipient, ..usual }
    };
    if let Some(flaw) = destination.flaw("") {
        bail!(BadInput(format!(
            "--credentials {}; {}",
            flaw.problem, flaw.fix
        )));
    }
    let mut backup = Backup::new(
        "",
        BackupSpec {
            cluster: cluster.clone(),
            destination: Some(destination),
            scheduled: false,
            before: None,
        },
    );
    (backup.metadata.name, backup.metadata.generate_name) = (
        None,
        Some(format!(
            "{cluster}-{}-",
            Timestamp::now().strftime("%Y%m%d-%H%M%S")
        )),
    );
    let backups = Api::<Backup>::namespaced(session.client.clone(), place.namespace().as_str());
    let backup = backups
        .create(&Default::default(), &backup)
        .await
        .map_err(plain)?;
    print(format_args!("{} created", backup.subject()));
    let outcome = progress::follow_if_asked(
        &session,
        Goal::Ready(vec![(backup.subject(), None)]),
        waiting,
    )
    .await?;
    backups
        .get(backup.name().as_str())
        .await
        .map_err(plain)?
        .file()
        .iter()
        .for_each(|file| print(&file.url));
    Ok(outcome)
}
