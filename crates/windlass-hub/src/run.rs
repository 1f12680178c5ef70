//! Starting a hub, and running its tasks side by side.

use std::fs::File;
use std::sync::Arc;

use kube::Client;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::sync::{Semaphore, watch};
use windlass_api::{Architecture, Digest};
use windlass_client::hub_folder::HubFolder;
use windlass_client::records::AGENT_ORDER;
use windlass_client::{issued, kubernetes, secrets};
use windlass_linux::{Task, files, process};
use windlass_plan::World;
use windlass_provider::Providers;
use windlass_release::{Blobs, Cache};

use crate::credentials::{gitops, in_use, kubeconfigs, rotation};
use crate::error::{Error, Result};
use crate::group::Group;
use crate::hub::Hub;
use crate::install::{self, Fixtures, Lease};
use crate::metrics::{self, StartedHub};
use crate::serve::Role;
use crate::settings::Settings;
use crate::state::{Activity, Shared, State};
use crate::{console, execute, observe, oversight, serve, standby};

/// Runs a hub until it loses its Lease.
pub async fn run(settings: Settings) -> Result<()> {
    let folder = open_folder(&settings)?;
    if folder.try_lock().is_err() {
        return Err(Error::AlreadyRunning(settings.folder));
    }
    let started = StartedHub::default();
    let (_metrics, client) = connect(&settings, &started).await?;
    let group = Group::open(&settings, &client).await?;
    let role = watch::Sender::new(Role::Starting);
    // These are tasks of their own, so that no long plan holds them up.
    let listening = tokio::spawn(serve::listen(
        settings.clone(),
        group.clone(),
        role.subscribe(),
    ));
    let _following =
        (group.clone()).map(|group| Task::spawn(follow(group, client.clone(), started.clone())));
    let working = async {
        let lease = standby::until_active(&settings, &client, group.as_deref(), &role).await?;
        let term = lease.term();
        let holding = tokio::spawn(hold(lease, settings.clone(), group.clone()));
        tokio::select! {
            biased;
            lost = holding => Err(lost.map_err(anyhow::Error::from)?),
            ended = lead(settings, client, group, term, &role, &started) => Ok(ended?),
        }
    };
    tokio::select! {
        ended = working => ended,
        ended = listening => match ended.map_err(anyhow::Error::from)?? {},
    }
}

/// Returns when this hub must stop acting.
async fn hold(lease: Lease, settings: Settings, group: Option<Arc<Group>>) -> Error {
    let group = group.as_deref();
    let renewing = lease.renew_until_lost(|| standby::pace(&settings, group));
    let Some(group) = group else {
        return renewing.await;
    };
    tokio::select! {
        lost = renewing => lost,
        why = group.until_unfit() => Error::Unfit(why),
    }
}

/// What each of several hubs does, active or not.
async fn follow(group: Arc<Group>, client: Client, started: StartedHub) {
    // A Restore waits until the hub has its snapshot, which may come from another hub.
    let note_uploads = || {
        let Some(hub) = started.get() else { return };
        let uploads = hub.uploads.digests();
        hub.state.change_if(|state| {
            let before = state.world.snapshots.len();
            state.world.snapshots.extend(uploads);
            state.world.snapshots.len() > before
        });
    };
    tokio::join!(
        group.follow_roster(&client),
        group.follow_inventories(note_uploads)
    );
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
    let key_file = HubFolder(settings.folder.clone()).backup_key();
    files::write(
        &key_file,
        secrets::backup_key(&client).await?.text(),
        files::PRIVATE,
    )?;
    Ok((metrics, client))
}

/// All that the holder of the Lease does.
async fn lead(
    settings: Settings,
    client: Client,
    group: Option<Arc<Group>>,
    term: u64,
    role: &watch::Sender<Role>,
    started: &StartedHub,
) -> anyhow::Result<()> {
    let folder = HubFolder(settings.folder.clone());
    windlass_control_plane::end_rehearsals(&folder.rehearsals()).await?;
    let fixtures = Fixtures::install(&client, &settings).await?;
    let hub = Arc::new(open(settings, folder, client, group, term).await?);
    hub.group.iter().for_each(|group| group.take_over());
    hub.update_directory();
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
        ended = serve::answer_as(&hub, role) => match ended? {},
        ended = act(&hub, fixtures) => ended,
        never = oversight::tend(&hub, term) => match never {},
        never = console::serve(&hub) => match never {},
        never = observe::notice_silence(&hub) => match never {},
        never = kubeconfigs::renew_copies(&hub) => match never {},
    }
}

async fn open(
    settings: Settings,
    folder: HubFolder,
    client: Client,
    group: Option<Arc<Group>>,
    term: u64,
) -> anyhow::Result<Hub> {
    let keys = rotation::load(&client).await?;
    let backup_key = secrets::backup_key(&client).await?;
    let uploads = Blobs::new(folder.uploads());
    let subnet = settings.bridge.map(|bridge| bridge.subnet);
    let mut world = World::new(subnet, Architecture::NATIVE);
    world.machine_size = windlass_linux::process::machine_size();
    world.snapshots.extend(uploads.digests());
    // The hub can hand out no binary but its own.
    if let Some(order) = AGENT_ORDER.load(&client).await?
        && order.sha256 == process::own_digest()?.0
    {
        world.agent_order = Some(order);
    }
    Ok(Hub {
        state: Shared::new(State::new(world, term, folder.is_paused())),
        store_changes: Default::default(),
        console: console::open(&settings).await,
        activity: Activity::new(),
        providers: Providers::new(windlass_provider::Settings {
            logins: folder.logins(),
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
        keys: watch::Sender::new(keys),
        directory: watch::Sender::new((Digest([0; 32]), Default::default())),
        group,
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
        never = rotation::advance(hub) => match never {},
        never = in_use::reconcile(hub) => match never {},
    }
}
