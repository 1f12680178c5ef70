//! `console`: a link that signs this user in to the web console.

mod browser;

use anyhow::Result;

use crate::session::Scope;
use crate::ui::{note, print};

#[derive(clap::Args)]
pub struct Arguments {
    /// Only print the link, and open no browser
    #[arg(long)]
    no_open: bool,
}

pub async fn run(scope: Scope, Arguments { no_open }: Arguments) -> Result<()> {
    let session = scope.open().await?;
    let link = session.console_link().await?;
    print(&link.url.0);
    note(format!(
        "This link signs you in, with your own rights. It works once, for {} minutes.",
        link.minutes
    ));
    let is_opened = !no_open && browser::open(&link.url.0).await?;
    if !is_opened && let Some(port) = link.loopback_port {
        let (whose, host) = match session.hubs().iter().find(|hub| hub.is_active) {
            Some(active) => ("active hub's", active.node.to_string()),
            None => ("hub's", "THE-HUB".into()),
        };
        note(format!(
            "It works on the {whose} machine. From another, first run `ssh -L {port}:127.0.0.1:{port} {host}`."
        ));
    }
    Ok(())
}
