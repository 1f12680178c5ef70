//! What is worth knowing of an object of each kind, at a glance.

use askama::Template;
use windlass_api::objects::{
    Backup, Host, Machine, Network, NetworkStatus, NodePool, Object, Part, Provider, Release, Role,
};
use windlass_api::{Kind, Name, Subject};
use windlass_explain::fleet::Count;

use super::fleet::ready_of;
use crate::html::Html;
use crate::html::parts::{self, bytes, stacked, text, when};
use crate::visit::Visitor;

#[derive(Default, Template)]
#[template(path = "parts/facts.html")]
pub(super) struct Facts(Vec<(&'static str, Html)>);

impl Facts {
    /// A fact with nothing to say is left out.
    pub fn add(&mut self, label: &'static str, value: impl Into<Option<Html>>) {
        let value = value.into().filter(|value| !value.as_str().is_empty());
        self.0.extend(value.map(|value| (label, value)));
    }

    /// Its labels and its age.
    pub fn add_metadata(&mut self, object: &Object) {
        let metadata = object.metadata();
        self.add("Labels", text(labels(metadata)));
        self.add(
            "Created",
            metadata
                .creation_timestamp
                .as_ref()
                .map(|time| when(&time.0)),
        );
    }

    pub fn of(visitor: &Visitor, object: &Object) -> Self {
        let mut facts = Self::default();
        match object {
            Object::NodePool(pool) => facts.of_pool(pool),
            Object::Machine(machine) => facts.of_machine(visitor, machine),
            Object::Host(host) => facts.of_host(host),
            Object::Network(network) => facts.of_network(network),
            Object::Release(release) => facts.of_release(release),
            Object::Backup(backup) => facts.of_backup(visitor, backup),
            Object::AddressClaim(claim) => facts.add("Used by", text(claim.user())),
            _ => {}
        }
        facts.add_metadata(object);
        facts
    }

    fn of_pool(&mut self, pool: &NodePool) {
        let ready = pool
            .status
            .as_ref()
            .map_or(0, |status| status.ready_replicas);
        self.add(
            "Workers ready",
            text(ready_of(Count {
                ready,
                wanted: pool.size(),
            })),
        );
        self.add(
            "Release",
            text(
                pool.spec
                    .release
                    .as_ref()
                    .map_or("Its cluster's", Name::as_str),
            ),
        );
        self.add("Unavailable at most", text(pool.spec.max_unavailable));
    }

    fn of_machine(&mut self, visitor: &Visitor, machine: &Machine) {
        self.add("Role", text(role(machine)));
        self.add("Host", host_of(visitor, machine));
        self.add(
            "Address",
            machine
                .status
                .as_ref()
                .and_then(|status| status.address)
                .map(text),
        );
        self.add("Release", text(&machine.spec.release.name));
    }

    fn of_host(&mut self, host: &Host) {
        self.add("Kind", text(provider(host)));
        self.add("Address", host.spec.address.map(text));
        self.add("Only for", text(listed(&host.spec.namespaces)));
        if let Some(inventory) = host.inventory() {
            self.add("Processors", text(inventory.cpus));
            self.add("Memory", text(bytes(&inventory.memory)));
            self.add("Host name", text(&inventory.host_name));
            self.add("System", text(&inventory.os));
            self.add("Kernel", text(&inventory.kernel));
            self.add("Agent", text(&inventory.agent_version));
        }
        self.add("Key", host.spec.key.map(text));
    }

    fn of_network(&mut self, network: &Network) {
        self.add("Subnet", text(network.spec.cidr));
        self.add("Ranges", text(listed(&network.spec.ranges)));
        self.add("Announced by", text(network.announcer()));
        self.add("For", text(purposes(network)));
        self.add("Only for", text(listed(&network.spec.namespaces)));
        let status = network.status.as_ref();
        self.add("In use", status.map(|status| text(in_use(status))));
    }

    fn of_release(&mut self, release: &Release) {
        for (part, version) in release.spec.parts() {
            self.add(part, text(version));
        }
    }

    fn of_backup(&mut self, visitor: &Visitor, backup: &Backup) {
        self.add("Cluster", cluster_of(visitor, backup));
        if let Some(file) = backup.file() {
            self.add("Taken", when(&file.taken));
            self.add("Kubernetes", text(file.kubernetes));
            self.add("Size", text(bytes(&file.size)));
            self.add("File", text(&file.url));
        }
        self.add(
            "Expires",
            backup
                .status
                .as_ref()
                .and_then(|status| status.expires.as_ref())
                .map(when),
        );
    }
}

pub(super) fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

pub(super) fn labels(metadata: &kube::api::ObjectMeta) -> String {
    listed(
        metadata
            .labels
            .iter()
            .flatten()
            .map(|(key, value)| format!("{key}={value}")),
    )
}

pub(super) fn purposes(network: &Network) -> String {
    listed(
        network
            .spec
            .purposes
            .iter()
            .map(|purpose| format!("{purpose:?}")),
    )
}

pub(super) fn role(machine: &Machine) -> &'static str {
    match machine.spec.role {
        Role::ControlPlane => "Control plane",
        Role::Worker => "Worker",
    }
}

pub(super) fn provider(host: &Host) -> &'static str {
    match host.spec.provider {
        Provider::Sandbox | Provider::BareSandbox => "Sandbox",
        Provider::Joined => "Server",
        Provider::Vsphere => "vSphere VM",
    }
}

/// `label`, as a link if this user may see the object.
pub(super) fn link_if_seen(visitor: &Visitor, subject: &Subject, label: impl ToString) -> Html {
    if visitor.view.snapshot.contains(subject) {
        parts::link(subject, label)
    } else {
        text(label)
    }
}

pub(super) fn host_of(visitor: &Visitor, machine: &Machine) -> Option<Html> {
    let name = machine.spec.host.as_ref()?;
    Some(link_if_seen(
        visitor,
        &Subject::new(Kind::Host, None, name),
        name,
    ))
}

/// A backup's cluster. It never leads to a later cluster of the same name.
pub(super) fn cluster_of(visitor: &Visitor, backup: &Backup) -> Html {
    let cluster = backup.cluster_subject();
    let (name, namespace) = (&cluster.key.name, cluster.key.namespace_or_default());
    match backup.bound_cluster() {
        Some(bound) if visitor.objects().clusters.with_uid(bound.uid).is_some() => {
            stacked(parts::link(&cluster, name), namespace)
        }
        Some(_) => stacked(text(format!("{name} (deleted)")), namespace),
        None => stacked(text(name), namespace),
    }
}

pub(super) fn in_use(status: &NetworkStatus) -> String {
    match status.total {
        Some(total) => format!("{} of {total}", status.used),
        None => status.used.to_string(),
    }
}
