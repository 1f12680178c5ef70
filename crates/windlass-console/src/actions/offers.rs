//! The buttons that an object's page has.

use anyhow::Result;
use windlass_api::Meta;
use windlass_api::objects::{Object, Part};
use windlass_explain::releases::{offered, ways};

use super::action::{Action, Offer};
use super::delete::Delete;
use super::edit::Edit;
use super::host::HostAction;
use super::restore::Restore;
use super::scale::Scale;
use super::upgrade::Upgrade;
use crate::visit::{Right, Visitor};

/// Those of `offers` that this user has the right to.
pub(crate) async fn allowed(visitor: &Visitor, offers: Vec<Offer>) -> Result<Vec<Offer>> {
    let mut allowed = Vec::new();
    for offer in offers {
        match &offer.right {
            Some(right) if !visitor.may(right).await? => {}
            _ => allowed.push(offer),
        }
    }
    Ok(allowed)
}

/// What this user can do with an object as it is now. One that is being deleted can only be abandoned.
pub(crate) async fn offers_for(visitor: &Visitor, object: &Object) -> Result<Vec<Offer>> {
    let subject = || object.subject();
    let objects = visitor.objects();
    let mut offers = Vec::new();
    match object {
        Object::Cluster(cluster) if !ways(objects, &offered(objects), cluster).is_empty() => {
            offers.push(Upgrade(subject()).offer());
        }
        Object::NodePool(_) => offers.push(Scale(subject()).offer()),
        Object::Backup(backup) if backup.file().is_some() => {
            offers.push(Restore(subject()).offer())
        }
        Object::Machine(machine) => {
            let logs = format!("logs?machine={}", machine.name());
            let right = Right::to_read_logs(&subject());
            offers.push(Offer::below(
                &machine.cluster_subject(),
                &logs,
                "Logs",
                right,
            ));
        }
        Object::Host(host) => {
            let next = match &host.spec {
                spec if !spec.approved => HostAction::Approve,
                spec if spec.drain || spec.retire => HostAction::Resume,
                _ => HostAction::Drain,
            };
            offers.push(next(subject()).offer());
            if !host.spec.retire {
                offers.push(HostAction::Retire(subject()).offer());
            }
        }
        _ => {}
    }
    if Edit::KINDS.contains(&subject().kind) {
        offers.push(Edit(subject()).offer());
    }
    if object.metadata().deletion_timestamp.is_some() {
        offers.clear();
    }
    if Delete::KINDS.contains(&subject().kind) {
        offers.push(Delete(subject()).offer());
    }
    allowed(visitor, offers).await
}
