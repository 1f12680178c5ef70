//! Where hosts come from. A new provider changes no other file of this crate.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::VsphereSource;
use crate::{Flaw, MachineId, Meta, Name, is_label};

/// Who made a host: the hub for one Machine (`Sandbox`, or a provider of VMs), the hub for anyone (`BareSandbox`), or a user (`Joined`).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Provider {
    Sandbox,
    BareSandbox,
    Joined,
    Vsphere,
}

impl Provider {
    /// Whether such a host is made for one Machine, and destroyed with it rather than wiped.
    pub fn is_dedicated(self) -> bool {
        !matches!(self, Self::BareSandbox | Self::Joined)
    }

    /// Whether such a host runs on the hub's machine, and shares its kernel.
    pub fn is_sandbox(self) -> bool {
        matches!(self, Self::Sandbox | Self::BareSandbox)
    }

    /// Whether a user has brought such a host, so that the hub can neither start nor destroy it.
    pub fn is_joined(self) -> bool {
        self == Self::Joined
    }

    /// How the Nodes on such hosts spell their provider IDs.
    pub fn id_scheme(self) -> IdScheme {
        IdScheme {
            is_vsphere: self == Self::Vsphere,
        }
    }
}

/// Where hosts come from. Exactly one field is set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub struct HostSource {
    /// Each host is a sandbox on the hub's machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<SandboxSource>,
    /// Each host is one that has joined, or a bare sandbox, with these labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
    /// Each host is a VM that the hub makes in a vCenter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vsphere: Option<Arc<VsphereSource>>,
}

/// Chooses hosts by their labels.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Selector {
    /// The labels that it must have. With none, any will do.
    #[serde(default)]
    pub match_labels: BTreeMap<String, String>,
}

impl Selector {
    pub fn matches(&self, host: &impl Meta) -> bool {
        let labels = host.meta().labels.as_ref();
        self.match_labels
            .iter()
            .all(|(label, value)| labels.and_then(|labels| labels.get(label)) == Some(value))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let pairs: Vec<_> = self
            .match_labels
            .iter()
            .map(|(label, value)| format!("{label}={value}"))
            .collect();
        write!(f, "{{{}}}", pairs.join(", "))
    }
}

/// Sandboxes have no settings.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SandboxSource {}

/// The one field of a [`HostSource`] that is set.
#[derive(Clone, Debug)]
pub enum Source<'s> {
    Selector(&'s Selector),
    Sandbox,
    Vm(VmSource),
}

impl HostSource {
    fn sources(&self) -> impl Iterator<Item = Source<'_>> {
        let fields = [
            self.selector.as_ref().map(Source::Selector),
            self.sandbox.as_ref().map(|_| Source::Sandbox),
            self.vsphere.clone().map(VmSource::Vsphere).map(Source::Vm),
        ];
        fields.into_iter().flatten()
    }

    /// The field that is set.
    pub fn source(&self) -> Source<'_> {
        self.sources().next().unwrap_or(Source::Sandbox)
    }

    /// The settings of the VMs, if the hosts are VMs.
    pub fn vm(&self) -> Option<VmSource> {
        match self.source() {
            Source::Vm(vm) => Some(vm),
            _ => None,
        }
    }

    /// Whether the hosts are sandboxes that the hub makes for each Machine.
    pub fn is_sandbox(&self) -> bool {
        self.sandbox.is_some()
    }

    /// Who makes the hosts, unless a selector chooses them.
    pub fn provider(&self) -> Option<Provider> {
        match self.source() {
            Source::Selector(_) => None,
            Source::Sandbox => Some(Provider::Sandbox),
            Source::Vm(vm) => Some(vm.provider()),
        }
    }

    pub(super) fn flaws(&self, field: &str) -> Vec<Flaw> {
        let mut flaws = self.vm().map(|vm| vm.flaws(field)).unwrap_or_default();
        let mut labels = self
            .selector
            .iter()
            .flat_map(|selector| &selector.match_labels);
        if let Some((key, value)) = labels.find(|(key, value)| !is_label(key, value)) {
            let field = format!("{field}.selector.matchLabels");
            let problem = format!("no host can have the label {key:?}: {value:?}");
            flaws.push(Flaw::new(
                field,
                problem,
                "write a label such as `role: worker`",
            ));
        }
        if self.sources().count() != 1 {
            let fix = "write `hosts: {sandbox: {}}`, `hosts: {selector: {matchLabels: {role: worker}}}` or `hosts: {vsphere: …}`";
            flaws.push(Flaw::new(field, "must name one source of hosts", fix));
        }
        flaws
    }
}

/// The settings of one provider of VMs. A Host stores them without the provider's name, so each provider's must have a
/// required field that no earlier variant accepts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum VmSource {
    Vsphere(Arc<VsphereSource>),
}

impl VmSource {
    /// Who makes such VMs.
    pub fn provider(&self) -> Provider {
        match self {
            Self::Vsphere(_) => Provider::Vsphere,
        }
    }

    /// The Secret, in the cluster's namespace, that the provider needs to make and destroy them.
    pub fn credentials(&self) -> Option<&Name> {
        match self {
            Self::Vsphere(vsphere) => Some(&vsphere.credentials),
        }
    }

    /// The processors and the memory of each VM.
    pub fn size(&self) -> (u32, crate::Memory) {
        match self {
            Self::Vsphere(vsphere) => (vsphere.cpus, vsphere.memory),
        }
    }

    /// For each network card, the Network that its address comes from, unless it uses DHCP.
    pub fn networks(&self) -> Vec<Option<&Name>> {
        match self {
            Self::Vsphere(vsphere) => vsphere
                .networks
                .iter()
                .map(|card| card.address_from.as_ref())
                .collect(),
        }
    }

    /// The zones over which its VMs are spread, each with the settings of the VMs there.
    pub fn zones(&self) -> Vec<(&Name, Self)> {
        match self {
            Self::Vsphere(vsphere) => {
                let zone = |domain| Self::Vsphere(vsphere.in_domain(domain).into());
                let domains = vsphere.failure_domains.iter();
                domains.map(|domain| (&domain.name, zone(domain))).collect()
            }
        }
    }

    /// What these settings say of the zone that `vm` is in.
    pub fn for_zone_of(&self, vm: &Self) -> Self {
        match (self, vm) {
            (Self::Vsphere(all), Self::Vsphere(vm)) => Self::Vsphere(all.for_domain_of(vm).into()),
            #[allow(
                unreachable_patterns,
                reason = "it is reached once there is a second provider"
            )]
            _ => self.clone(),
        }
    }

    /// Whether a VM that was made from this will do for `other`. If not, it is replaced.
    pub fn makes_the_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Vsphere(old), Self::Vsphere(new)) => old.makes_the_same_as(new),
            #[allow(
                unreachable_patterns,
                reason = "it is reached once there is a second provider"
            )]
            _ => self == other,
        }
    }

    /// The same, with the way in to the provider that `newer` has. That reaches the VMs that exist.
    pub fn with_access_of(&self, newer: &Self) -> Self {
        match (self, newer) {
            (Self::Vsphere(old), Self::Vsphere(new)) => {
                Self::Vsphere(old.with_access_of(new).into())
            }
            #[allow(
                unreachable_patterns,
                reason = "it is reached once there is a second provider"
            )]
            _ => self.clone(),
        }
    }

    fn flaws(&self, hosts: &str) -> Vec<Flaw> {
        match self {
            Self::Vsphere(vsphere) => vsphere.flaws(&format!("{hosts}.vsphere")),
        }
    }
}

/// As `windlass plan` describes a new VM.
impl fmt::Display for VmSource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Vsphere(vm) => write!(
                f,
                "a VM of {} CPUs and {}, from {}",
                vm.cpus, vm.memory, vm.template
            ),
        }
    }
}

/// What a Node's provider ID starts with: `windlass://`, or the `vsphere://` that VMware's CSI driver expects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct IdScheme {
    is_vsphere: bool,
}

/// The provider ID by which a Node belongs to a Machine. A VM has the Machine's UID as its BIOS UUID.
pub fn provider_id(machine: MachineId, scheme: IdScheme) -> String {
    let scheme = if scheme.is_vsphere {
        "vsphere"
    } else {
        "windlass"
    };
    format!("{scheme}://{machine}")
}

/// The Machine that a provider ID is of.
pub fn machine_with(id: &str) -> Option<MachineId> {
    let machine = id.rsplit('/').next()?.parse().ok()?;
    let is_ours = |is_vsphere| provider_id(machine, IdScheme { is_vsphere }) == id;
    (is_ours(false) || is_ours(true)).then_some(machine)
}
