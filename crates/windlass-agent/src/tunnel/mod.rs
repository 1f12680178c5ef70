//! The API server's way to kubelets and pods, to which its own host has no route.
//!
//! ```text
//! API server ──CONNECT, Unix socket──► replica's agent ◄──mutual TLS, dialled by── worker's agent ──► kubelet, pod
//! ```

mod protocol;
mod replica;
#[cfg(test)]
mod tests;
mod worker;

pub(crate) use replica::serve;
pub(crate) use worker::dial;
