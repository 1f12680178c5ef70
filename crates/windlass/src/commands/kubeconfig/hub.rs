//! `kubeconfig --hub`: credentials for the store, and the roles that go with them.

use std::net::{Ipv4Addr, SocketAddrV4};

use anyhow::{Context, Result};
use clap::ValueEnum;
use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use serde_json::{Value, json};
use windlass_api::Name;
use windlass_api::hubs::Standing;
use windlass_api::objects::YEAR;
use windlass_api::operator::{CredentialsQuery, STORE_NAME};
use windlass_client::issued::{self, Audience};
use windlass_client::kubernetes::{api_error, read_kubeconfig};
use windlass_pki::keys::{self, Bearer, sha256};

use crate::home::{Home, Runner, variables};
use crate::session::{CLUSTER_NAME, Scope, Session};
use crate::ui::{note, refuse};

const RBAC: &str = "rbac.authorization.k8s.io";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Role {
    /// Sees a namespace's objects, and none of its secrets
    Viewer,
    /// Changes them, and administers its clusters
    Operator,
    /// Does anything, in every namespace
    Admin,
    /// Has no role any more
    None,
}

/// It leads straight to the store, so it works on this machine even while the hub is down. For a store that is not
/// this machine's own, it is the kubeconfig in use.
pub async fn for_administrator(home: &Home, session: &Session) -> Result<Value> {
    let is_elsewhere = std::env::var_os(variables::KUBECONFIG).is_some();
    let site = match home.site() {
        Ok(Some(site)) if site.runner != Runner::User && !is_elsewhere => site,
        _ => {
            let in_use = read_kubeconfig(&home.store_kubeconfig()?)?;
            return Ok(serde_json::from_str(&in_use)?);
        }
    };
    let authority = home.load_store_keys()?.cluster;
    let bearer = Bearer::member("admin", keys::ADMINS).valid_for(YEAR);
    let identity = issued::issue(
        &session.client,
        Audience::Hub,
        (Default::default(), &authority),
        &bearer,
    )
    .await?;
    let server = SocketAddrV4::new(Ipv4Addr::LOCALHOST, site.api_port);
    let ca = &authority.certificate;
    Ok(keys::kubeconfig(CLUSTER_NAME, server, ca, &identity))
}

/// It leads to the store through the hub's port, so it works from other machines.
pub async fn for_team(
    scope: &Scope,
    session: &Session,
    query: CredentialsQuery,
    account: Option<Name>,
    role: Option<Role>,
) -> Result<Value> {
    scope.home.site_with_store("issue credentials")?;
    let authority = scope.home.load_store_keys()?.cluster;
    let namespace = scope.namespace();
    let Some(name) = account.as_ref().map(Name::to_string).or(query.user) else {
        refuse!("with --hub, --ttl needs --user or --service-account");
    };
    // Whatever can be refused comes before a certificate is on record.
    let mut subject = json!({"kind": "User", "name": name});
    let mut token = None;
    if account.is_some() {
        subject = json!({"kind": "ServiceAccount", "name": name, "namespace": namespace});
        token = Some(create_token(session, &name, query.seconds).await?);
    }
    if let Some(role) = role {
        bind(session, &namespace, subject, role).await?;
    }
    let mut bearer = Bearer::user(name).valid_for(query.seconds);
    bearer.groups = query.groups;
    let identity = match token {
        // The token takes the place of this.
        Some(_) => keys::issue(&authority, &bearer)?,
        None => {
            issued::issue(
                &session.client,
                Audience::Hub,
                (Default::default(), &authority),
                &bearer,
            )
            .await?
        }
    };
    let (server, _) = session.hub_address()?;
    let mut kubeconfig = keys::kubeconfig(CLUSTER_NAME, &server, &authority.certificate, &identity);
    kubeconfig["clusters"][0]["cluster"]["tls-server-name"] = STORE_NAME.into();
    kubeconfig["contexts"][0]["context"]["namespace"] = json!(namespace);
    if let Some(token) = token {
        kubeconfig["users"][0]["user"] = json!({"token": token});
    }
    let others = session
        .hubs()
        .into_iter()
        .filter(|hub| hub.advertise != server);
    for hub in others {
        add_context(&mut kubeconfig, &hub);
    }
    Ok(kubeconfig)
}

/// Adds a context like the first, for another hub. Commands try each; kubectl takes the one that it is told to.
fn add_context(kubeconfig: &mut Value, hub: &Standing) {
    let name = json!(format!("{CLUSTER_NAME}-{}", hub.node));
    let (mut cluster, mut context) = (
        kubeconfig["clusters"][0].clone(),
        kubeconfig["contexts"][0].clone(),
    );
    cluster["name"] = name.clone();
    cluster["cluster"]["server"] = format!("https://{}", hub.advertise).into();
    context["name"] = name.clone();
    context["context"]["cluster"] = name;
    for (list, entry) in [("clusters", cluster), ("contexts", context)] {
        if let Some(entries) = kubeconfig[list].as_array_mut() {
            entries.push(entry);
        }
    }
}

/// Deleting the service account ends the token.
async fn create_token(session: &Session, name: &str, seconds: u32) -> Result<String> {
    let accounts = session.api::<ServiceAccount>();
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}});
    accounts
        .patch(
            name,
            &PatchParams::apply("windlass"),
            &Patch::Apply(account),
        )
        .await
        .map_err(api_error)?;
    let request = json!({"spec": {"audiences": [], "expirationSeconds": seconds}});
    let request: TokenRequest = serde_json::from_value(request)?;
    let answer = accounts
        .create_token_request(name, &Default::default(), &request)
        .await;
    let status = json!(answer.map_err(api_error)?.status);
    let token = status["token"].as_str();
    Ok(token.context("the store gives no token")?.into())
}

/// Takes away the roles that an earlier call has given.
async fn bind(session: &Session, namespace: &Name, subject: Value, wanted: Role) -> Result<()> {
    let who = &subject["name"];
    let digest = sha256(subject.to_string().as_bytes()).to_string();
    for (role, kind, rights) in [
        (Role::Admin, "ClusterRoleBinding", "cluster-admin"),
        (Role::Operator, "RoleBinding", "windlass-operator"),
        (Role::Viewer, "RoleBinding", "windlass-viewer"),
    ] {
        let client = session.client.clone();
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(RBAC, "v1", kind));
        let (bindings, reach): (Api<DynamicObject>, String) = match role {
            Role::Admin => (Api::all_with(client, &resource), "every namespace".into()),
            _ => (
                Api::namespaced_with(client, namespace.as_str(), &resource),
                format!("the namespace {namespace}"),
            ),
        };
        let name = format!("{rights}-{digest:.10}");
        if role == wanted {
            let binding = Patch::Apply(json!({
                "apiVersion": resource.api_version, "kind": kind, "metadata": {"name": name},
                "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": rights},
                "subjects": [subject],
            }));
            let by_user = PatchParams::apply("windlass");
            let applied = bindings.patch(&name, &by_user, &binding).await;
            applied.map_err(api_error)?;
            note(format!("{who} is {rights} in {reach}."));
        } else if bindings.get_opt(&name).await.map_err(api_error)?.is_some() {
            let deleted = bindings.delete(&name, &Default::default()).await;
            deleted.map_err(api_error)?;
            note(format!("{who} is no longer {rights} in {reach}."));
        }
    }
    Ok(())
}
