//! Editing one stored object, as `kubectl edit` does: what is taken out of the text is taken out of the object.

use anyhow::Result;
use kube::ResourceExt;
use kube::api::{DynamicObject, PostParams};
use serde::Serialize;
use serde_json::{Value, json};
use windlass_api::{API_VERSION, Digest, Subject};
use windlass_client::kubernetes::{api_error, has_status};
use windlass_client::store;
use windlass_pki::keys::sha256;

use crate::connection::Connection;

/// kubectl's own record, which is a copy of the whole object.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The object that an edit began with.
#[derive(Clone)]
pub struct Original {
    /// Where it is.
    pub subject: Subject,
    /// The [`version`] that the user saw.
    pub version: Digest,
}

/// Someone else has changed the object since the edit began.
#[derive(Debug, thiserror::Error)]
#[error("{0} has been changed by someone else since you opened it")]
pub struct Overtaken(pub Subject);

/// The part of an object that users write, in the order in which they write it.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Written {
    api_version: &'static str,
    kind: &'static str,
    metadata: kube::api::ObjectMeta,
    /// Its spec.
    pub spec: Value,
}

impl Written {
    /// A new object.
    pub fn new(Subject { kind, key }: &Subject, spec: Value) -> Self {
        let mut metadata = store::named(key.name.as_str());
        metadata.namespace = key.namespace.as_ref().map(ToString::to_string);
        Self {
            api_version: API_VERSION,
            kind: kind.as_str(),
            metadata,
            spec,
        }
    }

    /// That part of a stored object.
    pub fn of(subject: &Subject, stored: &DynamicObject) -> Self {
        let mut written = Self::new(subject, stored.data["spec"].clone());
        let mut annotations = stored.annotations().clone();
        annotations.remove(LAST_APPLIED);
        written.metadata.labels = stored.metadata.labels.clone();
        written.metadata.annotations = (!annotations.is_empty()).then_some(annotations);
        written
    }
}

/// It changes when a user changes the object, or makes it again. Unlike `resourceVersion`, it stays when a status changes.
pub fn version(subject: &Subject, stored: &DynamicObject) -> Digest {
    let content = json!([stored.metadata.uid, Written::of(subject, stored)]);
    sha256(content.to_string().as_bytes())
}

/// The inner result is the store's answer to the write.
pub(crate) async fn replace(
    connection: &Connection,
    original: &Original,
    written: &Value,
    dry_run: bool,
) -> Result<kube::Result<DynamicObject>> {
    let subject = &original.subject;
    let api = store::api_of(&connection.client, subject);
    let name = subject.key.name.as_str();
    let parameters = PostParams {
        dry_run,
        field_manager: Some("windlass-edit".into()),
    };
    let edited: DynamicObject = serde_json::from_value(written.clone())?;
    loop {
        let mut stored = api.get(name).await.map_err(api_error)?;
        if version(subject, &stored) != original.version {
            return Err(Overtaken(subject.clone()).into());
        }
        stored.data["spec"] = edited.data["spec"].clone();
        stored.metadata.labels = edited.metadata.labels.clone();
        let annotations = stored.annotations_mut();
        annotations.retain(|key, _| key == LAST_APPLIED);
        annotations.extend(edited.annotations().clone());
        match api.replace(name, &parameters, &stored).await {
            Err(error) if has_status(&error, 409) => {}
            answer => return Ok(answer),
        }
    }
}
