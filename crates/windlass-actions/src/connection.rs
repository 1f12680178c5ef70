//! Connecting to the store and the hub, and reading objects.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use futures::{StreamExt, stream};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, Client, Resource};
use windlass_api::hubs::Standing;
use windlass_api::operator::{ADDRESS_KEY, AUTHORITY_KEY, HUB, HUBS_KEY, PAUSED_KEY};
use windlass_api::protocol::Identity;
use windlass_api::{HubAddress, Kind, Name, SYSTEM_NAMESPACE, Subject, closest};
use windlass_client::hub::{HubClient, send};
use windlass_client::kubernetes::{api_error, has_status};
use windlass_client::store;
use windlass_explain::Snapshot;
use windlass_pki::keys;

/// One user's way to the store and the hub.
#[derive(Clone)]
pub struct Connection {
    /// The store.
    pub client: Client,
    /// The namespace that is meant, and that a user keeps to who may not see them all.
    pub namespace: Name,
    /// Where to call the hub, if not at the address that it has published.
    pub shortcut: Option<HubAddress>,
    /// The ConfigMap in which the hub says where it is.
    published: BTreeMap<String, String>,
    identity: Identity,
    token: Option<String>,
}

/// The objects of a kind that a user may see, and the way to them.
type Listing = (Api<DynamicObject>, Vec<DynamicObject>);

async fn read_published(client: &Client) -> Result<BTreeMap<String, String>> {
    let config_maps = Api::<ConfigMap>::namespaced(client.clone(), SYSTEM_NAMESPACE);
    let published = config_maps.get(HUB).await.map_err(api_error)?;
    Ok(published.data.unwrap_or_default())
}

impl Connection {
    /// `client` has the user's credentials for the store. The hub is shown their certificate, or else their token.
    pub async fn open(
        client: Client,
        identity: Option<Identity>,
        token: Option<String>,
    ) -> Result<Self> {
        let published = read_published(&client).await?;
        // The hub takes no connection without a key, so a user who has only a token brings one that means nothing.
        let identity = identity.map_or_else(|| keys::new_authority("windlass"), Ok)?;
        Ok(Self {
            client,
            namespace: Name::fixed("default"),
            shortcut: None,
            published,
            identity,
            token,
        })
    }

    /// Where the hub says that it is, and its authority.
    pub fn hub_address(&self) -> Result<(HubAddress, &str)> {
        let field = |key| {
            let value = self.published.get(key);
            value.with_context(|| format!("the hub has published no {key}"))
        };
        Ok((field(ADDRESS_KEY)?.parse()?, field(AUTHORITY_KEY)?))
    }

    /// How each hub stood when this was opened. A hub that has always been alone lists none.
    pub fn hubs(&self) -> Vec<Standing> {
        let listed = self.published.get(HUBS_KEY);
        listed
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default()
    }

    /// The same connection, with what the hub has published since.
    pub async fn again(&self) -> Result<Self> {
        Ok(Self {
            published: read_published(&self.client).await?,
            ..self.clone()
        })
    }

    /// A client for what the store cannot answer.
    pub fn hub(&self) -> Result<HubClient> {
        let (address, authority) = self.hub_address()?;
        let token = self.token.as_deref();
        let address = self.shortcut.as_ref().unwrap_or(&address);
        Ok(HubClient::new(address, authority, &self.identity, token)?)
    }

    /// Fails unless a hub is at work, so that statuses can be believed.
    pub async fn check_hub(&self) -> Result<()> {
        send(self.hub()?.get("ready").timeout(Duration::from_secs(5))).await?;
        Ok(())
    }

    /// Whether the hub had been restored, and not yet resumed, when this was opened.
    pub fn is_paused(&self) -> bool {
        self.published.contains_key(PAUSED_KEY)
    }

    /// The objects of one kind in the namespace that is meant.
    pub fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), self.namespace.as_str())
    }

    /// Nothing, for a kind that this user may not see.
    async fn list(&self, kind: Kind, which: &ListParams) -> Result<Option<Listing>> {
        let mut api = store::api(&self.client, kind, None);
        let mut answer = api.list(which).await;
        if kind.is_namespaced() && answer.as_ref().is_err_and(|error| has_status(error, 403)) {
            api = store::api(&self.client, kind, Some(&self.namespace));
            answer = api.list(which).await;
        }
        match answer {
            Ok(list) => Ok(Some((api, list.items))),
            Err(error) if has_status(&error, 404) => bail!(
                "the hub does not know the kind {kind:?}; run `windlass hub upgrade` from this binary"
            ),
            Err(error) if has_status(&error, 403) && kind != Kind::Cluster => Ok(None),
            Err(error) => Err(api_error(error).into()),
        }
    }

    /// Fails if the store does not have this kind.
    pub async fn require(&self, kind: Kind) -> Result<()> {
        self.list(kind, &ListParams::default().limit(1)).await?;
        Ok(())
    }

    /// Each kind that this user may see, with the way to it.
    pub async fn kinds(&self) -> Result<Vec<(Kind, Api<DynamicObject>)>> {
        let one = ListParams::default().limit(1);
        let lists = try_join_all(Kind::ALL.map(|kind| self.list(kind, &one))).await?;
        let all = Kind::ALL.into_iter().zip(lists);
        Ok(all
            .filter_map(|(kind, listing)| Some((kind, listing?.0)))
            .collect())
    }

    /// Every object that this user may see.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        self.snapshot_of(&Kind::ALL.map(|kind| (kind, ListParams::default())))
            .await
    }

    /// Some of the objects of some kinds.
    pub async fn snapshot_of(&self, kinds: &[(Kind, ListParams)]) -> Result<Snapshot> {
        let lists = try_join_all(kinds.iter().map(|(kind, which)| self.list(*kind, which))).await?;
        let mut snapshot = Snapshot::default();
        for (&(kind, _), listing) in kinds.iter().zip(lists) {
            let Some((_, items)) = listing else {
                snapshot.hidden.insert(kind);
                continue;
            };
            for stored in items {
                snapshot.put(store::subject_of(kind, &stored), store::read(kind, stored));
            }
        }
        Ok(snapshot)
    }

    /// Adds these objects, what they wait for, what that waits for, and so on. Nothing else is read.
    pub async fn add_with_causes(
        &self,
        snapshot: &mut Snapshot,
        subjects: Vec<Subject>,
    ) -> Result<()> {
        let mut seen = BTreeSet::new();
        let mut next = subjects;
        while !next.is_empty() {
            next.retain(|subject| seen.insert(subject.clone()));
            let missing = Vec::from_iter(next.iter().filter(|subject| !snapshot.contains(subject)));
            let get = async |subject: &Subject| {
                let api = store::api_of(&self.client, subject);
                (
                    subject.clone(),
                    api.get_opt(subject.key.name.as_str()).await,
                )
            };
            let mut answers = stream::iter(missing).map(get).buffer_unordered(16);
            while let Some((subject, answer)) = answers.next().await {
                match answer {
                    Err(error) if has_status(&error, 403) => {
                        snapshot.hidden.insert(subject.kind);
                    }
                    answer => {
                        if let Some(stored) = answer.map_err(api_error)? {
                            snapshot.put(subject.clone(), store::read(subject.kind, stored));
                        }
                    }
                }
            }
            drop(answers);
            next = next
                .iter()
                .flat_map(|subject| snapshot.awaited_by(subject))
                .collect();
        }
        Ok(())
    }

    /// An object that must exist. If it does not, the error says what does.
    pub async fn get(&self, subject: &Subject) -> Result<DynamicObject> {
        let Subject { kind, key } = subject;
        let api = store::api_of(&self.client, subject);
        match api.get(key.name.as_str()).await {
            Err(error) if has_status(&error, 404) => {}
            answer => return Ok(answer.map_err(api_error)?),
        }
        let listing = self.list(*kind, &ListParams::default()).await?;
        let all = listing.iter().flat_map(|(_, items)| items);
        let others = Vec::from_iter(all.map(|other| store::subject_of(*kind, other).key));
        if let Some(namesake) = others.iter().find(|other| other.name == key.name)
            && let Some(namespace) = &namesake.namespace
        {
            bail!("{subject} does not exist here; try `-n {namespace}`");
        }
        let names = others.iter().map(|other| other.name.as_str());
        if let Some(near) = closest(key.name.as_str(), names) {
            bail!("{subject} does not exist; did you mean {near}?");
        }
        let plural = kind.plural();
        bail!("{subject} does not exist; `windlass get {plural}` lists them")
    }
}
