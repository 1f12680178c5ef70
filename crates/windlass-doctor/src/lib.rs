//! Says why a cluster that Windlass does not manage is stuck. It only reads.
//!
//! ```text
//! dumps, files, standard input ─┐          ┌─ objects ─► checks ───────┐
//!                               ├► Harvest ┤                           ├─► Report
//! live clusters ────────────────┘          └─ log lines ─► known issues ┘
//! ```
//!
//! Input streams past once. What stays of it is the little that checks need of each object, and the lines that matched.

mod checks;
mod cluster;
mod diagnosis;
mod harvest;
mod input;
mod known;
mod object;
mod policies;
mod report;

use std::path::PathBuf;

pub use diagnosis::{Confidence, Diagnosis};
pub use harvest::Unread;
pub use known::Catalogue;
pub use policies::Export;
pub use report::{Report, Tally};
use windlass_api::Version;

/// One examination, to which input is added.
pub struct Doctor {
    catalogue: Catalogue,
    harvest: harvest::Harvest,
    findings: Vec<Diagnosis>,
}

impl Doctor {
    /// One that looks for these known issues.
    pub fn new(catalogue: Catalogue) -> Self {
        Self {
            catalogue,
            harvest: Default::default(),
            findings: Vec::new(),
        }
    }

    /// Reads folders, archives and files.
    pub fn read_paths(&mut self, paths: &[PathBuf]) {
        self.harvest.absorb(input::paths(&self.catalogue, paths));
    }

    /// Reads a stream, which evidence will call `name`.
    pub fn read_stream(&mut self, name: &str, stream: impl std::io::Read) {
        input::stream(&self.catalogue, &mut self.harvest, name, stream);
    }

    /// Lists the objects of a live cluster, which evidence will call `name`. It fails only if that does not answer.
    pub async fn read_cluster(&mut self, name: &str, client: &kube::Client) -> anyhow::Result<()> {
        input::live::read(&self.catalogue, &mut self.harvest, name, client).await
    }

    /// Looks for policies whose clusters are gone.
    pub fn compare(&mut self, policies: &Export, clusters: &Export) -> anyhow::Result<()> {
        self.findings.extend(policies::stale(policies, clusters)?);
        self.harvest.files += 2;
        Ok(())
    }

    /// Runs every check. `upgrade_to` is the version to judge readiness for, instead of the next minor one.
    pub fn finish(mut self, upgrade_to: Option<Version>) -> Report {
        let clusters = cluster::sort_out(&mut self.harvest);
        self.findings.extend(checks::run(&clusters, upgrade_to));
        self.catalogue
            .add_findings(&self.harvest.sightings, &mut self.findings);
        Report::new(self.findings, &clusters, self.harvest)
    }
}
