//! Starting a hub, and running its tasks side by side.

use std::fs::File;
use std::sync::Arc;

use kube::Client;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::sync::Semaphore;
use windlass_api::Architecture;
use windlass_api::protocol::AgentOrder;
use windlass_client::hub_folder::HubFolder;
use windlass_client::{issued, kubernetes, secrets};
use windlass_linux::{Task, files, process};
use windlass_plan::World;
use windlass_provider::Providers;
use windlass_release::{Blobs, Cache};

use crate::credentials::{authority, gitops, in_use, kubeconfigs};
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::install::{self, Fixtures, Lease};
use crate::metrics::{self, StartedHub};
use crate::settings::Settings;
use crate::state::{Activity, Shared, State};
use crate::{console, execute, observe, serve};

/// Runs a hub until it loses its Lease.
pub async fn run(settings: Settings) -> Result<()> {
    let folder = open_folder(&settings)?;
    if folder.try_lock().is_err() {
        return Err(Error::AlreadyRunning(settings.folder));
    }
    let started = StartedHub::default();
    let (_metrics, client) = connect(&settings, &started).await?;
    // The lock shows that no other hub of this folder runs, so its Lease can be taken over without waiting.
    let lease = Lease::take(&client, settings.id).await?;
    tokio::select! {
        ended = lead(settings, client, lease.term(), &started) => Ok(ended?),
        lost = lease.renew_until_lost() => Err(lost),
    }
}

fn open_folder(settings: &Settings) -> anyhow::Result<File> {
    files::create_dir(&settings.folder, 0o700)?;
    Ok(File::open(&settings.folder)?)
}

/// What comes before the Lease. It returns the server of metrics, if there is to be one.
async fn connect(
    settings: &Settings,
    started: &StartedHub,
) -> anyhow::Result<(Option<Task>, Client)> {
    // Each host keeps a connection open.
    let mut open_files = getrlimit(Resource::Nofile);
    open_files.current = open_files.maximum;
    setrlimit(Resource::Nofile, open_files)?;
    let metrics = match settings.metrics {
        Some(address) => Some(metrics::serve(address, &settings.folder, started.clone()).await?),
        None => None,
    };
    let client = kubernetes::follow(settings.kubeconfig.clone()).await?;
    install::create_system_namespace(&client).await?;
    Ok((metrics, client))
}

/// All that the holder of the Lease does.
async fn lead(
    settings: Settings,
    client: Client,
    term: u64,
    started: &StartedHub,
) -> anyhow::Result<()> {
    let folder = HubFolder(settings.folder.clone());
    windlass_control_plane::end_rehearsals(&folder.rehearsals()).await?;
    let fixtures = Fixtures::install(&client, &settings).await?;
    let hub = Arc::new(open(settings, folder, client, term).await?);
    install::publish_address(&hub, hub.is_paused()).await?;
    let _watches = observe::watch_store(&hub).await;
    execute::adopt_sandboxes(&hub).await?;
    execute::adopt_vms(&hub);
    execute::adopt_avi(&hub);
    started.get_or_init(|| hub.clone());
    if !hub.is_paused() {
        hub.state.change(State::publish_all);
    }
    tracing::info!(term, address = %hub.settings.address, "the hub is running");
    tokio::select! {
        ended = serve::listen(hub.clone()) => ended,
        ended = act(&hub, fixtures) => ended,
        never = console::serve(&hub) => match never {},
        never = observe::notice_silence(&hub) => match never {},
        never = kubeconfigs::renew_copies(&hub) => match never {},
    }
}

async fn open(
    settings: Settings,
    folder: HubFolder,
    client: Client,
    term: u64,
) -> anyhow::Result<Hub> {
    let authority = authority::of_hub(&client).await?;
    let backup_key = secrets::backup_key(&client).await?;
    files::write(&folder.backup_key(), backup_key.text(), files::PRIVATE)?;
    let uploads = Blobs::new(folder.uploads());
    let subnet = settings.bridge.map(|bridge| bridge.subnet);
    let mut world = World::new(subnet, Architecture::NATIVE);
    world.machine_size = windlass_linux::process::machine_size();
    world.snapshots.extend(uploads.digests());
    // The hub can hand out no binary but its own.
    if let Some(order) = files::load::<AgentOrder>(&folder.agent_order())?
        && process::own_digest().is_ok_and(|own| own == (order.sha256, order.size))
    {
        world.agent_order = Some(order);
    }
    Ok(Hub {
        state: Shared::new(State::new(world, term, folder.is_paused())),
        store_changes: Default::default(),
        console: console::open(&settings).await,
        activity: Activity::new(),
        providers: Providers::new(windlass_provider::Settings {
            folder: settings.folder.clone(),
            sandboxes: settings.sandboxes.clone(),
            cache: settings.cache.clone(),
            bridge: settings.bridge,
        }),
        cache: Cache::new(&settings.cache),
        uploads,
        uploading: Arc::default(),
        key_readers: Semaphore::new(8),
        settings,
        folder,
        client,
        authority,
        backup_key,
    })
}

/// All that writes, once the hub is not paused.
async fn act(hub: &Arc<Hub>, fixtures: Fixtures) -> anyhow::Result<()> {
    let mut changes = hub.state.changes();
    changes.wait_for(|state| state.paused.is_none()).await?;
    tokio::select! {
        ended = execute::run(hub) => ended,
        never = gitops::reconcile(hub) => match never {},
        never = fixtures.reconcile(hub) => match never {},
        never = issued::sweep_forever(&hub.client) => match never {},
        never = in_use::reconcile(hub) => match never {},
    }
}
