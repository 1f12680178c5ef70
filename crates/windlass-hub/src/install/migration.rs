//! Brings what an earlier Windlass has stored into its present form, before the new definitions would prune it.

use anyhow::{Context, Result};
use jiff::SignedDuration;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::DynamicObject;
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use windlass_api::Kind;
use windlass_api::objects::{Image, LoadedImage, definition};
use windlass_client::kubernetes::api_error;
use windlass_client::store::{self, unless_present};

use super::fixture::Fixture;

/// Where the earlier definition of Cluster has its list of loaded images.
const IMAGES: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/images";

/// Creates an Image for each entry of each `Cluster.status.images`. It can be repeated until Cluster is defined anew.
pub(super) async fn move_images_out_of_clusters(client: &Client) -> Result<()> {
    let definitions = Api::<CustomResourceDefinition>::all(client.clone());
    let name = definition(Kind::Cluster).name_any();
    let stored = definitions.get_opt(&name).await.map_err(api_error)?;
    if json!(stored).pointer(IMAGES).is_none() {
        return Ok(());
    }
    Fixture::define(client, Kind::Image).await?;
    let clusters = store::api(client, Kind::Cluster, None);
    for cluster in clusters
        .list(&Default::default())
        .await
        .map_err(api_error)?
    {
        if cluster.metadata.deletion_timestamp.is_some() {
            continue;
        }
        let api = Api::namespaced(client.clone(), &cluster.namespace().unwrap_or_default());
        let subject = store::subject_of(Kind::Cluster, &cluster);
        for image in images_of(&cluster).with_context(|| format!("cannot read {subject}"))? {
            if let Err(error) = unless_present(api.create(&Default::default(), &image).await)
                && !is_namespace_terminating(&error)
            {
                return Err(api_error(error).into());
            }
        }
    }
    Ok(())
}

/// The list holds the oldest first, and no times.
fn images_of(stored: &DynamicObject) -> Result<Vec<Image>> {
    let listed = stored.data["status"]["images"].clone();
    let archives: Option<Vec<LoadedImage>> = serde_json::from_value(listed)?;
    let created = stored
        .creation_timestamp()
        .context("it has no creation time")?;
    // An Image needs only its Cluster's metadata, and a spec that cannot be read must not keep the hub from starting.
    let any_spec = json!({"release": "any", "controlPlane": {"hosts": {}}});
    let cluster = serde_json::from_value(json!({"metadata": stored.metadata, "spec": any_spec}))?;
    let mut images = Vec::new();
    for (seconds, archive) in (0..).zip(archives.unwrap_or_default()) {
        let loaded = created.0 + SignedDuration::from_secs(seconds);
        images.push(Image::of(&cluster, archive, loaded));
    }
    Ok(images)
}

fn is_namespace_terminating(error: &kube::Error) -> bool {
    let kube::Error::Api(status) = error else {
        return false;
    };
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    causes.any(|cause| cause.reason == "NamespaceTerminating")
}

#[cfg(test)]
mod tests {
    use windlass_api::Digest;

    use super::*;

    #[test]
    fn images_keep_their_order_even_if_the_spec_cannot_be_read() {
        let archive = |byte| json!({"sha256": Digest([byte; 32]), "size": 1, "names": ["app"]});
        let stored = json!({
            "metadata": {"namespace": "team", "name": "edge", "creationTimestamp": "1970-01-01T00:00:00Z"},
            "spec": {"release": 7},
            "status": {"images": [archive(2), archive(1)]},
        });
        let images = images_of(&serde_json::from_value(stored).unwrap()).unwrap();
        let order = |image: &Image| {
            (
                image.spec.loaded.as_second(),
                image.spec.archive.sha256.0[0],
            )
        };
        assert_eq!(
            images.iter().map(order).collect::<Vec<_>>(),
            [(0, 2), (1, 1)]
        );
    }
}
