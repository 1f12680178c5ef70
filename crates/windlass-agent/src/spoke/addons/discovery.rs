//! Finding where a cluster serves a kind.

use std::collections::HashMap;

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Client};
use windlass_client::kubernetes::{api_error, has_status};

use super::key::ObjectKey;

pub(super) struct Discovery {
    client: Client,
    /// By API version.
    kinds: HashMap<String, Vec<APIResource>>,
}

impl Discovery {
    pub fn new(client: &Client) -> Self {
        Self {
            client: client.clone(),
            kinds: HashMap::new(),
        }
    }

    pub fn forget(&mut self) {
        self.kinds.clear();
    }

    fn known(&self, api_version: &str, kind: &str) -> Option<&APIResource> {
        let mut resources = self.kinds.get(api_version)?.iter();
        resources.find(|resource| resource.kind == kind && !resource.name.contains('/'))
    }

    /// Nothing, if the cluster does not serve the kind. It gives `key` the namespace that kubectl would.
    pub async fn api(
        &mut self,
        api_version: &str,
        key: &mut ObjectKey,
    ) -> Result<Option<Api<DynamicObject>>> {
        if self.known(api_version, &key.kind).is_none() {
            let listed = match key.group.as_str() {
                "" => self.client.list_core_api_resources(api_version).await,
                _ => self.client.list_api_group_resources(api_version).await,
            };
            let resources = match listed {
                Err(error) if has_status(&error, 404) => Vec::new(),
                listed => listed.map_err(api_error)?.resources,
            };
            self.kinds.insert(api_version.into(), resources);
        }
        let Some(found) = self.known(api_version, &key.kind) else {
            return Ok(None);
        };
        let resource = ApiResource {
            group: key.group.clone(),
            version: api_version.rsplit('/').next().unwrap_or_default().into(),
            api_version: api_version.into(),
            kind: key.kind.clone(),
            plural: found.name.clone(),
        };
        let client = self.client.clone();
        if !found.namespaced {
            key.namespace = None;
            return Ok(Some(Api::all_with(client, &resource)));
        }
        let namespace = key.namespace.get_or_insert("default".into());
        Ok(Some(Api::namespaced_with(client, namespace, &resource)))
    }

    /// An object outlives the version of its API that it was applied in, when Kubernetes or its CRD is upgraded.
    pub async fn api_in_any_version(
        &mut self,
        applied_in: &str,
        key: &mut ObjectKey,
    ) -> Result<Option<Api<DynamicObject>>> {
        let mut groups = self
            .client
            .list_api_groups()
            .await
            .map_err(api_error)?
            .groups;
        groups.retain(|group| group.name == key.group);
        let served = groups.into_iter().flat_map(|group| group.versions);
        let mut versions: Vec<_> = served.map(|version| version.group_version).collect();
        if key.group.is_empty() {
            versions.push(applied_in.into());
        }
        versions.sort_by_key(|version| version != applied_in);
        for version in versions {
            self.kinds.remove(&version);
            if let Some(api) = self.api(&version, key).await? {
                return Ok(Some(api));
            }
        }
        Ok(None)
    }
}
