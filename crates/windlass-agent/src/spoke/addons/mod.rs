//! Add-ons: the user's and Windlass's own. Both are applied, mended and pruned the same way.

mod applier;
mod built_in;
mod content;
mod coredns;
mod discovery;
mod dns;
mod health;
mod helm;
mod hooks;
mod installer;
mod inventory;
mod key;
mod obstacles;
mod preview;
mod prune;
mod round;
mod user;
mod wanted;

pub(super) use applier::STAND_IN;
pub(super) use built_in::BuiltIn;
pub(super) use coredns::KEY_SET;
pub(super) use coredns::dns_pod;
pub(super) use dns::{BUDGET as DNS_BUDGET, PODS as DNS_PODS, is_dns};
pub(super) use obstacles::{last_warning, refusal_of};
pub(super) use user::run;
