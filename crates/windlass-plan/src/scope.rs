//! Planning only what a change can have reached, so that a change costs little more in a fleet than in one cluster.

use foldhash::HashSet;
use windlass_api::{
    Kind, Meta, Uid,
    objects::{Host, Judged, Object},
};

use crate::pass::Pass;

/// What has changed since a plan whose actions have all been carried out.
#[derive(Clone, Debug)]
pub enum Scope {
    /// Anything may have.
    Everything,
    /// Only the Hosts and Clusters with these UIDs, or their reports, keys and parts.
    Only(HashSet<Uid>),
}

impl Scope {
    /// Nothing has changed.
    pub fn nothing() -> Self {
        Self::Only(HashSet::default())
    }

    /// Adds a Host or a Cluster.
    pub fn touch(&mut self, uid: Uid) {
        if let Self::Only(touched) = self {
            touched.insert(uid);
        }
    }

    /// Adds what it means that `new` has been stored, in the place of `old`.
    pub fn note(&mut self, old: Option<&Object>, new: &Object) {
        let owner = match (old, new) {
            (Some(old), _) if old.metadata().uid != new.metadata().uid => None,
            (Some(Object::Network(old)), Object::Network(new))
                if old.spec == new.spec && old.is_ready() && new.is_ready() =>
            {
                return;
            }
            (Some(Object::Host(old)), Object::Host(new)) if old.spec.bindings.len() > new.spec.bindings.len() => None,
            (_, Object::Host(host)) => Some(host.id()),
            (_, Object::AddressClaim(claim)) => {
                Some(claim.spec.owner.uid).filter(|_| claim.spec.owner.kind == Kind::Cluster)
            }
            (_, part) => part.cluster(),
        };
        match owner {
            Some(uid) => self.touch(uid),
            None => *self = Self::Everything,
        }
    }
}

/// The Clusters and Hosts for which a plan would come out as the last one did. Whatever waits is never among them,
/// since it may wait for something that clusters share.
#[derive(Default)]
pub(crate) struct Settled(HashSet<Uid>);

impl Settled {
    pub fn new(pass: &Pass, scope: &Scope) -> Self {
        let (Scope::Only(touched), view) = (scope, pass.view) else { return Self::default() };
        let objects = &view.world.objects;
        let mut settled = HashSet::default();
        settled.extend(
            objects.clusters.values().filter(|it| is_content(*it)).map(Meta::id).filter(|uid| !touched.contains(uid)),
        );
        let is_calm = |host: &&Host| {
            let uid = host.id();
            is_content(*host)
                && !host.spec.drain
                && !host.spec.retire
                && !touched.contains(&uid)
                && !pass.upgrading.contains(&uid)
        };
        let (calm, stirred): (Vec<_>, Vec<_>) = objects.hosts.values().partition(is_calm);
        for machine in stirred.iter().flat_map(|host| &host.spec.bindings).filter_map(|it| view.machine(&it.machine)) {
            settled.remove(&machine.spec.cluster.uid);
        }
        let machines = objects.machines.values().filter(|machine| settled.contains(&machine.spec.cluster.uid));
        let machines: HashSet<_> = machines.map(Meta::id).collect();
        let idle =
            calm.into_iter().filter(|host| host.spec.bindings.iter().all(|it| machines.contains(&it.machine.uid)));
        settled.extend(idle.map(Meta::id));
        Self(settled)
    }

    pub fn has(&self, uid: Uid) -> bool {
        self.0.contains(&uid)
    }
}

fn is_content(object: &impl Judged) -> bool {
    object.is_ready() && object.health().is_some_and(|health| health.notices.is_empty())
}
