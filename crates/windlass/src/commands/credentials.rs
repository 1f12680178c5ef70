//! `kubeconfig`: for an administrator, for a named user for a while, or for a machine.

use anyhow::{Context, Result, bail};
use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use serde_json::{Value, json};
use windlass_agent::client::{plain, read_kubeconfig};
use windlass_api::objects::YEAR;
use windlass_api::operator::{CredentialsQuery, STORE_NAME};
use windlass_api::protocol::ClusterKeys;
use windlass_api::{Kind, Name};
use windlass_hub::issued::{
    Audience, {self},
};
use windlass_system::files;
use windlass_system::keys::{
    Bearer, sha256, {self},
};
use windlass_system::tls::send;

use super::access;
use crate::arguments::{Format, Kubeconfig, Role};
use crate::output::{BadInput, note, print, render};
use crate::session::{Place, Session, path};

const WORKING_DAY: u32 = 8 * 3600;

pub async fn run(
    place: Place,
    Kubeconfig {
        target,
        user,
        groups,
        service_account,
        role,
        ttl,
        list,
        revoke,
    }: Kubeconfig,
) -> Result<()> {
    let session = place.open().await?;
    if list || revoke.is_some() {
        return super::issued::run(&place, &session, target.cluster, revoke).await;
    }
    let is_for_own_store = std::env::var_os(crate::home::KUBECONFIG_VARIABLE).is_none()
        && place.home.site_with_store("").is_ok();
    let is_plain = user.is_none() && service_account.is_none() && ttl.is_none();
    let query = CredentialsQuery {
        user,
        groups,
        seconds: ttl.map_or(WORKING_DAY, |ttl| ttl.as_secs() as u32),
    };
    query
        .refusal()
        .map_or(Ok(()), |refusal| Err(BadInput(refusal)))?;
    let kubeconfig: Value = match target
        .cluster
        .map(|name| place.subject(Kind::Cluster, &name))
    {
        Some(_) if role.is_some() || service_account.is_some() => {
            bail!(BadInput(
                "--role and --service-account go with --hub".into()
            ))
        }
        Some(cluster) if is_plain => access::issue(&session, &cluster, None)
            .await?
            .context("the hub gives none")?,
        Some(cluster) => {
            send(
                session
                    .hub()?
                    .post(&path(&cluster, "credentials"))
                    .json(&query),
            )
            .await?
            .json()
            .await?
        }
        None if is_plain && is_for_own_store => for_administrator(&place, &session).await?,
        None if is_plain => {
            serde_json::from_str(&read_kubeconfig(&place.home.store_kubeconfig()?)?)?
        }
        None => {
            let seconds = if ttl.is_none() && service_account.is_some() {
                10 * YEAR
            } else {
                query.seconds
            };
            for_store(
                &place,
                &session,
                CredentialsQuery { seconds, ..query },
                service_account,
                role,
            )
            .await?
        }
    };
    print(render(&kubeconfig, Format::Yaml)?);
    Ok(())
}

/// It leads straight to the store, so it works on this machine even while the hub is down.
async fn for_administrator(place: &Place, session: &Session) -> Result<Value> {
    let store: ClusterKeys =
        files::load(&place.home.store_keys())?.context("the store has no keys")?;
    let bearer = Bearer::member("admin", keys::ADMINS).valid_for(YEAR);
    let identity = issued::issue(&session.client, Audience::Hub, &store.cluster, &bearer).await?;
    let server = std::net::SocketAddrV4::new(
        std::net::Ipv4Addr::LOCALHOST,
        place.home.existing_site()?.api_port,
    );
    Ok(keys::kubeconfig(
        "windlass-hub",
        server,
        &store.cluster.certificate,
        &identity,
    ))
}

/// It leads to the store through the hub's port, so it works from other machines.
async fn for_store(
    place: &Place,
    session: &Session,
    query: CredentialsQuery,
    account: Option<Name>,
    role: Option<Role>,
) -> Result<Value> {
    place.home.site_with_store("issue credentials")?;
    let store: ClusterKeys =
        files::load(&place.home.store_keys())?.context("the store has no keys")?;
    let (subject, name) = match (&account, &query.user) {
        (Some(name), _) => (
            json!({"kind": "ServiceAccount", "name": name, "namespace": place.namespace()}),
            name.to_string(),
        ),
        (None, Some(name)) => (json!({"kind": "User", "name": name}), name.clone()),
        (None, None) => bail!(BadInput(
            "with --hub, --ttl needs --user or --service-account".into()
        )),
    };
    // Whatever can be refused comes before a certificate is on record.
    let token = match &account {
        Some(account) => Some(token(place, session, account, query.seconds).await?),
        None => None,
    };
    if let Some(role) = role {
        bind(place, session, subject, role).await?;
    }
    let bearer = Bearer {
        groups: query.groups,
        ..Bearer::user(name)
    }
    .valid_for(query.seconds);
    let identity = match account {
        // Its token takes the place of this.
        Some(_) => keys::issue(&store.cluster, &bearer)?,
        None => issued::issue(&session.client, Audience::Hub, &store.cluster, &bearer).await?,
    };
    let mut kubeconfig = keys::kubeconfig(
        "windlass-hub",
        session.sign()?.0,
        &store.cluster.certificate,
        &identity,
    );
    kubeconfig["clusters"][0]["cluster"]["tls-server-name"] = STORE_NAME.into();
    kubeconfig["contexts"][0]["context"]["namespace"] = json!(place.namespace());
    if let Some(token) = token {
        kubeconfig["users"][0]["user"] = json!({"token": token});
    }
    Ok(kubeconfig)
}

/// Deleting the service account ends the token.
async fn token(place: &Place, session: &Session, name: &Name, seconds: u32) -> Result<String> {
    let accounts =
        Api::<ServiceAccount>::namespaced(session.client.clone(), place.namespace().as_str());
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}});
    accounts
        .patch(
            name.as_str(),
            &PatchParams::apply("windlass"),
            &Patch::Apply(account),
        )
        .await
        .map_err(plain)?;
    let request: TokenRequest =
        serde_json::from_value(json!({"spec": {"audiences": [], "expirationSeconds": seconds}}))?;
    let answer = accounts
        .create_token_request(name.as_str(), &Default::default(), &request)
        .await
        .map_err(plain)?;
    Ok(json!(answer.status)["token"]
        .as_str()
        .context("the store gives no token")?
        .into())
}

/// Takes away the roles that an earlier call has given.
async fn bind(place: &Place, session: &Session, subject: Value, wanted: Role) -> Result<()> {
    const GROUP: &str = "rbac.authorization.k8s.io";
    for (role, kind, rights) in [
        (Role::Admin, "ClusterRoleBinding", "cluster-admin"),
        (Role::Operator, "RoleBinding", "windlass-operator"),
        (Role::Viewer, "RoleBinding", "windlass-viewer"),
    ] {
        let (client, resource) = (
            session.client.clone(),
            ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, "v1", kind)),
        );
        let (bindings, scope) = match role {
            Role::Admin => (
                Api::<DynamicObject>::all_with(client, &resource),
                "every namespace".into(),
            ),
            _ => (
                Api::namespaced_with(client, place.namespace().as_str(), &resource),
                format!("the namespace {}", place.namespace()),
            ),
        };
        let name = format!(
            "{rights}-{:.10}",
            sha256(subject.to_string().as_bytes()).to_string()
        );
        if role == wanted {
            let binding = json!({
                "apiVersion": resource.api_version, "kind": kind, "metadata": {"name": name},
                "roleRef": {"apiGroup": GROUP, "kind": "ClusterRole", "name": rights},
                "subjects": [subject],
            });
            bindings
                .patch(
                    &name,
                    &PatchParams::apply("windlass"),
                    &Patch::Apply(binding),
                )
                .await
                .map_err(plain)?;
            note(format_args!("{} is {rights} in {scope}.", subject["name"]));
        } else if bindings.get_opt(&name).await.map_err(plain)?.is_some() {
            bindings
                .delete(&name, &Default::default())
                .await
                .map_err(plain)?;
            note(format_args!(
                "{} is no longer {rights} in {scope}.",
                subject["name"]
            ));
        }
    }
    Ok(())
}
