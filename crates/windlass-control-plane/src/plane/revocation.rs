//! Refusing the certificates of revoked kubeconfigs and of removed workers. Kubernetes itself never takes one back.
//!
//! The API server's first authorizers are webhooks, whose match conditions pick out exactly those callers. It reads
//! them again whenever their file changes. The webhook only ever says no, and while it is away the API server does.
//!
//! In a cluster that sleeps when idle, one more is asked about each call of a user's. It only listens.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::path::Path;
use std::time::Duration;

use http::header::{CONTENT_TYPE, HeaderValue};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use windlass_api::protocol::Authority;
use windlass_api::{CredentialId, Name, Version};
use windlass_linux::Task;
use windlass_linux::files::{self, PRIVATE};
use windlass_pki::keys::{self, Bearer};
use windlass_pki::tls;

use super::definition::ControlPlane;
use super::users;
use crate::error::Result;

/// How many names go in one expression, which may have 100,000 characters.
const CHUNK: usize = 1000;
/// Where the webhook is told of a call, and is not asked to refuse it.
const CALLED: &str = "/called";

/// Whom an API server is to refuse.
pub struct Revocations {
    /// The IDs of kubeconfigs.
    pub credentials: BTreeSet<CredentialId>,
    /// The only Nodes whose kubelets and kube-proxies it is not to refuse.
    pub nodes: BTreeSet<Name>,
    /// Whether it is to tell of the calls of users.
    pub tells_of_users: bool,
}

/// The webhook, on a port of this host's loopback.
pub struct Refuser {
    port: u16,
    /// It changes whenever the API server tells of a user's call.
    pub calls: watch::Receiver<()>,
    _server: Task,
}

impl Refuser {
    /// Starts it, with certificates from a cluster's `authority` that last for `life`.
    pub async fn start(authority: &Authority, life: Duration) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        let mut server = tls::Server::new(&authority.signer, tls::signed_by(&authority.trusted)?);
        let bearer = Bearer {
            addresses: vec![Ipv4Addr::LOCALHOST.into()],
            ..Bearer::user("windlass:revocation").lasting(life)
        };
        let (called, calls) = watch::channel(());
        let serve = async move {
            let mut calls = JoinSet::new();
            loop {
                if let Ok((stream, _)) = listener.accept().await
                    && let Ok(config) = server.config(&bearer)
                {
                    calls.spawn(serve_one(stream, config.into(), called.clone()));
                } else {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                while calls.try_join_next().is_some() {}
            }
        };
        Ok(Self {
            port,
            calls,
            _server: Task::spawn(serve),
        })
    }
}

async fn serve_one(
    stream: TcpStream,
    acceptor: TlsAcceptor,
    called: watch::Sender<()>,
) -> anyhow::Result<()> {
    let stream = tokio::time::timeout(Duration::from_secs(5), acceptor.accept(stream)).await??;
    let service = hyper::service::service_fn(move |request| answer(request, called.clone()));
    let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
    Ok(connection.await?)
}

// As an async closure, this makes rustc 1.95 panic in incremental builds.
async fn answer(
    request: http::Request<Incoming>,
    called: watch::Sender<()>,
) -> Result<http::Response<String>, Infallible> {
    let status = if request.uri().path() == CALLED {
        called.send_replace(());
        json!({"allowed": false})
    } else {
        json!({"allowed": false, "denied": true, "reason": "these credentials have been revoked"})
    };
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
        let way_to = |file, path: &str| {
            let server = format!("https://127.0.0.1:{port}{path}");
            let kubeconfig = json!({
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": "agent",
                "contexts": [{"name": "agent", "context": {"cluster": "agent", "user": "agent"}}],
                "clusters": [{"name": "agent", "cluster": {"server": server, "certificate-authority": secret("ca.crt")}}],
                "users": [{"name": "agent", "user": {"client-certificate": secret("kubelet-client.crt"), "client-key": secret("kubelet-client.key")}}],
            });
            files::write(&secret(file), kubeconfig.to_string(), PRIVATE).map(|_| secret(file))
        };
        let to_refuse = way_to("revocation.kubeconfig", "")?;
        let mut authorizers = Vec::new();
        for (index, list) in conditions(revocations).iter().enumerate() {
            // The port is in the name, so that a new one has the API server read the kubeconfig again.
            authorizers.push(webhook(
                &format!("revoked-{port}-{index}"),
                &to_refuse,
                list,
            ));
        }
        if revocations.tells_of_users {
            let to_tell = way_to("called.kubeconfig", CALLED)?;
            let mut listener = webhook(&format!("called-{port}"), &to_tell, &users::conditions());
            for (field, value) in [
                ("failurePolicy", "NoOpinion"),
                ("timeout", "1s"),
                ("unauthorizedTTL", "1s"),
            ] {
                listener["webhook"][field] = value.into();
            }
            authorizers.push(listener);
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

fn webhook(name: &str, kubeconfig: &Path, conditions: &[String]) -> Value {
    let conditions = Vec::from_iter(conditions.iter().map(|test| json!({"expression": test})));
    json!({"type": "Webhook", "name": name, "webhook": {
        "timeout": "3s",
        "failurePolicy": "Deny",
        "subjectAccessReviewVersion": "v1",
        "matchConditionSubjectAccessReviewVersion": "v1",
        "connectionInfo": {"type": "KubeConfigFile", "kubeConfigFile": kubeconfig},
        "matchConditions": conditions,
    }})
}

/// A caller is refused if it meets all the conditions of any one list.
fn conditions(
    Revocations {
        credentials, nodes, ..
    }: &Revocations,
) -> Vec<Vec<String>> {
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
