//! The host itself, whatever Machines it has: its folders, its disk and its network segment.

pub(crate) mod clock;
mod context;
pub(crate) mod disk;
mod folder;
mod link;
pub(crate) mod mounts;
pub(crate) mod probes;

pub(crate) use context::Host;
pub use folder::{CONTAINERD_SOCKET, Folder, KUBELET_FOLDER};
pub(crate) use folder::{POD_ADDRESSES, run_folder};
