//! Refusing the certificates of revoked kubeconfigs and of removed workers. Kubernetes itself never takes one back.
//!
//! The API server's first authorizers are webhooks, whose match conditions pick out exactly those callers. It reads
//! them again whenever their file changes. The webhook only ever says no, and while it is away the API server does.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::time::Duration;

use http::header::{CONTENT_TYPE, HeaderValue};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use windlass_api::protocol::Identity;
use windlass_api::{CredentialId, Name, Version};
use windlass_linux::Task;
use windlass_linux::files::{self, PRIVATE};
use windlass_pki::keys::{self, Bearer};
use windlass_pki::tls;

use super::definition::ControlPlane;
use crate::error::Result;

/// How many names go in one expression, which may have 100,000 characters.
const CHUNK: usize = 1000;

/// Whom an API server is to refuse.
pub struct Revocations {
    /// The IDs of kubeconfigs.
    pub credentials: BTreeSet<CredentialId>,
    /// The only Nodes whose kubelets and kube-proxies it is not to refuse.
    pub nodes: BTreeSet<Name>,
}

/// The webhook, on a port of this host's loopback.
pub struct Refuser {
    port: u16,
    _server: Task,
}

impl Refuser {
    /// Starts it, with certificates from a cluster's `authority` that last for `life`.
    pub async fn start(authority: &Identity, life: Duration) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        let mut server = tls::Server::new(authority, tls::signed_by(&authority.certificate)?);
        let bearer = Bearer {
            addresses: vec![Ipv4Addr::LOCALHOST.into()],
            ..Bearer::user("windlass:revocation").lasting(life)
        };
        let serve = async move {
            let mut calls = JoinSet::new();
            loop {
                if let Ok((stream, _)) = listener.accept().await
                    && let Ok(config) = server.config(&bearer)
                {
                    calls.spawn(refuse(stream, config.into()));
                } else {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                while calls.try_join_next().is_some() {}
            }
        };
        Ok(Self {
            port,
            _server: Task::spawn(serve),
        })
    }
}

async fn refuse(stream: TcpStream, acceptor: TlsAcceptor) -> anyhow::Result<()> {
    let stream = tokio::time::timeout(Duration::from_secs(5), acceptor.accept(stream)).await??;
    let answer = hyper::service::service_fn(deny);
    let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), answer);
    Ok(connection.await?)
}

// As an async closure, this makes rustc 1.95 panic in incremental builds.
async fn deny(_: http::Request<Incoming>) -> Result<http::Response<String>, Infallible> {
    let status =
        json!({"allowed": false, "denied": true, "reason": "these credentials have been revoked"});
    let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "status": status});
    let mut response = http::Response::new(review.to_string());
    let json = HeaderValue::from_static("application/json");
    response.headers_mut().insert(CONTENT_TYPE, json);
    Ok(response)
}

impl ControlPlane {
    /// Tells the API server, which is of that version, whom to refuse. It must come after [`Self::prepare`].
    pub fn revoke(
        &self,
        refuser: &Refuser,
        kubernetes: Version,
        revocations: &Revocations,
    ) -> Result<()> {
        let secret = |name| self.secrets().join(name);
        let port = refuser.port;
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "agent",
            "contexts": [{"name": "agent", "context": {"cluster": "agent", "user": "agent"}}],
            "clusters": [{"name": "agent", "cluster": {"server": format!("https://127.0.0.1:{port}"), "certificate-authority": secret("ca.crt")}}],
            "users": [{"name": "agent", "user": {"client-certificate": secret("kubelet-client.crt"), "client-key": secret("kubelet-client.key")}}],
        });
        let path = secret("revocation.kubeconfig");
        files::write(&path, kubeconfig.to_string(), PRIVATE)?;
        let mut authorizers = Vec::new();
        for (index, list) in conditions(revocations).iter().enumerate() {
            let list: Vec<_> = list
                .iter()
                .map(|test| json!({"expression": test}))
                .collect();
            // The port is in the name, so that a new one has the API server read the kubeconfig again.
            authorizers.push(
                json!({"type": "Webhook", "name": format!("revoked-{port}-{index}"), "webhook": {
                    "timeout": "3s",
                    "failurePolicy": "Deny",
                    "subjectAccessReviewVersion": "v1",
                    "matchConditionSubjectAccessReviewVersion": "v1",
                    "connectionInfo": {"type": "KubeConfigFile", "kubeConfigFile": path},
                    "matchConditions": list,
                }}),
            );
        }
        authorizers.push(json!({"type": "Node", "name": "node"}));
        authorizers.push(json!({"type": "RBAC", "name": "rbac"}));
        // The API server of the minor version before must be able to read it too.
        let version = if kubernetes >= Version(1, 33, 0) {
            "v1"
        } else {
            "v1beta1"
        };
        let config = json!({
            "apiVersion": format!("apiserver.config.k8s.io/{version}"),
            "kind": "AuthorizationConfiguration",
            "authorizers": authorizers,
        });
        files::write(&self.authorization(), config.to_string(), PRIVATE)?;
        Ok(())
    }
}

/// A caller is refused if it meets all the conditions of any one list.
fn conditions(Revocations { credentials, nodes }: &Revocations) -> Vec<Vec<String>> {
    let any_name = |test: String| format!("([request.user] + request.groups).exists(name, {test})");
    let is_among = |names: &[String]| any_name(format!("name in {}", json!(names)));
    let nodes: Vec<_> = nodes.iter().map(keys::node_user).collect();
    let mut is_removed_worker = vec![any_name("name.startsWith('system:node:')".into())];
    for chunk in nodes.chunks(CHUNK) {
        is_removed_worker.push(format!("!{}", is_among(chunk)));
    }
    let mut lists = vec![is_removed_worker];
    let groups: Vec<_> = credentials
        .iter()
        .map(|id| keys::credential_group(*id))
        .collect();
    for chunk in groups.chunks(CHUNK) {
        lists.push(vec![is_among(chunk)]);
    }
    lists
}
