//! Keys, kubeconfigs, and the Secrets that users give the hub.

pub(crate) mod authority;
pub(crate) mod gitops;
pub(crate) mod in_use;
pub(crate) mod kubeconfigs;
pub(crate) mod rotation;
pub(crate) mod user_secret;
