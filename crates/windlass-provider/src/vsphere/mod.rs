//! Hosts that are VMs, made through vCenter's SOAP API. Every step can be repeated after a crash.
//!
//! A clone cannot be found until it is whole. So where one may have been asked for and not seen to end, as by a hub
//! that was killed, a VM counts as absent only once that call's deadline has passed and the template's clones are over.

mod devices;
mod guestinfo;
mod inventory;
mod lockout;
mod session;
mod trouble;
mod vm;
mod xml;

use std::collections::HashMap;
use std::hash::Hash;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use lockout::Lockout;
use session::Session;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use trouble::Fault;
pub use trouble::Trouble;
use vm::Vm;
use windlass_api::joining::Token;
use windlass_api::objects::{
    VmId, {self},
};
use windlass_api::protocol::Secret;
use windlass_api::{Digest, HubAddress, Name, Uid};
use windlass_system::keys::sha256;

const CALL_DEADLINE: Duration = Duration::from_secs(30);
const MOST_CLONES: usize = 4;

/// What a Secret says.
#[derive(Clone, Debug)]
pub struct Credentials {
    /// The user's name.
    pub username: String,
    /// The user's password.
    pub password: Secret,
    /// Tells these from any others, without giving the password away.
    pub version: String,
}

/// All that is known of one Host's VM.
pub struct Order {
    /// The Host's UID, which is the VM's instance UUID.
    pub host: Uid,
    /// The Machine's UID, which is the VM's BIOS UUID.
    pub machine: Uid,
    /// The VM's name, and its host name.
    pub name: Name,
    /// What it is made from.
    pub vm: objects::Vm,
    /// vCenter's ID of it, once that is stored.
    pub id: Option<VmId>,
    /// How to log in.
    pub credentials: Credentials,
    /// Where its agent finds the hub.
    pub hub: HubAddress,
    /// The hub's authority, in PEM form.
    pub authority: String,
    /// What lets its agent enrol as this Host.
    pub token: Token,
}

/// A VM that exists.
#[derive(Debug)]
pub struct Seen {
    /// vCenter's ID of it.
    pub id: VmId,
    /// Whether it is powered on.
    pub is_on: bool,
    /// What its guest has last said of a failure to join.
    pub said: Vec<String>,
}

/// Every vCenter that a hub uses.
pub struct Vcenters {
    folder: PathBuf,
    sessions: Table<Digest, Arc<Session>>,
    lockouts: Table<Digest, Arc<tokio::sync::Mutex<Lockout>>>,
    clones: Table<String, Arc<Semaphore>>,
    /// For each Host whose clone may be under way unseen, when the call for it can no longer arrive.
    doubts: Table<Uid, Instant>,
}

struct Table<K, V>(Mutex<HashMap<K, V>>);

impl<K: Eq + Hash, V> Table<K, V> {
    fn of(entries: impl IntoIterator<Item = (K, V)>) -> Self {
        Self(Mutex::new(entries.into_iter().collect()))
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<K, V>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Vcenters {
    /// `folder` is for its records.
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            sessions: Table::of([]),
            lockouts: Table::of([]),
            clones: Table::of([]),
            doubts: Table::of([]),
        }
    }

    /// Notes that a call for this Host's clone may be on its way.
    pub fn doubt(&self, host: Uid) {
        self.doubts
            .lock()
            .insert(host, Instant::now() + CALL_DEADLINE);
    }

    fn session(
        &self,
        Order {
            vm, credentials, ..
        }: &Order,
    ) -> Result<Arc<Session>, Trouble> {
        let (source, digest) = (&vm.source, |parts: serde_json::Value| {
            sha256(parts.to_string().as_bytes())
        });
        let account = digest(serde_json::json!([
            source.server,
            credentials.username.to_lowercase()
        ]));
        let key = digest(serde_json::json!([
            source.server,
            source.ca,
            source.fingerprint,
            credentials.version
        ]));
        let record = || Arc::new(Lockout(self.folder.join(format!("{account}.json"))).into());
        let lockout = self
            .lockouts
            .lock()
            .entry(account)
            .or_insert_with(record)
            .clone();
        let mut sessions = self.sessions.lock();
        let session = match sessions.get(&key) {
            Some(session) => session.clone(),
            None => Arc::new(Session::new(source, credentials.clone(), lockout)?),
        };
        sessions.insert(key, session.clone());
        Ok(session)
    }

    /// Fails unless all that the settings name is there, and will do.
    pub async fn check(&self, order: &Order) -> Result<(), Trouble> {
        let (session, source) = (self.session(order)?, &order.vm.source);
        let template = inventory::places(&session, source).await?.template;
        vm::devices_of(&session, &template)
            .await?
            .grow_first_disk(source.disk)
            .map(drop)
    }

    /// The VM, once it is certain whether there is one.
    async fn find<'a>(
        &self,
        session: &'a Session,
        order: &'a Order,
    ) -> Result<Option<Vm<'a>>, Fault> {
        let doubt = self.doubts.lock().get(&order.host).copied();
        let mut found = Vm::find(session, order).await?;
        while found.is_none() && doubt.is_some_and(|until| Instant::now() < until) {
            tokio::time::sleep(Duration::from_secs(2)).await;
            found = Vm::find(session, order).await?;
        }
        if found.is_none() && doubt.is_some() {
            until_clones_end(session, order).await?;
            found = Vm::find(session, order).await?;
        }
        self.doubts.lock().remove(&order.host);
        Ok(found)
    }

    /// Clones the VM unless it exists, or by the time of its turn is no longer wanted.
    pub async fn make(
        &self,
        order: &Order,
        is_wanted: impl Fn() -> bool,
    ) -> Result<Option<Seen>, Trouble> {
        let session = self.session(order)?;
        if let Some(vm) = self.find(&session, order).await? {
            return Ok(Some(vm.seen()));
        }
        let server = order.vm.source.server.to_string();
        let turns = self
            .clones
            .lock()
            .entry(server)
            .or_insert_with(|| Semaphore::new(MOST_CLONES).into())
            .clone();
        let _turn = turns.acquire().await;
        if is_wanted() {
            let places = inventory::places(&session, &order.vm.source).await?;
            // vCenter's own refusal of the call or the task leaves no doubt.
            let is_final = |fault: &Fault| {
                matches!(
                    fault,
                    Fault::Other(Trouble::Refused(_) | Trouble::PrivilegeMissing(_))
                )
            };
            vm::clone(&session, order, &places)
                .await
                .inspect_err(|fault| {
                    if !is_final(fault) {
                        self.doubt(order.host);
                    }
                })?;
        }
        Ok(Vm::find(&session, order).await?.map(|vm| vm.seen()))
    }

    /// Looks at the VM; with `start`, after setting it up if it never has been, and powering it on.
    pub async fn look(&self, order: &Order, start: bool) -> Result<Option<Seen>, Trouble> {
        let session = self.session(order)?;
        let Some(mut vm) = self.find(&session, order).await? else {
            return Ok(None);
        };
        if start {
            vm.start().await?;
        }
        Ok(Some(vm.seen()))
    }

    /// Powers the VM off, detaches the disks that are not its own, and destroys it. One that is gone needs nothing.
    pub async fn destroy(&self, order: &Order) -> Result<(), Trouble> {
        let session = self.session(order)?;
        while let Some(vm) = self.find(&session, order).await? {
            vm.destroy().await?;
        }
        Ok(())
    }
}

/// A task does not say what it will make, so this waits for all that the template has now.
async fn until_clones_end(session: &Session, order: &Order) -> Result<(), Fault> {
    let template = match inventory::template(session, &order.vm.source).await {
        Err(Fault::Other(Trouble::PathMissing(_))) => return Ok(()),
        template => template?,
    };
    let recent = session
        .properties(&template, &["recentTask"])
        .await?
        .remove("recentTask")
        .unwrap_or_default();
    for task in recent.children.iter().filter_map(xml::Element::managed) {
        match session.until_ended(&task).await {
            Ok(_) | Err(Fault::NotFound(_)) => {}
            Err(fault) => return Err(fault),
        }
    }
    Ok(())
}
