//! `hub backup`: one backup now, and with `--every` a schedule for more.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use windlass_api::{Location, Recipient};

use crate::arguments::{duration, location};
use crate::backups::{BucketAccess, read_key};
use crate::home::Home;
use crate::local::backup::{SCHEDULE, Schedule, note_backup};
use crate::session::Session;
use crate::ui::{Spinner, note, print};

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder, or s3://BUCKET/PREFIX with AWS's usual variables [default: the hub's own folder]
    #[arg(long, value_name = "URL", value_parser = location)]
    to: Option<Location>,
    /// The public half of the key, from `windlass keygen` [default: the hub's own]
    #[arg(long, value_name = "age1…")]
    recipient: Option<Recipient>,
    /// The key's file instead, of which only the public half is used
    #[arg(long, value_name = "FILE", conflicts_with = "recipient")]
    key: Option<PathBuf>,
    /// Afterwards delete all but this many of this hub's backups there
    #[arg(long, value_name = "COUNT")]
    keep: Option<NonZeroUsize>,
    /// Do the same again this often, such as 6h, in place of the hub's present schedule
    #[arg(long, value_name = "TIME", value_parser = duration)]
    every: Option<std::time::Duration>,
}

pub async fn run(home: &Home, arguments: Arguments) -> Result<()> {
    home.site_with_store("back it up")?;
    let Arguments { to, every, .. } = arguments;
    let recipient = match &arguments.key {
        Some(file) => Some(read_key(file)?.recipient()?),
        None => arguments.recipient,
    };
    let access = to.as_ref().map(BucketAccess::find).transpose()?;
    // A schedule that deleted nothing would fill its disk.
    let usual_count = every.and(Schedule::default().keep);
    let seconds = every.unwrap_or_default().as_secs().max(5);
    let schedule = Schedule {
        to,
        recipient,
        access: access.unwrap_or_default(),
        every_seconds: seconds,
        keep: arguments.keep.map(Into::into).or(usual_count),
    };
    let spinner = Spinner::start("taking, storing and checking the backup");
    let began = Timestamp::now();
    let url = schedule.back_up(home).await?;
    spinner.finish();
    if every.is_some() {
        note_backup(home, began)?;
        SCHEDULE
            .save(&Session::open(home).await?.client, &schedule)
            .await?;
        note(format!(
            "The hub does the same every {seconds} s from now on."
        ));
    }
    print(url);
    Ok(())
}
