//! One hub at a time. Each trusts only its own clock.

use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease as Stored, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use windlass_api::operator::HUB;
use windlass_api::{SYSTEM_NAMESPACE, Uid};
use windlass_client::kubernetes::has_status;
use windlass_client::store::named;

use crate::error::Error;

/// The start of 2026, in seconds of Unix time.
const EPOCH: i64 = 1_767_225_600;

/// How quickly a holder is replaced.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    renew_every: Duration,
    /// How long one call may take.
    patience: Duration,
    /// A holder that cannot renew stops well before a rival may start.
    give_up_after: Duration,
    lasts: Duration,
}

impl Pace {
    /// No one would take its place, so it sits out a slow store. A restart would only add to that store's load.
    pub const ALONE: Self = Self::of([5, 60, 240, 300]);
    /// In a store of the user's, a hub with another folder may come in its place.
    pub const REPLACEABLE: Self = Self::of([5, 10, 20, 30]);
    pub const WITH_STANDBYS: Self = Self::of([1, 3, 6, 8]);

    const fn of([renew_every, patience, give_up_after, lasts]: [u64; 4]) -> Self {
        Self {
            renew_every: Duration::from_secs(renew_every),
            patience: Duration::from_secs(patience),
            give_up_after: Duration::from_secs(give_up_after),
            lasts: Duration::from_secs(lasts),
        }
    }
}

/// One hub's tries to take the Lease.
pub(crate) struct Candidate {
    api: Api<Stored>,
    id: Uid,
    /// The version that it has last seen, and since when.
    seen: Option<(Option<String>, Instant)>,
}

pub(crate) enum Outcome {
    Taken(Box<Lease>),
    /// Who has it, if that is known.
    Held(Option<Uid>),
}

impl Candidate {
    pub fn new(client: &Client, id: Uid) -> Self {
        let api = Api::namespaced(client.clone(), SYSTEM_NAMESPACE);
        Self {
            api,
            id,
            seen: None,
        }
    }

    /// Takes the Lease if this hub had it last, or if it has not changed for its whole duration. Without a `pace` it only looks.
    pub async fn try_once(&mut self, pace: Option<Pace>) -> anyhow::Result<Outcome> {
        let patience = pace.unwrap_or(Pace::WITH_STANDBYS).give_up_after;
        let outcome = timeout(patience, self.attempt(pace)).await;
        outcome.context("the store does not answer")?
    }

    async fn attempt(&mut self, pace: Option<Pace>) -> anyhow::Result<Outcome> {
        let mut stored = self.api.get_opt(HUB).await?.unwrap_or_else(|| Stored {
            metadata: named(HUB),
            spec: None,
        });
        let version = stored.metadata.resource_version.clone();
        self.seen.take_if(|(seen, _)| *seen != version);
        let (_, since) = self.seen.get_or_insert((version.clone(), Instant::now()));
        let last = stored.spec.unwrap_or_default();
        let lasts = last
            .lease_duration_seconds
            .and_then(|it| it.try_into().ok());
        let has_lapsed =
            since.elapsed() >= lasts.map_or(Pace::REPLACEABLE.lasts, Duration::from_secs);
        let holder = self.id.to_string();
        if let Some(rival) = last
            .holder_identity
            .filter(|last| *last != holder && !has_lapsed)
        {
            return Ok(Outcome::Held(rival.parse().ok()));
        }
        let Some(pace) = pace else {
            return Ok(Outcome::Held(None));
        };
        let (now, began) = (Timestamp::now(), Instant::now());
        // Terms keep up with the clock, so that they go up even if the Lease has been deleted, or is from a backup.
        let by_clock = (now.as_second() - EPOCH) as i32;
        let next = last.lease_transitions.map_or(0, |last| last + 1);
        let spec = LeaseSpec {
            holder_identity: Some(holder),
            lease_duration_seconds: Some(pace.lasts.as_secs() as i32),
            lease_transitions: Some(next.max(by_clock)),
            acquire_time: Some(MicroTime(now)),
            renew_time: Some(MicroTime(now)),
            ..LeaseSpec::default()
        };
        stored.spec = Some(spec.clone());
        let written = match version {
            Some(_) => self.api.replace(HUB, &Default::default(), &stored).await,
            None => self.api.create(&Default::default(), &stored).await,
        };
        match written {
            Ok(_) => Ok(Outcome::Taken(Box::new(Lease {
                api: self.api.clone(),
                spec,
                pace,
                renewed: began,
            }))),
            Err(error) if has_status(&error, 409) => Ok(Outcome::Held(None)),
            Err(error) => Err(error.into()),
        }
    }
}

pub(crate) struct Lease {
    api: Api<Stored>,
    spec: LeaseSpec,
    /// The quickest that the store may have.
    pace: Pace,
    /// When the last write began that succeeded.
    renewed: Instant,
}

impl Lease {
    /// Higher than that of any hub before this one.
    pub fn term(&self) -> u64 {
        self.spec.lease_transitions.unwrap_or_default() as u64
    }

    /// `pace` is asked before each renewal.
    pub async fn renew_until_lost(mut self, pace: impl Fn() -> Pace) -> Error {
        loop {
            let attempt = async {
                sleep(self.pace.renew_every).await;
                let (pace, began) = (pace(), Instant::now());
                (pace, began, timeout(pace.patience, self.renew(pace)).await)
            };
            let limit = self.pace.give_up_after;
            let Ok((pace, began, outcome)) = timeout_at(self.renewed + limit, attempt).await else {
                return Error::LeaseNotRenewed(limit);
            };
            if pace.lasts < self.pace.lasts {
                self.pace = pace;
            }
            match outcome {
                Ok(Ok(true)) => (self.renewed, self.pace) = (began, pace),
                Ok(Ok(false)) => return Error::LeaseLost,
                Ok(Err(error)) => tracing::warn!("cannot renew the hub's Lease: {error}"),
                Err(_) => tracing::warn!("cannot renew the hub's Lease: the store does not answer"),
            }
        }
    }

    /// Says whether the Lease was still this hub's.
    async fn renew(&self, pace: Pace) -> kube::Result<bool> {
        let mut stored = self.api.get_opt(HUB).await?.unwrap_or_default();
        if stored.spec.unwrap_or_default().lease_transitions != self.spec.lease_transitions {
            return Ok(false);
        }
        stored.spec = Some(LeaseSpec {
            renew_time: Some(MicroTime(Timestamp::now())),
            lease_duration_seconds: Some(pace.lasts.as_secs() as i32),
            ..self.spec.clone()
        });
        self.api.replace(HUB, &Default::default(), &stored).await?;
        Ok(true)
    }
}
