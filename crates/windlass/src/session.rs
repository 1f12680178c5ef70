//! A command's connection to the store and the hub.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DynamicObject, ListParams};
use kube::config::Kubeconfig;
use kube::{Api, Client};
use windlass_agent::client::{credentials, follow, has_status, plain, read_kubeconfig};
use windlass_api::objects::Flaw;
use windlass_api::operator::{ADDRESS_KEY, AUTHORITY_KEY, HUB};
use windlass_api::protocol::Identity;
use windlass_api::{HubAddress, Kind, Name, SYSTEM_NAMESPACE, Subject, closest};
use windlass_hub::store;
use windlass_plan::Objects;
use windlass_system::keys;
use windlass_system::tls::{HubClient, send};

use crate::home::{Home, KUBECONFIG_VARIABLE};

/// Where a command is to act.
#[derive(Clone)]
pub struct Place {
    pub home: Home,
    pub namespace: Option<Name>,
}

fn namespace_of_team() -> Option<Name> {
    let kubeconfig = Kubeconfig::read_from(std::env::var_os(KUBECONFIG_VARIABLE)?).ok()?;
    let context = kubeconfig
        .contexts
        .into_iter()
        .find(|it| Some(&it.name) == kubeconfig.current_context.as_ref());
    let context = context?
        .context
        .filter(|context| context.cluster == "windlass-hub")?;
    context
        .namespace
        .filter(|namespace| namespace != "default")?
        .parse()
        .ok()
}

impl Place {
    /// Without a namespace, it takes that of a team's kubeconfig.
    pub fn find(namespace: Option<Name>) -> Result<Self> {
        Ok(Self {
            home: Home::find()?,
            namespace: namespace.or_else(namespace_of_team),
        })
    }

    pub fn namespace(&self) -> Name {
        self.namespace.clone().unwrap_or(Name::fixed("default"))
    }

    /// A session that, for a user who may not see every namespace, keeps to this one.
    pub async fn open(&self) -> Result<Session> {
        let session = Session {
            namespace: self.namespace(),
            ..Session::open(&self.home).await?
        };
        if session.is_paused() {
            crate::output::note(
                "warning: the hub has been restored, and does nothing until `windlass hub resume`",
            );
        }
        Ok(session)
    }

    pub fn subject(&self, kind: Kind, name: &Name) -> Subject {
        Subject::new(kind, Some(&self.namespace()), name)
    }
}

pub struct Session {
    pub client: Client,
    /// What the hub has published about itself.
    sign: BTreeMap<String, String>,
    namespace: Name,
    identity: Identity,
    token: Option<String>,
}

/// All that is in the store.
#[derive(Default)]
pub struct Snapshot {
    pub objects: Objects,
    pub unreadable: BTreeMap<Subject, Flaw>,
}

impl Snapshot {
    pub fn put(&mut self, kind: Kind, stored: DynamicObject) {
        let subject = store::subject_of(kind, &stored);
        self.remove(&subject);
        match store::read(kind, stored) {
            Ok(object) => self.objects.insert(object),
            Err(flaw) => drop(self.unreadable.insert(subject, flaw)),
        }
    }

    pub fn remove(&mut self, subject: &Subject) {
        self.objects.remove(subject);
        self.unreadable.remove(subject);
    }

    pub fn contains(&self, subject: &Subject) -> bool {
        self.objects.metadata(subject).is_some() || self.unreadable.contains_key(subject)
    }
}

impl Session {
    pub async fn open(home: &Home) -> Result<Self> {
        let path = home.store_kubeconfig()?;
        let opened = async {
            let kubeconfig = read_kubeconfig(&path)?;
            let client = follow(path.clone()).await?;
            let sign = Api::<ConfigMap>::namespaced(client.clone(), SYSTEM_NAMESPACE)
                .get(HUB)
                .await
                .map_err(plain)?;
            let (identity, token) = credentials(&kubeconfig).await?;
            // The hub takes no connection without a key, so a user who has only a token brings one that means nothing.
            let identity = identity.map_or_else(|| keys::new_authority("windlass"), Ok)?;
            anyhow::Ok(Self {
                client,
                namespace: namespace_of_team().unwrap_or(Name::fixed("default")),
                sign: sign.data.unwrap_or_default(),
                identity,
                token,
            })
        };
        let opened = tokio::time::timeout(Duration::from_secs(15), opened)
            .await
            .unwrap_or_else(|_| Err(anyhow!("no answer")));
        opened.map_err(|error| match (error.root_cause().to_string(), path.display()) {
            (cause, _) if path == home.hub_kubeconfig() => anyhow!("the hub is not running ({cause}); run `windlass up`"),
            (cause, file) if cause == "Unauthorized" => anyhow!(
                "the credentials in {file} have expired, or are another hub's; ask for new ones from `windlass kubeconfig --hub`"
            ),
            (cause, file) => anyhow!("cannot reach a hub with {file}, which {KUBECONFIG_VARIABLE} names ({cause})"),
        })
    }

    /// Where the hub says that it is, and its authority.
    pub fn sign(&self) -> Result<(HubAddress, &str)> {
        let field = |key| {
            self.sign
                .get(key)
                .with_context(|| format!("the hub has published no {key}"))
        };
        Ok((field(ADDRESS_KEY)?.parse()?, field(AUTHORITY_KEY)?))
    }

    /// A client for what the store cannot answer.
    pub fn hub(&self) -> Result<HubClient> {
        let (address, authority) = self.sign()?;
        HubClient::new(&address, authority, &self.identity, self.token.as_deref())
    }

    /// Fails unless a hub is at work, so that statuses can be believed.
    pub async fn check_hub(&self) -> Result<()> {
        send(self.hub()?.get("ready").timeout(Duration::from_secs(5)))
            .await
            .map(drop)
    }

    pub fn is_paused(&self) -> bool {
        self.sign.contains_key(windlass_api::operator::PAUSED_KEY)
    }

    /// The objects of a kind that this user may see, and the way to them.
    pub async fn list(
        &self,
        kind: Kind,
        which: &ListParams,
    ) -> Result<Option<(Api<DynamicObject>, Vec<DynamicObject>)>> {
        for namespace in [None]
            .into_iter()
            .chain(kind.is_namespaced().then_some(Some(&self.namespace)))
        {
            let api = store::api(&self.client, kind, namespace);
            match api.list(which).await {
                Ok(list) => return Ok(Some((api, list.items))),

                Err(error)
                    if has_status(&error, 403)
                        && (namespace.is_none() || kind != Kind::Cluster) => {}
                Err(error) => return Err(plain(error)),
            }
        }
        Ok(None)
    }

    /// Each kind that this user may see, with the way to it.
    pub async fn kinds(&self) -> Result<Vec<(Kind, Api<DynamicObject>)>> {
        let one = &ListParams::default().limit(1);
        let probes = Kind::ALL
            .map(async |kind| anyhow::Ok(self.list(kind, one).await?.map(|(api, _)| (kind, api))));
        Ok(futures::future::try_join_all(probes)
            .await?
            .into_iter()
            .flatten()
            .collect())
    }

    pub async fn snapshot(&self) -> Result<Snapshot> {
        let (all, mut snapshot) = (&ListParams::default(), Snapshot::default());
        let lists =
            futures::future::try_join_all(Kind::ALL.map(|kind| self.list(kind, all))).await?;
        for (kind, list) in Kind::ALL.into_iter().zip(lists) {
            list.into_iter()
                .flat_map(|(_, items)| items)
                .for_each(|stored| snapshot.put(kind, stored));
        }
        Ok(snapshot)
    }

    /// An object that must exist. If it does not, the error says what does.
    pub async fn get(&self, subject: &Subject) -> Result<DynamicObject> {
        let name = subject.key.name.as_str();
        if let Some(stored) = store::api_of(&self.client, subject)
            .get_opt(name)
            .await
            .map_err(plain)?
        {
            return Ok(stored);
        }
        let all = self
            .list(subject.kind, &Default::default())
            .await?
            .map(|(_, all)| all)
            .unwrap_or_default();
        let keys: Vec<_> = all
            .iter()
            .map(|stored| store::subject_of(subject.kind, stored).key)
            .collect();
        let elsewhere = keys
            .iter()
            .find(|key| key.name == subject.key.name)
            .and_then(|key| key.namespace.as_ref());
        let hint = match (
            elsewhere,
            closest(name, keys.iter().map(|key| key.name.as_str())),
        ) {
            (Some(namespace), _) => format!(" here; try `-n {namespace}`"),
            (None, Some(near)) => format!("; did you mean {near}?"),
            (None, None) => format!("; `windlass get {}` lists them", subject.kind.plural()),
        };
        Err(anyhow!("{subject} does not exist{hint}"))
    }
}

/// The path of one part of an object in the hub's API.
pub fn path(subject: &Subject, part: &str) -> String {
    let namespace = subject.key.namespace_or_default();
    format!(
        "namespaces/{namespace}/{}/{}/{part}",
        subject.kind.plural(),
        subject.key.name
    )
}
