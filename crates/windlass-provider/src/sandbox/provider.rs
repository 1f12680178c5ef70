//! Sandboxes as a [`Provider`].

use std::path::PathBuf;

use anyhow::Context;
use futures::TryFutureExt;
use windlass_api::objects::{Host, VmId};
use windlass_api::protocol::AgentSettings;
use windlass_api::provisioning::{HostState, ProviderError};
use windlass_api::{Code, Digest, HostId, Meta};

use super::bridge::Bridge;
use super::folder::Sandbox;
use super::spec::{SHARED_CACHE, Spec};
use crate::error::{Result, with_causes};
use crate::provider::{Answer, Goal, LocalHost, Provider};
use crate::request::Request;

/// All the sandboxes of one hub.
pub(crate) struct Sandboxes {
    pub folder: PathBuf,
    pub cache: PathBuf,
    pub bridge: Option<Bridge>,
}

impl Sandboxes {
    fn spec_of(&self, host: &Host) -> Option<Spec> {
        let bindings = &host.spec.bindings;
        Some(Spec {
            host: host.id(),
            name: host.name(),
            machine: host.owner().map(|machine| machine.uid),
            address: host.spec.address?,
            bridge: self.bridge?,
            cache: self.cache.clone(),
            has_priority: bindings.iter().any(|binding| binding.ports.is_some()),
        })
    }

    async fn start(&self, request: &Request) -> Result<()> {
        let spec = self.spec_of(&request.host);
        let spec = spec.context("the Host has no address, or this hub runs no sandboxes")?;
        tracing::info!("starting the sandbox {}", spec.name);
        let agent = AgentSettings {
            hub: request.hub.clone(),
            addresses: Vec::new(),
            authority: request.authority.clone(),
            is_sandbox: true,
            shared_cache: Some(SHARED_CACHE.into()),
        };
        let sandbox = Sandbox::of(&self.folder, spec.host);
        sandbox.start(&spec, &agent).await
    }

    async fn find(&self, host: HostId) -> Result<Option<LocalHost>> {
        let sandbox = Sandbox::of(&self.folder, host);
        let Some(spec) = sandbox.spec()? else {
            return Ok(None);
        };
        Ok(Some(local_host(&spec, sandbox.running().await?)))
    }

    async fn state(&self, host: HostId) -> Result<HostState> {
        let id = VmId(host.to_string());
        Ok(match self.find(host).await? {
            None => HostState::Gone,
            Some(LocalHost { running: None, .. }) => HostState::Off(id),
            Some(_) => HostState::On(id, Vec::new()),
        })
    }
}

impl Provider for Sandboxes {
    fn ensure<'a>(&'a self, request: &'a Request, goal: Goal) -> Answer<'a> {
        let host = request.host.id();
        answer(async move {
            match goal {
                Goal::Checked => return Ok(HostState::Gone),
                // A sandbox is made by its first start.
                Goal::Made | Goal::On => self.start(request).await?,
                Goal::Off => Sandbox::of(&self.folder, host).stop().await?,
            }
            self.state(host).await
        })
    }

    fn observe<'a>(&'a self, request: &'a Request) -> Answer<'a> {
        answer(self.state(request.host.id()))
    }

    fn destroy<'a>(&'a self, request: &'a Request) -> Answer<'a> {
        self.destroy_local(request.host.id())
    }

    fn planned_local(&self, host: &Host) -> Option<LocalHost> {
        Some(local_host(&self.spec_of(host)?, None))
    }

    fn list_local(&self) -> Answer<'_, Vec<LocalHost>> {
        answer(async {
            let mut all = Vec::new();
            for (host, sandbox) in Sandbox::all(&self.folder)? {
                match self.find(host).await? {
                    Some(found) => all.push(found),
                    // The spec is a sandbox's first file and its last, so this folder holds nothing.
                    None => sandbox.destroy().await?,
                }
            }
            Ok(all)
        })
    }

    fn find_local(&self, host: HostId) -> Answer<'_, Option<LocalHost>> {
        answer(self.find(host))
    }

    fn until_ended(&self, host: HostId) -> Answer<'_, ()> {
        answer(async move {
            if let Some(init) = Sandbox::of(&self.folder, host).traces()?.init {
                init.ended().await?;
            }
            Ok(())
        })
    }

    fn destroy_local(&self, host: HostId) -> Answer<'_> {
        answer(async move {
            Sandbox::of(&self.folder, host).destroy().await?;
            Ok(HostState::Gone)
        })
    }
}

fn local_host(spec: &Spec, running: Option<Digest>) -> LocalHost {
    LocalHost {
        id: spec.host,
        machine: spec.machine,
        address: spec.address,
        running,
    }
}

fn answer<'a, T>(work: impl Future<Output = Result<T>> + Send + 'a) -> Answer<'a, T> {
    Box::pin(work.map_err(|error| ProviderError {
        code: Code::SandboxFailed,
        message: with_causes(error),
    }))
}
