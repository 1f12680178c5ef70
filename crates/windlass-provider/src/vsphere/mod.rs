//! Hosts that are VMs, made through vCenter's SOAP API. Every step can be repeated after a crash.
//!
//! A clone cannot be found until it is whole. So where one may have been asked for and not seen to end, as by a hub
//! that was killed, a VM counts as absent only once that call's deadline has passed and the template's clones are over.

mod check;
mod clone;
mod devices;
mod fault;
mod guestinfo;
mod inventory;
mod networks;
mod places;
mod policy;
mod rest;
mod session;
mod spec;
mod spread;
mod tags;
mod template;
mod vm;
mod xml;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fault::{Fault, Result, expect};
use futures::future::BoxFuture;
use inventory::Datacenter;
use places::Places;
use session::Session;
use spec::Spec;
use spread::Drs;
use template::Template;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;
use vm::Vm;
use windlass_api::objects::{Host, VmSource, VsphereSource};
use windlass_api::provisioning::{Checked, HostState, ProviderError};
use windlass_api::{ClusterId, Code, HostId, Meta};

use crate::checklist::Checklist;
use crate::login::{Access, CALL_DEADLINE, Rests, Sessions};
use crate::provider::{Answer, Goal, Provider};
use crate::request::{Request, UserSecret};

const MOST_AT_ONCE: usize = 4;

/// Every vCenter that a hub uses.
pub(crate) struct Vcenters {
    sessions: Sessions<Session>,
    tables: Mutex<Tables>,
}

/// What only so many do at a time in one vCenter.
#[derive(PartialEq, Eq, Hash)]
enum Work {
    Cloning,
    /// A hub that starts tends every replica.
    Tending,
    /// Deploying an OVF as a template.
    Deploying,
    /// Choosing an ESXi host for a replica of this cluster, which must see where the last one has gone.
    Placing(ClusterId),
    /// Changing a rule or a group of the vSphere cluster with this ID, which replaces its whole list of VMs.
    Ruling(String),
}

#[derive(Default)]
struct Tables {
    /// By server.
    turns: HashMap<(String, Work), Arc<Semaphore>>,
    /// For each Host whose clone may be under way unseen, when the call for it can no longer arrive.
    doubts: HashMap<HostId, Instant>,
}

impl Provider for Vcenters {
    fn ensure<'a>(&'a self, request: &'a Request, goal: Goal) -> Answer<'a> {
        Box::pin(async move {
            let (session, spec) = self.open(request)?;
            if goal == Goal::Checked {
                can_make(&session, spec.source).await?;
                return Ok(HostState::Gone);
            }
            let mut found = self.find(&session, &spec).await?;
            match (goal, &mut found) {
                (Goal::Made, None) => found = self.make(&session, &spec).await?,
                (Goal::On, Some(vm)) => self.start(&session, &spec, vm).await?,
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
                // vCenter takes a VM that is destroyed out of its rules, so at worst an idle rule stays.
                if let Err(fault) = self.keep_apart(&session, &spec, &vm).await {
                    tracing::warn!("{} stays in its rule until it is gone: {fault}", spec.name);
                }
                vm.destroy().await?;
            }
            Ok(HostState::Gone)
        })
    }

    fn tend<'a>(&'a self, request: &'a Request) -> Answer<'a> {
        Box::pin(async {
            let (session, spec) = self.open(request)?;
            let _tending = self.turn(&spec, Work::Tending).await;
            let Some(mut vm) = self.find(&session, &spec).await? else {
                return Ok(HostState::Gone);
            };
            vm.note_joining().await?;
            let ruled = self.keep_apart(&session, &spec, &vm).await;
            let neighbours = neighbours(&session, &spec, &vm).await?;
            if !neighbours.is_empty() {
                let esxi = session
                    .text(&expect(vm.esxi(), "ESXi host")?, "name")
                    .await?;
                return Err(Fault::SharesHost(format!(
                    "{} shares the ESXi host {esxi} with {}",
                    spec.name,
                    neighbours.join(", ")
                ))
                .into());
            }
            ruled?;
            Ok(vm.state())
        })
    }

    fn check<'a>(
        &'a self,
        source: &'a VmSource,
        secret: &'a Result<UserSecret, String>,
        replicas: u32,
    ) -> BoxFuture<'a, Vec<Checked>> {
        Box::pin(async move {
            let VmSource::Vsphere(source) = source;
            let mut list = Checklist::default();
            let session = self.session(source, secret);
            if let Some(session) = list.note("credentials", session, |_| {
                format!("the Secret {}", source.credentials)
            }) {
                check::run(&mut list, &session, source, replicas).await;
            }
            list.0
        })
    }

    fn check_storage<'a>(
        &'a self,
        source: &'a VmSource,
        secret: &'a Result<UserSecret, String>,
        policy: Option<&'a str>,
    ) -> BoxFuture<'a, Result<(), ProviderError>> {
        Box::pin(async move {
            let VmSource::Vsphere(source) = source;
            let session = self.session(source, secret)?;
            Datacenter::find(&session, source).await?;
            if let Some(name) = policy {
                policy::Policy::named(&session, name).await?;
            }
            Ok(())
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
    pub fn new(logins: &Path) -> Self {
        Self {
            sessions: Sessions::new(logins, Rests::VCENTER),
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

    fn session(
        &self,
        source: &VsphereSource,
        secret: &Result<UserSecret, String>,
    ) -> Result<Arc<Session>> {
        let access = Access {
            server: &source.server,
            ca: source.ca.as_deref(),
            fingerprint: source.fingerprint,
            credentials: &source.credentials,
            secret,
        };
        Ok(self.sessions.open(&access, Session::new)?)
    }

    fn open<'a>(&self, request: &'a Request) -> Result<(Arc<Session>, Spec<'a>)> {
        let spec = Spec::of(request)?;
        Ok((self.session(spec.source, &request.secret)?, spec))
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

    async fn turn(&self, spec: &Spec<'_>, work: Work) -> Option<OwnedSemaphorePermit> {
        let fresh = Arc::new(Semaphore::new(match work {
            Work::Cloning | Work::Tending => MOST_AT_ONCE,
            _ => 1,
        }));
        let turns = self
            .tables()
            .turns
            .entry((spec.source.server.to_string(), work))
            .or_insert(fresh)
            .clone();
        turns.acquire_owned().await.ok()
    }

    /// The template, which is deployed first if it must be.
    async fn template(
        &self,
        session: &Session,
        spec: &Spec<'_>,
        places: &Places<'_>,
    ) -> Result<xml::Managed> {
        let find = || Template::find(session, spec.source, &places.datacenter);
        if let Template::Ready(template) = find().await? {
            return Ok(template);
        }
        let _deploying = self.turn(spec, Work::Deploying).await;
        find().await?.ready(session, spec.source, places).await
    }

    /// Clones the VM, unless by the time of its turn it is no longer wanted.
    async fn make<'a>(&self, session: &'a Session, spec: &'a Spec<'a>) -> Result<Option<Vm<'a>>> {
        let Spec {
            source, request, ..
        } = *spec;
        // A deployment is slow, and is to hold up no clone of another template.
        if source.content_library.is_some() {
            self.template(session, spec, &Places::find(session, source).await?)
                .await?;
        }
        let _placing = match (request.peers)() {
            Some(peers) => self.turn(spec, Work::Placing(peers.cluster)).await,
            None => None,
        };
        let _cloning = self.turn(spec, Work::Cloning).await;
        if !(request.is_wanted)() {
            return Vm::find(session, spec).await;
        }
        let places = Places::find(session, source).await?;
        let template = self.template(session, spec, &places).await?;
        // DRS places any other VM better than this could.
        let peers = (request.peers)();
        let mut esxi = None;
        if peers.is_some() || spread::groups_of(source).is_some() {
            let placed = match &peers {
                Some(peers) => spread::locate(session, peers).await?,
                None => Vec::new(),
            };
            esxi = Drs::read(session, &places.compute.owner)
                .await?
                .choose(source, &places, &placed)?;
        }
        match clone::run(session, spec, &places, &template, esxi).await {
            Ok(made) => Ok(Some(Vm::read(session, spec, made).await?)),
            // vCenter's own refusal of the call or the task leaves no doubt.
            Err(fault @ (Fault::Refused(_) | Fault::PrivilegeMissing(_))) => Err(fault),
            Err(fault) => {
                self.doubt(spec.host);
                Err(fault)
            }
        }
    }

    /// DRS may move a VM as it is powered on, so the VM is in its group and its rule before that.
    async fn start(&self, session: &Session, spec: &Spec<'_>, vm: &mut Vm<'_>) -> Result<()> {
        vm.prepare().await?;
        if vm.is_on() {
            return Ok(());
        }
        if let Some((_, group)) = spread::groups_of(spec.source) {
            let (drs, _turn) = self.drs_of(session, spec, vm).await?;
            match drs.join(group, &vm.this).await {
                // One that has run is better on than off, wherever it is.
                Err(fault) if !spec.request.host.has_yet_to_join() => {
                    tracing::warn!("{} is not in its group: {fault}", spec.name);
                }
                joined => joined?,
            }
        }
        // A replica without a rule is better than none. Tending it tries again, and says why not.
        if let Err(fault) = self.keep_apart(session, spec, vm).await {
            tracing::warn!("no rule keeps {} apart from its peers: {fault}", spec.name);
        }
        vm.power_on().await
    }

    /// The vSphere cluster that a VM is in now, as it is once it is this call's turn to change it.
    async fn drs_of<'s>(
        &self,
        session: &'s Session,
        spec: &Spec<'_>,
        vm: &Vm<'_>,
    ) -> Result<(Drs<'s>, Option<OwnedSemaphorePermit>)> {
        let cluster = session
            .reference(&expect(vm.esxi(), "ESXi host")?, "parent")
            .await?;
        let turn = self.turn(spec, Work::Ruling(cluster.id.clone())).await;
        Ok((Drs::read(session, &cluster).await?, turn))
    }

    /// Brings the rule of a replica's cluster up to date.
    async fn keep_apart(&self, session: &Session, spec: &Spec<'_>, vm: &Vm<'_>) -> Result<()> {
        if (spec.request.peers)().is_none() {
            return Ok(());
        }
        let (drs, _turn) = self.drs_of(session, spec, vm).await?;
        let Some(peers) = (spec.request.peers)() else {
            return Ok(());
        };
        let placed = spread::locate(session, &peers).await?;
        drs.keep_apart(spec.source, &peers, &placed).await
    }
}

/// The names of the other replicas on the ESXi host of one that is to stay.
async fn neighbours(session: &Session, spec: &Spec<'_>, vm: &Vm<'_>) -> Result<Vec<String>> {
    let Some(peers) = (spec.request.peers)().filter(|peers| peers.hosts.contains(&spec.host))
    else {
        return Ok(Vec::new());
    };
    let mut all = spread::locate(session, &peers).await?;
    all.retain(|peer| peer.vm != vm.this && Some(&peer.esxi) == vm.esxi().as_ref());
    Ok(all.into_iter().map(|peer| peer.name).collect())
}

/// Fails unless all that the settings name is there, and will do.
async fn can_make(session: &Session, source: &VsphereSource) -> Result<()> {
    let places = Places::find(session, source).await?;
    if let Template::Ready(template) = Template::find(session, source, &places.datacenter).await? {
        template::usable_devices(session, source, &template).await?;
    }
    tags::find(session, &source.tags).await?;
    Ok(())
}

/// A task does not say what it will make, so this waits for all that the template has now.
async fn until_clones_end(session: &Session, spec: &Spec<'_>) -> Result<()> {
    let found = async {
        Template::find(
            session,
            spec.source,
            &Datacenter::find(session, spec.source).await?,
        )
        .await
    };
    let template = match found.await {
        Ok(Template::Ready(template)) => template,
        Ok(Template::InLibrary { .. }) | Err(Fault::PathMissing(_)) => return Ok(()),
        Err(fault) => return Err(fault),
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
