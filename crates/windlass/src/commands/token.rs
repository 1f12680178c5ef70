//! `token`: invitations for machines.

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Result, bail};
use windlass_actions::token::{self, Terms, has_expired};
use windlass_api::Name;
use windlass_api::joining::Invitation;
use windlass_client::invitations;

use crate::arguments::{Labels, duration};
use crate::home::Home;
use crate::session::Session;
use crate::ui::{headings, note, print, table};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the line that joins a machine
    Create(Create),
    /// List tokens and their uses
    List,
    /// End a token; hosts that have joined with it stay
    Delete { name: Name },
}

#[derive(clap::Args)]
pub struct Create {
    /// How long it works
    #[arg(long, default_value = "1h", value_parser = duration)]
    ttl: Duration,
    /// How many machines may join with it
    #[arg(long, default_value = "1")]
    uses: NonZeroUsize,
    /// Approve them at once, without `host approve`
    #[arg(long)]
    approve: bool,
    #[command(flatten)]
    labels: Labels,
}

pub async fn run(command: Command) -> Result<()> {
    let session = Session::open(&Home::find()?).await?;
    match command {
        Command::Create(arguments) => create(&session, arguments).await?,
        Command::List => {
            let mut rows = headings(&["NAME", "EXPIRES", "USED", "APPROVES", "LABELS"]);
            rows.extend(invitations::list(&session.client).await?.iter().map(row));
            print(table(&rows));
        }
        Command::Delete { name } => {
            let is_it = |found: &&Invitation| invitations::name(found.secret) == name.as_str();
            let all = invitations::list(&session.client).await?;
            let Some(invitation) = all.iter().find(is_it) else {
                bail!("there is no token {name}; `windlass token list` lists them");
            };
            invitations::delete(&session.client, invitation).await?;
            print(format!("{name} deleted"));
        }
    }
    Ok(())
}

async fn create(session: &Session, arguments: Create) -> Result<()> {
    let terms = Terms {
        ttl: arguments.ttl,
        uses: arguments.uses,
        approve: arguments.approve,
        labels: arguments.labels.labels.into_iter().collect(),
        namespaces: arguments.labels.namespaces,
        is_for_hub: false,
    };
    let (invitation, command) = token::create(session, terms).await?;
    let name = invitations::name(invitation.secret);
    let Invitation { expires, uses, .. } = invitation;
    note(format!(
        "{name} works until {expires:.0}, for {uses} of your machines. Run this on each:"
    ));
    print(command);
    Ok(())
}

fn row(invitation: &Invitation) -> Vec<String> {
    let pair = |(label, value)| format!("{label}={value}");
    let expires = if has_expired(invitation) {
        "expired".into()
    } else {
        format!("{:.0}", invitation.expires)
    };
    vec![
        invitations::name(invitation.secret),
        expires,
        format!("{} of {}", invitation.spent_by.len(), invitation.uses),
        if invitation.is_for_hub {
            "a hub".into()
        } else {
            invitation.approve.to_string()
        },
        Vec::from_iter(invitation.labels.iter().map(pair)).join(","),
    ]
}
