//! What each kind of object can be found by, beside its place and its UID.

use std::net::Ipv4Addr;

use windlass_api::objects::{
    Addon, AddressClaim, Backup, Cluster, Host, Judged, Machine, Network, NodePolicy, NodePool,
    Release,
};
use windlass_api::{Key, Kind, Meta, Uid};

/// A tie follows from the object alone, so it changes only when that is stored again.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Tie {
    /// It holds a reference to the object with this UID.
    To(Uid),
    /// Its spec names the owner in this place, to which it may not be bound yet.
    Names(Key),
    /// It is a claim for this owner itself, or for one of its Services.
    Answers(Uid, Option<Uid>),
    /// It claims this address, or may answer at it.
    At(Ipv4Addr),
    /// It is planned whenever this Cluster is. Without one, it always is.
    Follows(Option<Uid>),
    /// It is a Cluster or a Host that is not simply at work, and so may wait for something that clusters share.
    Restless,
}

pub(crate) trait Tied: Meta {
    fn ties(&self) -> Vec<Tie> {
        Vec::new()
    }
}

fn is_content(object: &impl Judged) -> bool {
    object.is_ready()
        && object
            .health()
            .is_some_and(|health| health.notices.is_empty())
}

impl Tied for Release {}

impl Tied for Network {}

impl Tied for Cluster {
    fn ties(&self) -> Vec<Tie> {
        let members = self
            .members()
            .iter()
            .map(|member| Tie::To(member.machine.uid));
        let endpoint = self
            .spec
            .control_plane
            .endpoint
            .as_ref()
            .and_then(|endpoint| endpoint.address());
        members
            .chain(endpoint.map(Tie::At))
            .chain((!is_content(self)).then_some(Tie::Restless))
            .collect()
    }
}

impl Tied for NodePolicy {
    fn ties(&self) -> Vec<Tie> {
        vec![Tie::Names(self.pool_subject().key)]
    }
}

impl Tied for NodePool {
    fn ties(&self) -> Vec<Tie> {
        let bound = self
            .status
            .as_ref()
            .and_then(|status| status.cluster.as_ref());
        vec![
            Tie::Names(self.cluster_subject().key),
            Tie::Follows(bound.map(|it| it.uid)),
        ]
    }
}

impl Tied for Addon {
    fn ties(&self) -> Vec<Tie> {
        vec![
            Tie::Names(self.cluster_subject().key),
            Tie::Follows(self.bound_cluster().map(|it| it.uid)),
        ]
    }
}

impl Tied for Backup {
    fn ties(&self) -> Vec<Tie> {
        vec![
            Tie::Names(self.cluster_subject().key),
            Tie::Follows(self.bound_cluster().map(|it| it.uid)),
        ]
    }
}

impl Tied for Machine {
    fn ties(&self) -> Vec<Tie> {
        let references = self
            .spec
            .pool
            .iter()
            .chain([&self.spec.cluster, &self.spec.release]);
        references
            .map(|it| Tie::To(it.uid))
            .chain([Tie::Follows(Some(self.spec.cluster.uid))])
            .collect()
    }
}

impl Tied for Host {
    fn ties(&self) -> Vec<Tie> {
        let (spec, bindings) = (&self.spec, || self.spec.bindings.iter());
        let addresses = bindings()
            .filter_map(|binding| binding.holds)
            .chain(spec.address)
            .map(Tie::At);
        let restless = (!is_content(self) || spec.drain || spec.retire).then_some(Tie::Restless);
        bindings()
            .map(|binding| Tie::To(binding.machine.uid))
            .chain(addresses)
            .chain(restless)
            .collect()
    }
}

impl Tied for AddressClaim {
    fn ties(&self) -> Vec<Tie> {
        let (owner, service) = (
            &self.spec.owner,
            self.spec.service.as_ref().map(|service| service.uid),
        );
        vec![
            Tie::To(owner.uid),
            Tie::To(self.spec.network.uid),
            Tie::Answers(owner.uid, service),
            // It is by the name that the store keeps claims apart.
            Tie::At(self.name().as_str().parse().unwrap_or(self.spec.address)),
            Tie::Follows((owner.kind == Kind::Cluster).then_some(owner.uid)),
        ]
    }
}
