//! The binaries that an agent has fetched, and the record of which one is to run.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use windlass_api::Digest;
use windlass_api::protocol::AgentOrder;
use windlass_linux::files;
use windlass_release::Blobs;

use crate::host::Folder;

/// In the environment of an agent that the installed binary has started.
const HANDED_OVER: &str = "WINDLASS_HANDED_OVER";

pub(super) fn is_handed_over() -> bool {
    std::env::var_os(HANDED_OVER).is_some()
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    /// The binary that was installed when this was written. A user who installs another means that one to run.
    pub installed: Option<Digest>,
    /// The order whose binary runs instead.
    pub current: Option<AgentOrder>,
    pub false_starts: u32,
    pub trial: Option<AgentOrder>,
    pub outcome: Option<(AgentOrder, Result<(), String>)>,
}

impl Record {
    pub fn is_current(&self, binary: Digest) -> bool {
        self.current.is_some_and(|current| current.sha256 == binary)
    }
}

pub(super) struct Binaries(pub PathBuf);

impl Binaries {
    pub fn of(folder: &Folder) -> Self {
        Self(folder.0.join("agents"))
    }

    pub fn blobs(&self) -> Blobs {
        Blobs::new(self.0.clone())
    }

    pub fn load(&self) -> Result<Option<Record>> {
        Ok(files::load(&self.0.join("record.json"))?)
    }

    pub fn save(&self, record: &Record) -> Result<()> {
        Ok(files::save(&self.0.join("record.json"), record)?)
    }

    /// An agent on trial makes this file.
    pub fn proof(&self) -> PathBuf {
        self.0.join("proof")
    }

    pub fn command(&self, order: AgentOrder) -> Command {
        let mut command = Command::new(self.blobs().path(order.sha256));
        command.arg0("windlass").env(HANDED_OVER, "1");
        command.args(std::env::args_os().skip(1));
        command
    }
}
