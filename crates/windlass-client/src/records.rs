//! The hub's own settings and flags. Each is a Secret in its namespace, so that every hub of the store has it.

use std::marker::PhantomData;

use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use kube::api::{Patch, PatchParams};
use serde::Serialize;
use serde::de::DeserializeOwned;
use windlass_api::hubs::Roster;
use windlass_api::protocol::AgentOrder;
use windlass_release::signatures::Trust;

use crate::store::MANAGER;
use crate::{Error, Result, secrets, store};

/// The order for agents that `hub upgrade` has left.
pub const AGENT_ORDER: Record<AgentOrder> = Record::named("agent-order");
/// The hubs that share the store.
pub const ROSTER: Record<Roster> = Record::named("hubs");
/// Whose releases the hub takes.
pub const TRUST: Record<Trust> = Record::named("release-signers");

/// The place of one value.
pub struct Record<T>(&'static str, PhantomData<fn() -> T>);

impl<T: Serialize + DeserializeOwned> Record<T> {
    /// The one in the Secret of this name.
    pub const fn named(name: &'static str) -> Self {
        Self(name, PhantomData)
    }

    /// Its value, if it has ever been saved.
    pub async fn load(&self, client: &Client) -> Result<Option<T>> {
        let stored = secrets::api(client, None).get_opt(self.0).await?;
        stored.as_ref().map(secrets::content).transpose()
    }

    /// Replaces its value.
    pub async fn save(&self, client: &Client, value: &T) -> Result<()> {
        let secret = Secret {
            immutable: None,
            ..secrets::keys_secret(self.0, value)?
        };
        let apply = PatchParams::apply(MANAGER).force();
        let secrets = secrets::api(client, None);
        secrets.patch(self.0, &apply, &Patch::Apply(secret)).await?;
        Ok(())
    }

    /// Changes its value by compare-and-swap, and returns that; or nothing, if it has never been saved.
    pub async fn edit<E: From<Error>>(
        &self,
        client: &Client,
        mut change: impl FnMut(&mut T) -> Result<(), E>,
    ) -> Result<Option<T>, E> {
        let change_secret = |secret: &mut Secret| {
            let mut value = secrets::content(secret)?;
            change(&mut value)?;
            secret.data = secrets::keys_secret(self.0, &value)?.data;
            Ok::<_, E>(())
        };
        let stored = store::edit(&secrets::api(client, None), self.0, change_secret).await?;
        Ok(stored.as_ref().map(secrets::content).transpose()?)
    }
}
