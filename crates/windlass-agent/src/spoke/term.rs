//! One spoke at a time. A replica that has lost the hub does not learn that the spoke has moved, so each new spoke
//! writes its term into the cluster, and each checks that before it acts.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;

use super::Spoke;

const NAME: &str = "windlass-spoke";

impl Spoke<'_> {
    /// Returns once it is known that no later spoke has begun. The read also brings this replica's etcd up to date.
    pub(super) async fn until_in_term(&self) {
        loop {
            let pause = match tokio::time::timeout(Duration::from_secs(2), self.is_in_term()).await
            {
                Ok(Ok(true)) => return,
                Ok(Ok(false)) => 10_000,
                _ => 200,
            };
            tokio::time::sleep(Duration::from_millis(pause)).await;
        }
    }

    async fn is_in_term(&self) -> kube::Result<bool> {
        let leases = Api::<Lease>::namespaced(self.client.clone(), "kube-system");
        let (stored, own) = (
            leases.get_opt(NAME).await?,
            i32::try_from(self.term).unwrap_or(i32::MAX),
        );
        let mut lease = stored.clone().unwrap_or_default();
        let spec = lease.spec.get_or_insert_default();
        let latest = spec.lease_transitions.unwrap_or(0);
        if latest < own {
            spec.lease_transitions = Some(own);
            spec.holder_identity = Some(self.machine.assignment.borrow().name.to_string());
            lease.metadata.name = Some(NAME.into());
            let written = match stored {
                Some(_) => leases.replace(NAME, &Default::default(), &lease).await,
                None => leases.create(&Default::default(), &lease).await,
            };
            // No earlier spoke can write to a full etcd either, and it takes a spoke to make room.
            if !written
                .as_ref()
                .is_err_and(|error| error.to_string().contains("database space exceeded"))
            {
                written?;
            }
        }
        Ok(latest <= own)
    }
}
