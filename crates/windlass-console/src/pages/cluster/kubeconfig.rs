//! Downloading a kubeconfig. Each is issued afresh, so this is a write.

use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use windlass_api::operator::CredentialsQuery;
use windlass_client::kubeconfig_name;

use crate::html::Answer;
use crate::visit::{Target, Visitor};

/// It lies in a folder of downloads, and must not long outlast its user's role.
const SECONDS: u32 = 8 * 3600;

pub(crate) async fn kubeconfig(
    visitor: Visitor,
    Target(cluster): Target,
) -> Answer<impl IntoResponse> {
    let query = CredentialsQuery {
        user: None,
        groups: Vec::new(),
        seconds: SECONDS,
    };
    let kubeconfig = visitor
        .connection(None)
        .await?
        .credentials(&cluster, &query)
        .await?;
    let disposition = format!("attachment; filename=\"{}\"", kubeconfig_name(&cluster.key));
    let headers = [
        (CONTENT_TYPE, "application/yaml".into()),
        (CONTENT_DISPOSITION, disposition),
    ];
    Ok((headers, serde_saphyr::to_string(&kubeconfig)?))
}
