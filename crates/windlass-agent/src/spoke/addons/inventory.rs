//! The ConfigMap that lists an add-on's objects. Each is listed before it is applied, and until it has been pruned.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde::{Deserialize, Serialize};
use serde_json::json;
use windlass_client::kubernetes::api_error;
use windlass_linux::files;

use super::key::ObjectKey;
use crate::spoke::context::NAMESPACE;

const FILE: &str = "objects.json";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry {
    pub api_version: String,
    /// One that was there before the add-on is never deleted with it.
    pub is_created: bool,
}

pub(super) struct Inventory {
    maps: Api<ConfigMap>,
    name: String,
    /// As the cluster has it, once it has been read.
    known: Option<BTreeMap<ObjectKey, Entry>>,
}

impl Inventory {
    pub fn new(client: &Client, owner: &str) -> Self {
        Self {
            maps: Api::namespaced(client.clone(), NAMESPACE),
            name: format!("windlass-addon-{owner}"),
            known: None,
        }
    }

    pub fn forget(&mut self) {
        self.known = None;
    }

    pub async fn load(&mut self) -> Result<BTreeMap<ObjectKey, Entry>> {
        if let Some(known) = &self.known {
            return Ok(known.clone());
        }
        let name = &self.name;
        let stored = self.maps.get_opt(name).await.map_err(api_error)?;
        let mut entries = Vec::new();
        if let Some(text) = stored.and_then(|map| map.data?.remove(FILE)) {
            entries = files::decode(text.as_bytes())
                .with_context(|| format!("cannot read the ConfigMap {NAMESPACE}/{name}"))?;
        }
        Ok(self.known.insert(entries.into_iter().collect()).clone())
    }

    pub async fn store(&mut self, entries: BTreeMap<ObjectKey, Entry>) -> Result<()> {
        if self.known.as_ref() == Some(&entries) {
            return Ok(());
        }
        let name = &self.name;
        let refusal = if entries.is_empty() {
            self.maps.delete(name, &Default::default()).await.err()
        } else {
            let list: Vec<_> = entries.iter().collect();
            let data = json!({FILE: String::from_utf8(files::encode(&list)?)?});
            let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data});
            let forced = PatchParams::apply("windlass").force();
            self.maps
                .patch(name, &forced, &Patch::Apply(map))
                .await
                .err()
        };
        if let Some(error) = refusal.map(api_error) {
            return Err(error).context(format!("cannot write the ConfigMap {NAMESPACE}/{name}"));
        }
        self.known = Some(entries);
        Ok(())
    }
}
