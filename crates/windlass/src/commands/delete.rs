//! `delete`: asks the store, and the hub does the rest.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use futures::future::join_all;
use windlass_actions::{batches, delete};
use windlass_api::{Kind, Name, Reference, Subject};
use windlass_explain::Goal;

use crate::arguments::{KINDS, Waiting, kind_and_name};
use crate::manifest;
use crate::session::Scope;
use crate::ui::{Tally, note, print, refuse};

#[derive(clap::Args)]
#[command(
    override_usage = "windlass delete [OPTIONS] <KIND> <NAME>...\n       windlass delete [OPTIONS] -f <FILE>"
)]
pub struct Arguments {
    #[arg(value_parser = kind_and_name, required_unless_present = "file", help = KINDS)]
    kind: Option<(Kind, Option<Name>)>,
    #[arg(value_name = "NAME")]
    names: Vec<Name>,
    /// Delete the objects in this manifest
    #[arg(short = 'f', long = "filename", conflicts_with = "kind")]
    file: Option<PathBuf>,
    /// Do not wait for hosts that do not answer; each is wiped if it returns
    #[arg(long)]
    abandon: bool,
    #[command(flatten)]
    waiting: Waiting,
}

pub async fn run(scope: Scope, arguments: Arguments) -> Result<ExitCode> {
    let mut subjects = Vec::new();
    if let Some(file) = &arguments.file {
        subjects.extend(manifest::subjects(&manifest::read(file, &scope)?));
    } else if let Some((kind, first)) = &arguments.kind {
        let names = first.iter().chain(&arguments.names);
        subjects.extend(names.map(|name| scope.subject(*kind, name)));
    }
    if subjects.is_empty() {
        refuse!("name what to delete, as in `windlass delete cluster demo`");
    }
    // All are looked up first, so that a slip in one name deletes nothing.
    let session = scope.open().await?;
    let objects = session.snapshot().await?.objects;
    let mut all = Vec::new();
    for subject in subjects {
        let uid = match objects.metadata(&subject) {
            Some(listed) => listed.uid.clone(),
            None => session.get(&subject).await?.metadata.uid,
        };
        let Subject { kind, key } = subject;
        all.push(Reference {
            kind,
            namespace: key.namespace,
            name: key.name,
            uid: uid.unwrap_or_default().parse()?,
        });
    }
    let tally = Tally::of("checking", all.len());
    delete::check(&session, &objects, &all, arguments.abandon, || {
        tally.count()
    })
    .await?;
    drop(tally);
    for some in batches(&all) {
        let deletes = some
            .iter()
            .map(|it| delete::delete(&session, &objects, it, arguments.abandon));
        let outcomes = join_all(deletes).await;
        for (object, _) in some.iter().zip(&outcomes).filter(|(_, it)| it.is_ok()) {
            print(format!("{} is being deleted", object.subject()));
        }
        outcomes.into_iter().collect::<Result<Vec<_>, _>>()?;
    }
    if arguments.abandon && objects.hosts.values().any(|host| host.vm_id().is_some()) {
        note(
            "A VM that vCenter does not destroy is left running, and its address is freed. Power it off yourself.",
        );
    }
    session
        .wait_if_asked(Goal::Gone(all), arguments.waiting)
        .await
}
