//! Makes and destroys hosts, and Avi's load balancers. What runs on a host is the agent's business, not a provider's.
//!
//! Each source of hosts is a folder that implements [`Provider`], and has a line in [`Providers::new`].

mod avi;
mod checklist;
mod error;
mod login;
mod provider;
mod request;
pub mod sandbox;
mod vsphere;

use std::path::PathBuf;
use std::sync::Arc;

pub use avi::Controllers;
pub use error::{Error, Result};
pub use provider::{Answer, Goal, LocalHost, Provider};
pub use request::{Peers, Request, UserSecret};
use sandbox::Sandboxes;
use sandbox::bridge::Bridge;
use windlass_api::objects::Provider as Kind;

/// What the providers of one hub are started with.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The folder for records of refused passwords.
    pub logins: PathBuf,
    /// The folder of its sandboxes.
    pub sandboxes: PathBuf,
    /// The download cache.
    pub cache: PathBuf,
    /// The bridge of its sandboxes, if it runs any.
    pub bridge: Option<Bridge>,
}

/// Every provider of one hub.
pub struct Providers {
    all: Vec<(Kind, Arc<dyn Provider>)>,
    local: Arc<dyn Provider>,
    /// The Avi controllers.
    pub avi: Controllers,
}

impl Providers {
    /// This is the only place that says which code makes which kind of host.
    pub fn new(settings: Settings) -> Self {
        let local = Arc::new(Sandboxes {
            folder: settings.sandboxes,
            cache: settings.cache,
            bridge: settings.bridge,
        });
        let folder = &settings.logins;
        let all: Vec<(Kind, Arc<dyn Provider>)> = vec![
            (Kind::Sandbox, local.clone()),
            (Kind::BareSandbox, local.clone()),
            (Kind::Vsphere, Arc::new(vsphere::Vcenters::new(folder))),
        ];
        Self {
            all,
            local,
            avi: Controllers::new(folder),
        }
    }

    /// The provider of such hosts. Those that users have joined have none.
    pub fn of(&self, kind: Kind) -> Option<&dyn Provider> {
        let (_, provider) = self.all.iter().find(|(known, _)| *known == kind)?;
        Some(provider.as_ref())
    }

    /// The provider of the hosts on the hub's own machine, which can be asked about one whose Host is gone.
    pub fn local(&self) -> &dyn Provider {
        self.local.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use windlass_api::objects::HostSpec;
    use windlass_api::provisioning::{HostState, Order};

    use super::*;

    #[tokio::test]
    async fn host_that_was_never_made_is_gone_and_needs_no_destroying() {
        let folder = tempfile::tempdir().unwrap();
        let providers = Providers::new(Settings {
            logins: folder.path().into(),
            sandboxes: folder.path().join("sandboxes"),
            cache: folder.path().join("cache"),
            bridge: None,
        });
        let provider = providers.of(Kind::Sandbox).unwrap();
        let request = Request::sample(HostSpec::new(Kind::Sandbox));
        for order in [Order::Check, Order::Look, Order::Destroy] {
            let state = provider.carry_out(order, &request).await;
            assert_eq!(state, Ok(HostState::Gone), "{order:?}");
        }
    }
}
