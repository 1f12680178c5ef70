//! What each kind of object can be found by, beside its place and its UID.

use std::net::IpAddr;

use windlass_api::objects::{
    Addon, AddressClaim, Backup, Cluster, ClusterTemplate, Health, Host, Image, Judged, Machine,
    Network, NodePolicy, NodePool, Part, Release, Restore, ServiceReference, TEMPLATE,
};
use windlass_api::{ClusterId, Code, Key, Kind, Meta, ServiceId, Uid};

/// An index follows from the object alone, so it changes only when that is stored again.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Index {
    /// It holds a reference to the object with this UID.
    RefersTo(Uid),
    /// Its spec names the owner in this place, to which it may not be bound yet.
    Names(Key),
    /// It names the ClusterTemplate in this place, in its spec or by its label.
    OfTemplate(Key),
    /// It is a claim for this owner itself, or for one of its Services.
    ClaimFor(Uid, Option<ServiceId>),
    /// It claims this address, or may answer at it.
    At(IpAddr),
    /// It is planned whenever this Cluster is. Without one, it always is.
    PlannedWith(Option<ClusterId>),
    /// It is a Cluster or a Host that is not simply at work, and so may wait for something that clusters share.
    Unsettled,
}

impl Index {
    pub fn at(address: impl Into<IpAddr>) -> Self {
        Self::At(address.into())
    }

    pub fn to(uid: impl Into<Uid>) -> Self {
        Self::RefersTo(uid.into())
    }
}

pub(crate) trait Indexed: Meta {
    fn indexes(&self) -> Vec<Index> {
        Vec::new()
    }
}

fn is_settled(object: &impl Judged) -> bool {
    let is_quiet = |health: &Health| {
        let waits = health.waits.iter().map(|waiting| &waiting.finding);
        let mut all = waits.chain(&health.notices);
        all.all(|finding| finding.code == Code::Asleep)
            && health.observed_generation == object.meta().generation
    };
    !object.is_deleting() && object.health().is_some_and(is_quiet)
}

fn by_template_label(object: &impl Meta) -> Option<Index> {
    let name = object.meta().labels.as_ref()?.get(TEMPLATE)?.parse().ok()?;
    Some(Index::OfTemplate(object.key().sibling(&name)))
}

impl Indexed for ClusterTemplate {}

impl Indexed for Release {}

impl Indexed for Network {}

macro_rules! indexed_by_cluster {
    ($($kind:ident),*) => {$(
        impl Indexed for $kind {
            fn indexes(&self) -> Vec<Index> {
                let bound = self.bound_cluster().map(|cluster| cluster.uid);
                vec![Index::Names(self.cluster_subject().key), Index::PlannedWith(bound)]
            }
        }
    )*};
}

indexed_by_cluster!(NodePool, Backup, Image, Restore);

impl Indexed for Addon {
    fn indexes(&self) -> Vec<Index> {
        let mut all = vec![Index::PlannedWith(
            self.bound_cluster().map(|cluster| cluster.uid),
        )];
        all.extend(
            self.cluster_subject()
                .map(|cluster| Index::Names(cluster.key)),
        );
        all.extend(
            self.reached()
                .iter()
                .map(|reached| Index::to(reached.cluster.uid)),
        );
        all.extend(by_template_label(self));
        all
    }
}

impl Indexed for Cluster {
    fn indexes(&self) -> Vec<Index> {
        let mut all = Vec::new();
        for member in self.members() {
            all.push(Index::to(member.machine.uid));
        }
        if let Some(endpoint) = &self.spec.control_plane.endpoint {
            all.extend(endpoint.address().map(Index::at));
        }
        all.extend(
            self.avi_networks()
                .iter()
                .map(|network| Index::to(network.uid)),
        );
        let named = self.spec.template.as_ref();
        let named = named.map(|name| Index::OfTemplate(self.key().sibling(name)));
        all.extend(named.or_else(|| by_template_label(self)));
        let is_asked_for = self.status.iter().any(|status| status.taken_by.is_some());
        if !is_settled(self) || is_asked_for || self.is_taking_a_spare() {
            all.push(Index::Unsettled);
        }
        all
    }
}

impl Indexed for NodePolicy {
    fn indexes(&self) -> Vec<Index> {
        vec![Index::Names(self.pool_subject().key)]
    }
}

impl Indexed for Machine {
    fn indexes(&self) -> Vec<Index> {
        let cluster = self.spec.cluster.uid;
        let mut all = vec![Index::to(cluster), Index::to(self.spec.release.uid)];
        all.extend(self.spec.pool.iter().map(|pool| Index::to(pool.uid)));
        all.push(Index::PlannedWith(Some(cluster)));
        all
    }
}

impl Indexed for Host {
    fn indexes(&self) -> Vec<Index> {
        let mut all = Vec::new();
        for binding in &self.spec.bindings {
            all.push(Index::to(binding.machine.uid));
            all.extend(binding.holds.map(Index::at));
        }
        all.extend(self.spec.address.map(Index::at));
        if !is_settled(self) || self.spec.drain || self.spec.retire {
            all.push(Index::Unsettled);
        }
        all
    }
}

impl Indexed for AddressClaim {
    fn indexes(&self) -> Vec<Index> {
        let owner = &self.spec.owner;
        let mut indexes = vec![
            Index::to(owner.uid),
            Index::to(self.spec.network.uid),
            // It is by the name that the store keeps claims apart.
            Index::at(self.name().address().unwrap_or(self.spec.address)),
            Index::PlannedWith((owner.kind == Kind::Cluster).then_some(owner.uid.into())),
        ];
        let for_service =
            |service: &ServiceReference| Index::ClaimFor(owner.uid, Some(service.uid));
        indexes.extend(self.services().iter().map(for_service));
        if self.services().is_empty() {
            indexes.push(Index::ClaimFor(owner.uid, None));
        }
        indexes
    }
}
