//! The host itself, whatever Machines it has: its folders, its disk and its network segment.

mod context;
pub(crate) mod disk;
mod folder;
pub(crate) mod mounts;
pub(crate) mod probes;

pub(crate) use context::Host;
pub(crate) use folder::POD_ADDRESSES;
pub use folder::{CONTAINERD_SOCKET, Folder, KUBELET_FOLDER};
