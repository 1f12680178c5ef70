//! Says why a cluster that Windlass does not manage is stuck. It only reads.
//!
//! ```text
//! dumps, files, pastes ─┐            ┌─ objects, Events ─► checks ─────────────────┐
//!                       ├► Collected ┤                                             ├─► Report
//! live clusters ────────┘            └─ logs, messages ─► known issues, other errors ┘
//! ```
//!
//! Input streams past once. What stays of it is the little that checks need of each object, and the
//! lines that matched. A table's row or a description becomes an object too, so that one set of checks judges all.

mod catalogue;
mod checks;
mod cluster;
mod collected;
mod diagnosis;
mod error;
mod input;
mod known_issues;
mod log_findings;
mod logs;
mod meaning;
mod object;
mod policies;
mod report;
mod secrets;
mod text;

use std::path::PathBuf;

pub use catalogue::Catalogue;
use collected::Collected;
pub use collected::Unread;
pub use diagnosis::{Code, Confidence, Diagnosis, Subject};
pub use error::{Error, Result};
pub use policies::Export;
pub use report::{Entry, Report, Sheet, Tally};
pub use secrets::{REMOVED, redact};
use windlass_api::{Name, Version};

/// One examination, to which input is added.
pub struct Doctor {
    catalogue: Catalogue,
    collected: Collected,
    findings: Vec<Diagnosis>,
    namespace: Option<String>,
}

impl Doctor {
    /// One that looks for these known issues, in one namespace or in all.
    pub fn new(catalogue: Catalogue, namespace: Option<Name>) -> Self {
        Self {
            catalogue,
            collected: Default::default(),
            findings: Vec::new(),
            namespace: namespace.map(|name| name.to_string()),
        }
    }

    /// Reads folders, archives and files.
    pub fn read_paths(&mut self, paths: &[PathBuf]) {
        input::read_paths(&self.catalogue, &mut self.collected, paths);
    }

    /// Reads a stream, which evidence will call `name`.
    pub fn read_stream(&mut self, name: &str, stream: impl std::io::Read) {
        input::read_stream(&self.catalogue, &mut self.collected, name, stream);
    }

    /// Reads the objects, Events and some logs of a live cluster, which evidence will call `name`. It fails only if that
    /// does not answer.
    pub async fn read_cluster(&mut self, name: &str, client: &kube::Client) -> Result<()> {
        let outcome = input::read_cluster(
            &self.catalogue,
            &mut self.collected,
            name,
            client,
            self.namespace.as_deref(),
        )
        .await;
        outcome.map_err(Error::Unreachable)
    }

    /// Looks for policies whose clusters are gone.
    pub fn compare(&mut self, policies: &Export, clusters: &Export) -> Result<()> {
        self.findings.extend(policies::stale(policies, clusters)?);
        self.collected.files += 2;
        Ok(())
    }

    /// Runs every check. `upgrade_to` is the version to judge readiness for, instead of the next
    /// minor one.
    pub fn finish(mut self, upgrade_to: Option<Version>) -> Report {
        let clusters = cluster::take_clusters(&mut self.collected);
        self.findings.extend(checks::run(&clusters, upgrade_to));
        log_findings::add_findings(
            &self.catalogue,
            &self.collected.seen,
            &clusters,
            self.namespace.as_deref(),
            &mut self.findings,
        );
        Report::new(self.findings, &clusters, self.collected, self.namespace)
    }
}
