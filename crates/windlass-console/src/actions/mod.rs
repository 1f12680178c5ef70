//! Doing things. Each action is a form and a plan, and `flow` takes a user through both.

mod action;
mod add;
mod backup;
mod create;
mod delete;
mod edit;
mod flow;
mod form;
mod host;
mod join;
mod manifests;
mod offers;
mod restore;
mod review;
mod scale;
mod upgrade;

pub(crate) use action::{Action, Offer, windlass};
pub(crate) use add::Add;
pub(crate) use backup::Backup;
pub(crate) use create::Create;
pub(crate) use delete::Delete;
pub(crate) use edit::Edit;
pub(crate) use flow::{LARGEST_FORM, alone, on};
pub(crate) use host::HostAction;
pub(crate) use join::Join;
pub(crate) use offers::{allowed, offers_for};
pub(crate) use restore::Restore;
pub(crate) use scale::Scale;
pub(crate) use upgrade::Upgrade;
