//! What a support bundle takes from inside a cluster, with the user's own kubeconfig for it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::Api;
use serde_json::json;
use windlass_api::Subject;
use windlass_client::kubernetes::{api_error, follow};

use super::redaction;
use crate::home::Home;
use crate::session::Session;
use crate::session::saved_kubeconfig;
use crate::ui::{Format, render};

/// The name and the text of each file. It issues a kubeconfig only if `may_issue`, so that a fleet's bundle issues none.
pub async fn fetch(
    session: &Session,
    home: &Home,
    cluster: &Subject,
    may_issue: bool,
) -> Result<[(&'static str, String); 2]> {
    if may_issue {
        session.save_kubeconfig(home, cluster).await?;
    }
    let kubeconfig = saved_kubeconfig(home, cluster);
    ensure!(
        kubeconfig.exists(),
        "there is no kubeconfig for it here; name the cluster to have one made"
    );
    let client = follow(kubeconfig).await?;
    let (nodes, pods) = (
        Api::<Node>::all(client.clone()),
        Api::<Pod>::namespaced(client, "kube-system"),
    );
    let all = Default::default();
    let listing = async { tokio::try_join!(nodes.list(&all), pods.list(&all)) };
    let listed = tokio::time::timeout(Duration::from_secs(10), listing).await;
    let (nodes, pods) = listed
        .context("its API does not answer")?
        .map_err(api_error)?;
    let text = |items| {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        render(&redaction::of_object(list), Format::Yaml)
    };
    Ok([
        ("nodes.yaml", text(json!(nodes.items))?),
        ("system-pods.yaml", text(json!(pods.items))?),
    ])
}
