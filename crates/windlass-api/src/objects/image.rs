//! `Image`.

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Cluster, Health};
use crate::{ClusterId, Digest, Meta, Reference};

/// An archive of images that every node of a cluster is to have. The hub creates it for `windlass image load`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "windlass.dev",
    version = "v1alpha1",
    kind = "Image",
    namespaced
)]
#[kube(status = "ImageStatus", derive = "PartialEq")]
#[kube(doc = "An archive of images that every node of a cluster is to have.")]
pub struct ImageSpec {
    /// The Cluster. The Image is deleted with it.
    pub cluster: Reference<ClusterId>,
    /// The archive.
    pub archive: LoadedImage,
    /// When it was loaded. Of two archives that hold one name, the later counts.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub loaded: Timestamp,
}

/// An image archive that the hub holds for a cluster's nodes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LoadedImage {
    /// The archive's digest.
    pub sha256: Digest,
    /// The archive's size in bytes.
    pub size: u64,
    /// The names of the images in it.
    pub names: Vec<String>,
}

/// Whether every node has an archive.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ImageStatus {
    #[serde(flatten)]
    pub health: Health,
}

impl Image {
    /// Its name follows from the cluster and the digest, so loading an archive twice makes one.
    pub fn of(cluster: &Cluster, archive: LoadedImage, loaded: Timestamp) -> Self {
        let digest = archive.sha256.to_string();
        let name = format!(
            "{}-{digest:.12}-{:.4}",
            cluster.name(),
            cluster.id().short()
        );
        let spec = ImageSpec {
            cluster: cluster.reference(),
            archive,
            loaded,
        };
        let mut image = Self::new(&name, spec);
        image.metadata.namespace = cluster.metadata.namespace.clone();
        image
    }
}
