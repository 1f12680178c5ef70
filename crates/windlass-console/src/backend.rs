//! What the console needs of the hub that it runs in.

use ipnet::Ipv4Net;
use tokio::sync::watch;
use windlass_api::HubAddress;
use windlass_api::hubs::Standing;
use windlass_explain::Snapshot;

/// A running hub.
pub trait Backend: Send + Sync + 'static {
    /// The store, with the hub's own rights. The console uses them to ask what a user may do, and to act as that user.
    fn store(&self) -> kube::Client;

    /// Where the hub's API can be reached from its own machine.
    fn local_address(&self) -> HubAddress;

    /// The subnet of its sandboxes, if it runs any.
    fn subnet(&self) -> Option<Ipv4Net>;

    /// Whether it has been restored, and not yet resumed.
    fn is_paused(&self) -> bool;

    /// How each hub of the store stands. A lone hub lists none.
    fn hubs(&self) -> Vec<Standing>;

    /// Every stored object.
    fn snapshot(&self) -> Snapshot;

    /// Wakes its holder when a stored object has changed.
    fn changes(&self) -> watch::Receiver<()>;
}
