//! Hosts that are VMs, made through vCenter's SOAP API. Every step can be repeated after a crash.
//!
//! A clone cannot be found until it is whole. So where one may have been asked for and not seen to end, as by a hub
//! that was killed, a VM counts as absent only once that call's deadline has passed and the template's clones are over.

mod devices;
mod fault;
mod guestinfo;
mod inventory;
mod lockout;
mod session;
mod spec;
mod vm;
mod xml;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fault::{Fault, Result};
use lockout::Lockout;
use serde_json::json;
use session::{CALL_DEADLINE, Session};
use spec::Spec;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use vm::Vm;
use windlass_api::objects::Host;
use windlass_api::provisioning::{HostState, ProviderError};
use windlass_api::{Code, Digest, HostId, Meta};
use windlass_pki::keys::sha256;

use crate::provider::{Answer, Goal, Provider};
use crate::request::Request;

const MOST_CLONES: usize = 4;

/// Every vCenter that a hub uses.
pub(crate) struct Vcenters {
    /// Where refused logins are recorded.
    logins: PathBuf,
    tables: Mutex<Tables>,
}

#[derive(Default)]
struct Tables {
    sessions: HashMap<Digest, Arc<Session>>,
    lockouts: HashMap<Digest, Arc<tokio::sync::Mutex<Lockout>>>,
    /// Each server's turns to clone.
    clones: HashMap<String, Arc<Semaphore>>,
    /// For each Host whose clone may be under way unseen, when the call for it can no longer arrive.
    doubts: HashMap<HostId, Instant>,
}

impl Provider for Vcenters {
    fn ensure<'a>(&'a self, request: &'a Request, goal: Goal) -> Answer<'a> {
        Box::pin(async move {
            let (session, spec) = self.open(request)?;
            if goal == Goal::Checked {
                check(&session, &spec).await?;
                return Ok(HostState::Gone);
            }
            let mut found = self.find(&session, &spec).await?;
            match (goal, &mut found) {
                (Goal::Made, None) => found = self.make(&session, &spec).await?,
                (Goal::On, Some(vm)) => vm.start().await?,
                (Goal::Off, Some(vm)) => vm.power_off().await?,
                _ => {}
            }
            Ok(found.map_or(HostState::Gone, |vm| vm.state()))
        })
    }

    fn observe<'a>(&'a self, request: &'a Request) -> Answer<'a> {
        Box::pin(async {
            let (session, spec) = self.open(request)?;
            let found = self.find(&session, &spec).await?;
            Ok(found.map_or(HostState::Gone, |vm| vm.state()))
        })
    }

    fn destroy<'a>(&'a self, request: &'a Request) -> Answer<'a> {
        Box::pin(async {
            let (session, spec) = self.open(request)?;
            while let Some(vm) = self.find(&session, &spec).await? {
                vm.destroy().await?;
            }
            Ok(HostState::Gone)
        })
    }

    /// An earlier hub may have asked for any VM that is stored as ordered, and has not been seen.
    fn resume(&self, host: &Host) {
        let ordered = host.status.as_ref().and_then(|status| status.vm.as_ref());
        if ordered.is_some_and(|vm| vm.id.is_none()) {
            self.doubt(host.id());
        }
    }

    /// A clone can fail late, after much has been copied.
    fn backs_off(&self, error: &ProviderError) -> bool {
        error.code == Code::VsphereRefused
    }
}

impl Vcenters {
    pub fn new(hub_folder: &Path) -> Self {
        Self {
            logins: hub_folder.join("logins"),
            tables: Mutex::default(),
        }
    }

    fn tables(&self) -> MutexGuard<'_, Tables> {
        self.tables.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes that a call for this Host's clone may be on its way.
    fn doubt(&self, host: HostId) {
        let deadline = Instant::now() + CALL_DEADLINE;
        self.tables().doubts.insert(host, deadline);
    }

    /// Reads a request, and finds the session that all with the same server, trust and credentials share.
    fn open<'a>(&self, request: &'a Request) -> Result<(Arc<Session>, Spec<'a>)> {
        let spec = Spec::of(request)?;
        let Spec {
            source,
            credentials,
            ..
        } = &spec;
        let server = &source.server;
        let digest = |parts: serde_json::Value| sha256(parts.to_string().as_bytes());
        let version = &credentials.version;
        let key = digest(json!([server, source.ca, source.fingerprint, version]));
        let mut tables = self.tables();
        if let Some(session) = tables.sessions.get(&key) {
            return Ok((session.clone(), spec));
        }
        let account = digest(json!([server, credentials.username.to_lowercase()]));
        let record = Arc::new(Lockout(self.logins.join(format!("{account}.json"))).into());
        let lockout = tables.lockouts.entry(account).or_insert(record).clone();
        let session = Arc::new(Session::new(source, credentials.clone(), lockout)?);
        tables.sessions.insert(key, session.clone());
        Ok((session, spec))
    }

    /// The VM, once it is certain whether there is one.
    async fn find<'a>(&self, session: &'a Session, spec: &'a Spec<'a>) -> Result<Option<Vm<'a>>> {
        let doubt = self.tables().doubts.get(&spec.host).copied();
        let mut found = Vm::find(session, spec).await?;
        while found.is_none() && doubt.is_some_and(|until| Instant::now() < until) {
            tokio::time::sleep(Duration::from_secs(2)).await;
            found = Vm::find(session, spec).await?;
        }
        if found.is_none() && doubt.is_some() {
            until_clones_end(session, spec).await?;
            found = Vm::find(session, spec).await?;
        }
        self.tables().doubts.remove(&spec.host);
        Ok(found)
    }

    fn turns_to_clone(&self, server: String) -> Arc<Semaphore> {
        let turns = Arc::new(Semaphore::new(MOST_CLONES));
        self.tables().clones.entry(server).or_insert(turns).clone()
    }

    /// Clones the VM, unless by the time of its turn it is no longer wanted.
    async fn make<'a>(&self, session: &'a Session, spec: &'a Spec<'a>) -> Result<Option<Vm<'a>>> {
        let turns = self.turns_to_clone(spec.source.server.to_string());
        let _turn = turns.acquire().await;
        if (spec.request.is_wanted)() {
            let places = inventory::places(session, spec.source).await?;
            if let Err(fault) = vm::clone(session, spec, &places).await {
                // vCenter's own refusal of the call or the task leaves no doubt.
                if !matches!(fault, Fault::Refused(_) | Fault::PrivilegeMissing(_)) {
                    self.doubt(spec.host);
                }
                return Err(fault);
            }
        }
        Vm::find(session, spec).await
    }
}

/// Fails unless all that the settings name is there, and will do.
async fn check(session: &Session, spec: &Spec<'_>) -> Result<()> {
    let template = inventory::places(session, spec.source).await?.template;
    let devices = vm::devices_of(session, &template).await?;
    devices.grow_first_disk(spec.source.disk)?;
    Ok(())
}

/// A task does not say what it will make, so this waits for all that the template has now.
async fn until_clones_end(session: &Session, spec: &Spec<'_>) -> Result<()> {
    let template = match inventory::template(session, spec.source).await {
        Err(Fault::PathMissing(_)) => return Ok(()),
        template => template?,
    };
    let recent = session.property(&template, "recentTask").await?;
    let tasks = recent.unwrap_or_default().children;
    for task in tasks.iter().filter_map(xml::Element::managed) {
        match session.until_ended(&task).await {
            Ok(_) | Err(Fault::NotFound(_)) => {}
            Err(fault) => return Err(fault),
        }
    }
    Ok(())
}
