//! One hub at a time.

use std::time::Duration;

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease as Stored, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout};
use windlass_agent::client::has_status;
use windlass_api::operator::HUB;
use windlass_api::{SYSTEM_NAMESPACE, Uid};

use crate::setup::named;

const RENEW_EVERY: Duration = Duration::from_secs(5);
/// A holder that cannot renew stops well before a rival may start.
const GIVE_UP_AFTER: Duration = Duration::from_secs(20);
const LASTS: Duration = Duration::from_secs(30);

pub(crate) struct Lease {
    api: Api<Stored>,
    spec: LeaseSpec,
}

impl Lease {
    /// Takes the Lease at once if `holder` had it last, and otherwise once it has not changed for its whole duration.
    /// Only this machine's clock is trusted.
    pub async fn take(client: &Client, holder: Uid) -> Result<Self> {
        let api = Api::<Stored>::namespaced(client.clone(), SYSTEM_NAMESPACE);
        let holder = Some(holder.to_string());
        let mut seen = (None, Instant::now());
        loop {
            let stored = api.get_opt(HUB).await?;
            let metadata = stored
                .as_ref()
                .map_or_else(|| named(HUB), |stored| stored.metadata.clone());
            let last = stored.and_then(|stored| stored.spec).unwrap_or_default();
            if seen.0 != metadata.resource_version {
                seen = (metadata.resource_version.clone(), Instant::now());
            }
            if last.holder_identity.is_some()
                && last.holder_identity != holder
                && seen.1.elapsed() < LASTS
            {
                sleep(Duration::from_secs(1)).await;
                continue;
            }
            let now = Some(MicroTime(Timestamp::now()));
            // Terms keep up with the clock, so that they go up even if the Lease has been deleted, or is from a backup.
            let first = (Timestamp::now().as_second() - 1_767_225_600).max(0) as i32;
            let spec = LeaseSpec {
                holder_identity: holder.clone(),
                lease_duration_seconds: Some(LASTS.as_secs() as i32),
                lease_transitions: Some(
                    last.lease_transitions
                        .map_or(first, |last| first.max(last + 1)),
                ),
                acquire_time: now.clone(),
                renew_time: now,
                ..LeaseSpec::default()
            };
            let taken = Stored {
                metadata,
                spec: Some(spec.clone()),
            };
            let written = match seen.0 {
                Some(_) => api.replace(HUB, &Default::default(), &taken).await,
                None => api.create(&Default::default(), &taken).await,
            };
            match written {
                Err(error) if has_status(&error, 409) => {}
                written => return written.map(|_| Self { api, spec }).map_err(Into::into),
            }
        }
    }

    /// Higher than that of any hub before this one.
    pub fn term(&self) -> u64 {
        self.spec.lease_transitions.unwrap_or_default() as u64
    }

    /// Renews the Lease, and returns only when it is lost.
    pub async fn keep(&self) -> anyhow::Error {
        let mut renewed = Instant::now();
        while renewed.elapsed() < GIVE_UP_AFTER {
            sleep(RENEW_EVERY).await;
            let began = Instant::now();
            match timeout(RENEW_EVERY, self.renew()).await {
                Ok(Ok(true)) => renewed = began,
                Ok(Ok(false)) => return anyhow!("the hub's Lease has been taken or deleted"),
                Ok(Err(error)) => tracing::warn!("cannot renew the hub's Lease: {error}"),
                Err(_) => tracing::warn!("cannot renew the hub's Lease: the store does not answer"),
            }
        }
        anyhow!("the hub's Lease could not be renewed for {GIVE_UP_AFTER:?}")
    }

    async fn renew(&self) -> kube::Result<bool> {
        let is_ours = |stored: &Stored| {
            stored
                .spec
                .as_ref()
                .is_some_and(|it| it.lease_transitions == self.spec.lease_transitions)
        };
        let Some(mut stored) = self.api.get_opt(HUB).await?.filter(is_ours) else {
            return Ok(false);
        };
        stored.spec = Some(LeaseSpec {
            renew_time: Some(MicroTime(Timestamp::now())),
            ..self.spec.clone()
        });
        self.api
            .replace(HUB, &Default::default(), &stored)
            .await
            .map(|_| true)
    }
}
