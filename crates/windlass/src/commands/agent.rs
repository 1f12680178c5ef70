//! `agent`: a host's agent in the foreground.

use std::path::PathBuf;

use anyhow::Result;
use windlass_agent::Folder;

#[derive(clap::Args)]
pub struct Arguments {
    /// The agent's state folder
    #[arg(long, default_value = Folder::USUAL)]
    state: PathBuf,
}

pub async fn run(Arguments { state }: Arguments) -> Result<()> {
    let folder = Folder(state);
    crate::ui::start_log(folder.settings().exists().then(|| folder.log()));
    windlass_agent::start(folder).await?;
    Ok(())
}
