//! The hub: observes, asks the planner, and carries out the plan. It can be killed at any moment.
//!
//! ```text
//! store ──watch──┐                      ┌─► writes ──► store
//! agents ─report─┼─► World ─► plan ─────┼─► jobs: sandboxes, VMs, downloads
//! jobs ──result──┘                      └─► assignments ──► agents
//! ```

mod authority;
mod backups;
mod credentials;
mod endpoint;
mod executor;
mod fixtures;
mod gitops;
mod housekeeping;
pub mod invitations;
pub mod issued;
mod jobs;
mod kubeconfigs;
mod lease;
mod metrics;
mod protection;
mod records;
mod recovery;
mod setup;
mod state;
pub mod store;
mod timeline;
mod vms;
mod watch;

use std::net::SocketAddrV4;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
pub use authority::backup_key;
pub use backups::check_room;
use futures::future::OptionFuture;
use kube::Client;
pub use kubeconfigs::kubeconfig_name;
pub use recovery::{is_paused, pause};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use state::Shared;
use windlass_api::objects::ReleaseSpec;
use windlass_api::protocol::{AgentOrder, Identity};
use windlass_api::{Architecture, HubAddress, Uid};
use windlass_plan::World;
use windlass_provider::sandbox::bridge::Bridge;
use windlass_release::Blobs;
use windlass_system::files;

/// A service account with the least rights that a hub needs in a store that is not its own, and the roles for teams.
pub const RBAC: &str = concat!(
    include_str!("rbac.yaml"),
    "---\n",
    include_str!("teams.yaml")
);
/// In a hub's folder: the order for agents that `hub upgrade` has left.
pub const AGENT_ORDER: &str = "agents.json";

/// In a hub's folder: a copy of its key for backups, which is needed when the store is gone.
pub const BACKUP_KEY: &str = "backup.key";
/// In a hub's folder: when its schedule has last backed it up.
pub const BACKED_UP: &str = "backed-up.json";
/// In a hub's folder: a folder for each snapshot that is being tried.
const REHEARSALS: &str = "rehearsals";

/// Clears away the tries of snapshots that the hub of this folder has left. It must not be running any.
pub async fn end_rehearsals(folder: &std::path::Path) -> Result<()> {
    for rehearsal in files::entries(&folder.join(REHEARSALS)) {
        windlass_agent::control_plane::end_rehearsal(&rehearsal).await?;
    }
    Ok(())
}

/// A store that runs on the hub's machine, for the hub alone.
#[derive(Clone, Debug)]
pub struct OwnStore {
    /// Its API server's port.
    pub api_port: u16,
    /// Its etcd's client port.
    pub etcd_port: u16,
    /// The file of its keys.
    pub keys: PathBuf,
}

/// What a hub is started with.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The kubeconfig of its store.
    pub kubeconfig: PathBuf,
    /// Tells it from other hubs that share its store.
    pub id: Uid,
    /// Where it listens for agents and operators.
    pub listen: SocketAddrV4,
    /// Where it serves metrics and its health, if anywhere.
    pub metrics: Option<std::net::SocketAddr>,
    /// Where agents and operators are told that it is.
    pub address: HubAddress,
    /// Its own folder, for the blobs that users upload.
    pub folder: PathBuf,
    /// The download cache.
    pub cache: PathBuf,
    /// The folder of its sandboxes.
    pub sandboxes: PathBuf,
    /// The folder where commands leave clusters' kubeconfigs.
    pub kubeconfigs: PathBuf,
    /// The bridge of its sandboxes, if it runs any.
    pub bridge: Option<Bridge>,
    /// The release that its store runs from, which stays in the cache whatever Releases there are.
    pub store_release: ReleaseSpec,
    /// Its store, if that is its own.
    pub store: Option<OwnStore>,
    /// The folder of the backups for which no user has named a place.
    pub backups: PathBuf,
    /// How long its own certificate lasts.
    pub certificate_life: Duration,
}

/// What every task of the hub shares.
pub(crate) struct Hub {
    settings: Settings,
    client: Client,
    authority: Identity,
    backup_key: windlass_backup::Key,
    state: Shared,
    /// While it is paused: the newest record of each cluster that a replica has handed in.
    records: records::Records,
    activity: metrics::Activity,
    uploads: Blobs,
    /// Turns to read a cluster's keys. Each read at once takes a connection to the store, which is then kept.
    key_readers: tokio::sync::Semaphore,
    vcenters: windlass_provider::vsphere::Vcenters,
    /// Held for reading while an upload is not yet referred to, and for writing while uploads are swept.
    uploading: Arc<tokio::sync::RwLock<()>>,
}

/// Runs a hub until it loses its Lease.
pub async fn run(settings: Settings) -> Result<()> {
    files::create_dir(&settings.folder, 0o700)?;
    let folder = std::fs::File::open(&settings.folder)?;
    folder
        .try_lock()
        .ok()
        .with_context(|| format!("a hub is already running in {}", settings.folder.display()))?;

    // Each host keeps a connection open.
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: most,
            maximum: most,
        },
    )?;
    let seat = metrics::Seat::default();
    let _metrics = OptionFuture::from(
        settings
            .metrics
            .map(|address| metrics::serve(address, &settings.folder, seat.clone())),
    )
    .await
    .transpose()?;
    let client = windlass_agent::client::follow(settings.kubeconfig.clone()).await?;
    setup::create_namespace(&client).await?;
    // The lock shows that no other hub of this folder runs, so its Lease can be taken over without waiting.
    let lease = lease::Lease::take(&client, settings.id).await?;
    let term = lease.term();
    let work = async {
        end_rehearsals(&settings.folder).await?;
        let fixtures = fixtures::Fixtures::install(&client, &settings).await?;
        let (authority, backup_key) = (
            authority::of_hub(&client).await?,
            backup_key(&client).await?,
        );
        files::write(
            &settings.folder.join(BACKUP_KEY),
            backup_key.text(),
            files::PRIVATE,
        )?;
        let mut world = World::new(
            settings.bridge.map(|bridge| bridge.subnet),
            Architecture::NATIVE,
        );
        // The hub can hand out no binary but its own.
        world.agent_order =
            files::load::<AgentOrder>(&settings.folder.join(AGENT_ORDER))?.filter(|order| {
                windlass_system::process::own_digest()
                    .is_ok_and(|own| own == (order.sha256, order.size))
            });
        let is_paused = recovery::is_paused(&settings.folder);
        setup::publish_sign(&client, &settings, &authority, is_paused).await?;
        let state = Shared::new(world, term, is_paused);
        let uploads = Blobs::new(settings.folder.join("blobs"));
        let hub = Arc::new(Hub {
            vcenters: windlass_provider::vsphere::Vcenters::new(settings.folder.join("logins")),
            settings,
            client: client.clone(),
            authority,
            backup_key,
            state,
            records: Default::default(),
            uploads,
            key_readers: tokio::sync::Semaphore::new(8),
            activity: metrics::Activity::new(),
            uploading: Default::default(),
        });
        jobs::find_sandboxes(&hub).await?;
        let _watches = watch::start(&hub).await;
        seat.get_or_init(|| hub.clone());
        vms::doubt_unseen(&hub);
        if !is_paused {
            hub.state.change(|state| {
                state.publish(windlass_plan::plan(&state.world, jiff::Timestamp::now()).assignments)
            });
        }
        tracing::info!(term, address = %hub.settings.address, "the hub is running");
        let operators = setup::client_authority(&client).await?;
        tokio::select! {
            ended = endpoint::serve(hub.clone(), operators.as_deref()) => ended,
            ended = act(&hub, fixtures) => ended,
            never = hub.state.notice_silence() => match never {},
            never = kubeconfigs::keep_young(&hub) => match never {},
        }
    };
    tokio::select! {
        ended = work => ended,
        lost = lease.keep() => Err(lost),
    }
}

/// All that writes, once the hub is not paused.
async fn act(hub: &Arc<Hub>, fixtures: fixtures::Fixtures) -> Result<()> {
    hub.state
        .changes()
        .wait_for(|state| state.recalled.is_none())
        .await?;
    tokio::select! {
        ended = executor::run(hub) => ended,
        never = gitops::keep(hub) => match never {},
        never = fixtures.keep(hub) => match never {},
        never = issued::keep_tidy(&hub.client) => match never {},
        never = credentials::keep_marked(hub) => match never {},
    }
}
