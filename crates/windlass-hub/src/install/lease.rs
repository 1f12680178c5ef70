//! One hub at a time.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease as Stored, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout};
use windlass_api::operator::HUB;
use windlass_api::{SYSTEM_NAMESPACE, Uid};
use windlass_client::kubernetes::has_status;
use windlass_client::store::named;

use crate::error::Error;

const RENEW_EVERY: Duration = Duration::from_secs(5);
/// A holder that cannot renew stops well before a rival may start.
const GIVE_UP_AFTER: Duration = Duration::from_secs(20);
const LASTS: Duration = Duration::from_secs(30);
/// The start of 2026, in seconds of Unix time.
const EPOCH: i64 = 1_767_225_600;

pub(crate) struct Lease {
    api: Api<Stored>,
    spec: LeaseSpec,
}

impl Lease {
    /// Takes the Lease at once if `holder` had it last, and otherwise once it has not changed for its whole duration.
    /// Only this machine's clock is trusted.
    pub async fn take(client: &Client, holder: Uid) -> anyhow::Result<Self> {
        let api = Api::<Stored>::namespaced(client.clone(), SYSTEM_NAMESPACE);
        let holder = holder.to_string();
        let mut version = None;
        let mut changed = Instant::now();
        loop {
            let mut stored = api.get_opt(HUB).await?.unwrap_or_else(|| Stored {
                metadata: named(HUB),
                spec: None,
            });
            if version != stored.metadata.resource_version {
                version = stored.metadata.resource_version.clone();
                changed = Instant::now();
            }
            let last = stored.spec.unwrap_or_default();
            let is_a_rivals = last.holder_identity.is_some_and(|last| last != holder);
            if is_a_rivals && changed.elapsed() < LASTS {
                sleep(Duration::from_secs(1)).await;
                continue;
            }
            let now = Timestamp::now();
            // Terms keep up with the clock, so that they go up even if the Lease has been deleted, or is from a backup.
            let by_clock = (now.as_second() - EPOCH) as i32;
            let next = last.lease_transitions.map_or(0, |last| last + 1);
            let spec = LeaseSpec {
                holder_identity: Some(holder.clone()),
                lease_duration_seconds: Some(LASTS.as_secs() as i32),
                lease_transitions: Some(next.max(by_clock)),
                acquire_time: Some(MicroTime(now)),
                renew_time: Some(MicroTime(now)),
                ..LeaseSpec::default()
            };
            stored.spec = Some(spec.clone());
            let written = match version {
                Some(_) => api.replace(HUB, &Default::default(), &stored).await,
                None => api.create(&Default::default(), &stored).await,
            };
            match written {
                Ok(_) => return Ok(Self { api, spec }),
                Err(error) if has_status(&error, 409) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Higher than that of any hub before this one.
    pub fn term(&self) -> u64 {
        self.spec.lease_transitions.unwrap_or_default() as u64
    }

    pub async fn renew_until_lost(&self) -> Error {
        let mut renewed = Instant::now();
        while renewed.elapsed() < GIVE_UP_AFTER {
            sleep(RENEW_EVERY).await;
            let began = Instant::now();
            match timeout(RENEW_EVERY, self.renew()).await {
                Ok(Ok(true)) => renewed = began,
                Ok(Ok(false)) => return Error::LeaseLost,
                Ok(Err(error)) => tracing::warn!("cannot renew the hub's Lease: {error}"),
                Err(_) => tracing::warn!("cannot renew the hub's Lease: the store does not answer"),
            }
        }
        Error::LeaseNotRenewed(GIVE_UP_AFTER)
    }

    /// Says whether the Lease was still this hub's.
    async fn renew(&self) -> kube::Result<bool> {
        let mut stored = self.api.get_opt(HUB).await?.unwrap_or_default();
        if stored.spec.unwrap_or_default().lease_transitions != self.spec.lease_transitions {
            return Ok(false);
        }
        stored.spec = Some(LeaseSpec {
            renew_time: Some(MicroTime(Timestamp::now())),
            ..self.spec.clone()
        });
        self.api.replace(HUB, &Default::default(), &stored).await?;
        Ok(true)
    }
}
