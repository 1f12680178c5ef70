//! Changing a Host. The hub does the rest.

use std::collections::BTreeMap;

use anyhow::Result;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use windlass_api::Name;
use windlass_api::objects::Host;
use windlass_client::kubernetes::api_error;

use crate::connection::Connection;

/// What to do with a host.
#[derive(Clone)]
pub enum Change {
    /// Let it be given work.
    Approve {
        /// The labels to add.
        labels: BTreeMap<String, String>,
        /// The namespaces to keep it for. With none, it keeps those that it has.
        namespaces: Vec<Name>,
    },
    /// Move its work away.
    Drain,
    /// Give it its work back.
    Resume,
    /// Replace all that it runs, wipe it, and revoke it.
    Retire,
    /// Power a sandbox on or off.
    Power {
        /// Whether on.
        on: bool,
    },
}

impl Change {
    fn patch(&self) -> Value {
        match self {
            Self::Approve { labels, namespaces } => {
                let mut patch = json!({"metadata": {"labels": labels}, "spec": {"approved": true}});
                if !namespaces.is_empty() {
                    patch["spec"]["namespaces"] = json!(namespaces);
                }
                patch
            }
            Self::Drain => json!({"spec": {"drain": true}}),
            Self::Resume => json!({"spec": {"drain": false, "retire": false}}),
            Self::Retire => json!({"spec": {"retire": true}}),
            Self::Power { on } => json!({"spec": {"poweredOff": !on}}),
        }
    }

    /// Returns the Host as it then is, or as it would be after a `dry_run`.
    pub async fn make(&self, connection: &Connection, host: &Name, dry_run: bool) -> Result<Host> {
        let parameters = PatchParams {
            dry_run,
            ..PatchParams::default()
        };
        let hosts = Api::all(connection.client.clone());
        let patch = Patch::Merge(self.patch());
        let changed = hosts.patch(host.as_str(), &parameters, &patch).await;
        Ok(changed.map_err(api_error)?)
    }
}
