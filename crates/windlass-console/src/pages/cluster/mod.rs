//! One cluster, a tab to a file.

mod backups;
mod events;
mod kubeconfig;
mod logs;
mod overview;
mod tabs;
mod timeline;
mod tree;
mod usage;

pub(crate) use backups::backups;
pub(crate) use events::events;
pub(crate) use kubeconfig::kubeconfig;
pub(crate) use logs::logs;
pub(crate) use overview::overview;
pub(crate) use timeline::timeline;
pub(crate) use usage::usage;
