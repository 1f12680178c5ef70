//! Keeping a replica's processes running.

use windlass_api::protocol::Component;

use super::commands::etcd_size;
use super::definition::ControlPlane;
use crate::error::Result;
use crate::supervisor::Supervisor;

impl ControlPlane {
    /// Keeps etcd running. It is restarted only to gain peers or to take another size limit.
    pub async fn ensure_etcd(&self, supervisor: &mut Supervisor, revision: u32) -> Result<()> {
        let is_current = |etcd| self.suits_peers(etcd) && etcd_size(etcd) == self.etcd_size;
        let recorded = supervisor.recorded(Component::Etcd)?;
        let revision = match &recorded {
            Some((command, held)) if is_current(command) => *held,
            Some((_, held)) => held.wrapping_add(1),
            None => revision,
        };
        let render = || self.etcd();
        supervisor.ensure(Component::Etcd, revision, render).await
    }

    /// Keeps etcd and the API server running.
    pub async fn ensure_api(&self, supervisor: &mut Supervisor, revision: u32) -> Result<()> {
        self.ensure_etcd(supervisor, revision).await?;
        supervisor
            .ensure(Component::ApiServer, revision, || self.api_server())
            .await
    }

    /// Keeps the controllers running. Started before the API serves, they would back off for seconds.
    pub async fn ensure_controllers(
        &self,
        supervisor: &mut Supervisor,
        revision: u32,
    ) -> Result<()> {
        let render = || self.controller_manager();
        supervisor
            .ensure(Component::ControllerManager, revision, render)
            .await?;
        if self.workloads.is_some() {
            supervisor
                .ensure(Component::Scheduler, revision, || self.scheduler())
                .await?;
        }
        Ok(())
    }
}
