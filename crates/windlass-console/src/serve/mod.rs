//! From a connection to a page: TLS, the checks that every request passes, signing in, and the frame.

mod assets;
mod cookies;
mod frame;
mod guard;
mod listener;
mod routes;
mod sign_in;
mod visits;

pub use listener::serve;
