//! What is stored about each process, so that the next supervisor can adopt it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use windlass_api::Uid;
use windlass_api::protocol::Component;
use windlass_linux::process::ProcessId;

use super::command::Command;

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub revision: u32,
    pub command: Command,
    /// In the environment of the process, to find one whose start was never recorded.
    pub token: Uid,
    pub process: Option<ProcessId>,
}

pub(super) fn record_path(folder: &Path, component: Component) -> PathBuf {
    folder.join("processes").join(format!("{component}.json"))
}

impl Record {
    pub fn running(&self) -> Option<ProcessId> {
        let recorded = self.process.filter(|process| process.is_running());
        recorded.or_else(|| self.command.find(self.token))
    }
}
