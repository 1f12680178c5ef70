//! The planner: a pure function from a [`World`] and a time to a [`Plan`]. It has no client, clock, key or runtime.
//!
//! ```text
//! world    the stored objects, and what agents and providers report
//! admit    which specs are accepted; no rule sees any other
//! facts    what follows from those: who is healthy, who may be drained
//! rules    one folder a subject; each reads facts, and decides or waits
//! engine   collects the actions, and turns waits into status
//! ```
//!
//! A rule either acts, or returns the [`Wait`] that keeps an object from being ready. No rule reads a finding, or a
//! status that this plan is still writing. A plan writes each object at most once, against the version that it saw, so
//! its actions may run in any order and any of them may be lost.

mod addon;
mod admit;
mod assignment;
mod backup;
mod cluster;
mod control_plane;
mod engine;
mod facts;
mod host;
mod image;
mod machine;
mod network;
mod pool;
pub mod recovery;
mod release;
mod rollout;
mod rotation;
mod run;
mod sleep;
mod template;
mod wait;
mod world;

pub use admit::{Refusal, admit, meant_by, upgrade_path};
pub use control_plane::preflight;
pub use engine::{Action, Decision, Plan, Scope, Write};
pub use facts::{View, csi};
pub use host::agents;
pub use network::address::taken_without_claim;
pub use run::{plan, plan_within};
pub use wait::Wait;
pub use world::{
    AviObservation, ChartFetch, Contact, FailedLookup, Fetch, Group, Import, Objects, Observation,
    Sandbox, Table, Unreadable, World,
};
