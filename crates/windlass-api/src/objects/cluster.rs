//! `Cluster`.

use std::net::Ipv4Addr;

use ipnet::{IpNet, Ipv4Net};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fields::{owner_name_flaw, yes};
use super::network::cidr_flaw;
use super::{
    AdoptionStage, AdoptionStatus, ControlPlane, Flaw, Health, Maintenance, Member,
    SANDBOX_SERVICES, SpokeHolder, Upgrade, UpgradeFailure, Waiver,
};
use crate::values::CidrSchema;
use crate::{
    AddressRange, Cidrs, ClusterId, Endpoint, Family, HasFamily, MachineId, Meta, Name, NetworkId,
    RETRY, Reference, ReleaseId, TemplateId, node_prefix,
};

/// How long certificates last, in seconds, unless a user says otherwise.
pub const YEAR: u32 = 365 * 86400;

/// A Kubernetes cluster: a release, a control plane, and pod and service ranges. NodePools give it workers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "windlass.dev",
    version = "v1alpha1",
    kind = "Cluster",
    namespaced
)]
#[kube(
    status = "ClusterStatus",
    derive = "PartialEq",
    doc = "A Kubernetes cluster."
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.podCidrs.all(p, self.serviceCidrs.all(s, !cidr(p).containsIP(cidr(s).ip()) && !cidr(s).containsIP(cidr(p).ip())))",
    "message": "podCidrs and serviceCidrs must not overlap"
}]))]
pub struct ClusterSpec {
    /// The ClusterTemplate, in the same namespace, that fills in the other fields and gives it pools. It can be removed,
    /// but not added or changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<Name>,
    /// The template whose spare it is. The hub writes this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spare_of: Option<Reference<TemplateId>>,
    /// The name of the Release to run, or a minor version such as v1.34 for its newest patch. `windlass release list`
    /// shows the choices. A change upgrades the cluster. It is required without `template`.
    #[serde(default, skip_serializing_if = "Name::is_empty")]
    pub release: Name,
    /// The checks that are not to hold an upgrade.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub waivers: Vec<Waiver>,
    /// How long the certificates of its components last; by default, a year. A change applies from their next renewal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 60, max = 315_360_000))]
    pub certificate_seconds: Option<u32>,
    /// Where the control plane runs and how it is reached. It is required without `template`.
    #[serde(
        default = "ControlPlane::blank",
        skip_serializing_if = "ControlPlane::is_blank"
    )]
    pub control_plane: ControlPlane,
    /// Where Services of type LoadBalancer get their addresses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub load_balancer: Option<LoadBalancer>,
    /// Where and how often it is backed up. By default, to the hub's machine, every six hours.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backup: Option<super::BackupPlan>,
    /// When its nodes may be changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub maintenance: Option<Maintenance>,
    /// When it stops its processes and workers, until a user calls it. By default it never does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sleep: Option<super::Sleep>,
    /// When its authorities and keys are replaced. By default only the authorities are, before they expire.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rotation: Option<super::RotationRequest>,
    /// The range for pods, or one of each IP family. Each node takes a /24 of IPv4, and a /64 of IPv6. It cannot change.
    #[serde(default = "default_pod_cidrs", with = "crate::family::as_list")]
    #[schemars(with = "Vec<CidrSchema>", length(min = 1, max = 2))]
    pub pod_cidrs: Cidrs,
    /// The range for Services, or one of each IP family. Services get the first unless they ask. It cannot change.
    #[serde(default = "default_service_cidrs", with = "crate::family::as_list")]
    #[schemars(with = "Vec<CidrSchema>", length(min = 1, max = 2))]
    pub service_cidrs: Cidrs,
    /// The domain of Services' names. Another than cluster.local takes `cni: none`. It cannot change.
    #[serde(default = "usual_dns_domain")]
    pub dns_domain: Name,
    /// The pod network: `builtin`, or `none` to bring your own. It cannot change.
    #[serde(default)]
    pub cni: Cni,
    /// Whether workers run kube-proxy. Turn it off for a pod network that replaces it. It cannot change.
    #[serde(default = "yes")]
    pub kube_proxy: bool,
    /// The built-in add-ons that it is not to have: `dns`, `storage`, `metrics` or `control-plane-metrics`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub disabled_addons: Vec<BuiltInAddon>,
    /// Installs VMware's CSI driver, with the StorageClass `vsphere`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vsphere_csi: Option<super::VsphereCsi>,
    /// The kubeadm cluster that it takes over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adoption: Option<super::Adoption>,
    /// Whether the store refuses to delete the cluster. By default it does, except on sandboxes of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletion_protection: Option<bool>,
}

/// A built-in add-on that a cluster can do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum BuiltInAddon {
    ControlPlaneMetrics,
    Dns,
    Metrics,
    Storage,
}

impl BuiltInAddon {
    pub const ALL: [Self; 4] = [
        Self::ControlPlaneMetrics,
        Self::Dns,
        Self::Metrics,
        Self::Storage,
    ];
}

pub fn usual_dns_domain() -> Name {
    Name::fixed("cluster.local")
}

/// Who provides the pod network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cni {
    #[default]
    Builtin,
    None,
}

fn default_pod_cidrs() -> Cidrs {
    Cidrs::one(Ipv4Net::new_assert(Ipv4Addr::new(10, 244, 0, 0), 16))
}

fn default_service_cidrs() -> Cidrs {
    Cidrs::one(Ipv4Net::new_assert(Ipv4Addr::new(10, 96, 0, 0), 16))
}

/// Where Services of type LoadBalancer get their addresses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LoadBalancer {
    /// The Network that they come from. Without one, sandboxes use the built-in `sandbox-services`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network: Option<Name>,
    /// The Network that IPv6 addresses come from, where `network` is one of IPv4.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ipv6_network: Option<Name>,
    /// Set it to false to take every address back, and leave Services to a load balancer of your own.
    #[serde(default = "yes")]
    pub enabled: bool,
}

/// What the hub has decided for a cluster, and how it is doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterStatus {
    #[serde(flatten)]
    pub health: Health,
    /// The last spec that the hub has accepted. It stays in force while a newer one is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "super::fields::any_object")]
    pub accepted: Option<Box<ClusterSpec>>,
    /// The Release that the cluster is bound to. In an upgrade it changes once every replica runs the new one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<Reference<ReleaseId>>,
    /// The step of an upgrade that is under way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upgrade: Option<Upgrade>,
    /// Why the last upgrade went back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upgrade_failure: Option<UpgradeFailure>,
    /// The Backup from before the last upgrade.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<String>,
    /// How far it is with its template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<super::Following>,
    /// The spare whose Machines it has taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spare: Option<Reference<ClusterId>>,
    /// Of a spare: the Cluster that it is kept for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taken_by: Option<Reference<ClusterId>>,
    /// Present while it sleeps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sleep: Option<super::Nap>,
    /// The last `sleep.requested` for which it has slept.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub slept_for: Option<jiff::Timestamp>,
    /// Which keys it has, once any have been rotated.
    #[serde(skip_serializing_if = "super::KeyStatus::is_plain")]
    pub keys: super::KeyStatus,
    /// The restore that is under way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<super::RestoreProgress>,
    /// How far its adoption has come, if it has been adopted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adoption: Option<super::AdoptionStatus>,
    /// When the last restore was ordered whose API has served.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub restored: Option<jiff::Timestamp>,
    /// The settings with which every API server has last come up.
    #[serde(skip_serializing_if = "super::ApiServer::is_plain")]
    pub api_server: super::ApiServer,
    /// Why the spec's are not used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_server_failure: Option<super::ApiServerFailure>,
    /// The limits that every replica has last taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<super::Limits>,
    /// How much room its data takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub etcd: Option<super::EtcdStatus>,
    /// The address and port of its API.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<Endpoint>,
    /// Whether the endpoint is the user's own, rather than an address that a replica holds.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub own_endpoint: bool,
    /// Whether the API address is a virtual service's in Avi, so that no replica holds it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub behind_avi: bool,
    /// The Networks whose Avi controllers may have objects of this cluster's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub avi_networks: Vec<Reference<NetworkId>>,
    /// Whether VMware's CSI driver may be installed in it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_vsphere_csi: bool,
    /// The Machine that holds the API address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address_holder: Option<Name>,
    /// The port that its API servers listen on, to which the endpoint forwards.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_port: Option<u16>,
    /// Whether its API has ever served. From then on neither its keys nor its database are made afresh.
    #[serde(rename = "founded")]
    pub initialized: bool,
    /// How many control-plane Machines have been named.
    pub machines_named: u32,
    /// The replicas that are being deleted and are no members. Once that is stored, no late write can admit one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub struck_off: Vec<MachineId>,
    /// Whether a worker has gone without being wiped, and so still has its credentials.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lost_a_worker: bool,
    /// The replicas that are in its etcd, or on their way in or out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<Member>,
    /// The replica that works inside the cluster on the hub's behalf.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spoke: Option<SpokeHolder>,
    /// How many replicas are ready.
    pub ready_replicas: u32,
    /// How many workers its pools ask for.
    pub workers: u32,
    /// How many of them are ready.
    pub ready_workers: u32,
}

impl ClusterSpec {
    /// Takes from `other` the fields that the store lets no cluster change.
    pub fn keep_ranges_of(&mut self, other: &Self) {
        self.pod_cidrs = other.pod_cidrs;
        self.service_cidrs = other.service_cidrs;
        self.dns_domain = other.dns_domain.clone();
        self.cni = other.cni;
        self.kube_proxy = other.kube_proxy;
    }

    /// Its pod and service ranges, each with its field.
    fn ranges(&self) -> impl Iterator<Item = (String, IpNet)> {
        let of = |field: &'static str, cidrs: Cidrs| {
            let ranges = cidrs.iter().enumerate();
            ranges.map(move |(index, range)| (format!("spec.{field}[{index}]"), range))
        };
        of("podCidrs", self.pod_cidrs).chain(of("serviceCidrs", self.service_cidrs))
    }

    fn range_flaws(&self) -> Vec<Flaw> {
        let mut flaws = Vec::new();
        for (index, pods) in self.pod_cidrs.iter().enumerate() {
            let field = format!("spec.podCidrs[{index}]");
            flaws.extend(cidr_flaw(&field, pods, 8..=node_prefix(pods.family())));
        }
        for (index, services) in self.service_cidrs.iter().enumerate() {
            let field = format!("spec.serviceCidrs[{index}]");
            let family = services.family();
            let prefixes = match family {
                Family::IPv4 => 12..=28,
                Family::IPv6 => 108..=124,
            };
            flaws.extend(cidr_flaw(&field, services, prefixes));
            let Some(pods) = self.pod_cidrs.get(family) else {
                flaws.push(Flaw::new(
                    field,
                    format!("{services} is {family}, and `podCidrs` has no {family} range"),
                    "give both the same families, such as [fd00:10:244::/48] and [fd00:10:96::/112]",
                ));
                continue;
            };
            if AddressRange::from(pods).overlaps(services.into()) {
                let edited = match self.ranges().find(|(_, range)| *range == pods) {
                    Some((of_pods, _)) if self.service_cidrs == default_service_cidrs() => of_pods,
                    _ => field,
                };
                flaws.push(Flaw::new(
                    edited,
                    format!("the pod range {pods} overlaps the service range {services}"),
                    "choose separate ranges, such as 10.244.0.0/16 and 10.96.0.0/16",
                ));
            }
        }
        flaws
    }
}

impl ClusterStatus {
    /// The API address, if it has one that its replicas hold.
    pub fn held_address(&self) -> Option<Ipv4Addr> {
        let stage = self.adoption.as_ref().map(|adoption| adoption.stage);
        let is_ours = stage.is_none_or(|stage| stage >= AdoptionStage::MovingEndpoint);
        self.api_address().filter(|_| is_ours && !self.behind_avi)
    }

    /// The API address, if it has one from a Network.
    pub fn api_address(&self) -> Option<Ipv4Addr> {
        if self.own_endpoint {
            return None;
        }
        self.endpoint.as_ref()?.address()
    }
}

impl Cluster {
    /// Whether its API has ever served, so that it may hold users' data.
    pub fn is_initialized(&self) -> bool {
        self.status
            .as_ref()
            .is_some_and(|status| status.initialized)
    }

    /// Where its API is, once that has been settled.
    pub fn endpoint(&self) -> Option<&Endpoint> {
        self.status.as_ref()?.endpoint.as_ref()
    }

    /// The Release that its whole control plane runs.
    pub fn release(&self) -> Option<&Reference<ReleaseId>> {
        self.status.as_ref()?.release.as_ref()
    }

    pub fn upgrade(&self) -> Option<&Upgrade> {
        self.status.as_ref()?.upgrade.as_ref()
    }

    /// Why the upgrade that is still asked for went back, unless a user has said to try again.
    pub fn upgrade_failure(&self) -> Option<&UpgradeFailure> {
        let failure = self.status.as_ref()?.upgrade_failure.as_ref();
        failure.filter(|failure| {
            failure.asked == self.spec.release && failure.retry.as_ref() == self.annotation(RETRY)
        })
    }

    /// Its adoption, even one that has finished.
    pub fn adoption(&self) -> Option<&AdoptionStatus> {
        self.status.as_ref()?.adoption.as_ref()
    }

    /// Its adoption, while it shares the cluster with kubeadm or has given it back.
    pub fn unfinished_adoption(&self) -> Option<&AdoptionStatus> {
        self.adoption()
            .filter(|adoption| adoption.stage != AdoptionStage::Finished)
    }

    pub fn restore(&self) -> Option<&super::RestoreProgress> {
        self.status.as_ref()?.restore.as_ref()
    }

    /// When the restore was ordered that is under way, or else the last one that has served.
    pub fn last_restore(&self) -> Option<jiff::Timestamp> {
        let status = self.status.as_ref()?;
        status
            .restore
            .map(|restore| restore.since)
            .max(status.restored)
    }

    /// Whether the hub is to leave it and all that it owns alone. Deleting it ends that.
    pub fn is_frozen(&self) -> bool {
        self.has_flag(crate::FROZEN) && !self.is_deleting()
    }

    /// Its spec's `backup`, with the defaults.
    pub fn backup_plan(&self) -> super::BackupPlan {
        self.spec.backup.clone().unwrap_or_default()
    }

    pub fn is_paused(&self) -> bool {
        self.spec
            .maintenance
            .as_ref()
            .is_some_and(|maintenance| maintenance.paused)
    }

    pub fn avi_networks(&self) -> &[Reference<NetworkId>] {
        self.status
            .as_ref()
            .map_or(&[], |status| &status.avi_networks)
    }

    pub fn members(&self) -> &[Member] {
        self.status.as_ref().map_or(&[], |status| &status.members)
    }

    /// The Network that its Services' addresses come from, unless they are to get none.
    pub fn service_network(&self) -> Option<Name> {
        let plane = &self.spec.control_plane;
        let is_in_sandboxes =
            plane.hosts.is_sandbox() || (plane.network.is_none() && plane.endpoint.is_none());
        match &self.spec.load_balancer {
            Some(LoadBalancer { enabled: false, .. }) => None,
            Some(LoadBalancer {
                network: Some(named),
                ..
            }) => Some(named.clone()),
            _ => is_in_sandboxes.then(|| Name::fixed(SANDBOX_SERVICES)),
        }
    }

    /// The same for the addresses of one family.
    pub fn service_network_of(&self, family: Family) -> Option<Name> {
        let general = self.service_network()?;
        match (family, &self.spec.load_balancer) {
            (Family::IPv6, Some(balancer)) => balancer.ipv6_network.clone().or(Some(general)),
            _ => Some(general),
        }
    }

    /// Each field that asks for what cannot change any more, given what the hub has stored.
    pub fn late_changes(&self, status: &ClusterStatus, api_network: Option<&Name>) -> Vec<Flaw> {
        let plane = &self.spec.control_plane;
        let mut flaws = Vec::new();
        let mut refuse = |field: &str, problem: String| {
            flaws.push(Flaw::new(
                format!("spec.{field}"),
                problem,
                "put the field back, or make a new cluster",
            ));
        };
        let Some(endpoint) = &status.endpoint else {
            return flaws;
        };
        if plane.endpoint.as_ref() != status.own_endpoint.then_some(endpoint) {
            refuse(
                "controlPlane.endpoint",
                format!("cannot change; the API is at {endpoint}"),
            );
        } else if let Some(network) =
            api_network.filter(|network| plane.api_network().as_ref() != Some(network))
        {
            refuse(
                "controlPlane.network",
                format!("cannot change; the API is at {endpoint}, from network/{network}"),
            );
        } else if plane
            .address
            .is_some_and(|pinned| Some(pinned) != status.api_address())
        {
            refuse(
                "controlPlane.address",
                format!("cannot change; the API is at {endpoint}"),
            );
        }
        if let Some(port) = status
            .api_port
            .filter(|port| plane.port.is_some_and(|asked| asked != *port))
        {
            refuse(
                "controlPlane.port",
                format!("cannot change; the API servers listen on {port}"),
            );
        }
        let accepted = status.accepted.as_deref();
        let Some(adoption) = &status.adoption else {
            if status.initialized && self.spec.adoption.is_some() {
                refuse("adoption", "cannot be added to a cluster that runs".into());
            }
            return flaws;
        };
        if adoption.stage != AdoptionStage::Finished
            && accepted.is_some_and(|old| old.release != self.spec.release)
        {
            refuse(
                "release",
                "cannot change before the adoption has finished".into(),
            );
        }
        let accepted = accepted.and_then(|spec| spec.adoption.as_ref());
        flaws.extend(adoption.refusal(self.spec.adoption.as_ref(), accepted, status.own_endpoint));
        flaws
    }

    pub fn flaws(&self) -> Vec<Flaw> {
        let mut flaws = Vec::from_iter(owner_name_flaw(&self.name()));
        if self.awaits_template() {
            return flaws;
        }
        if self.spec.release.is_empty() {
            let fix = "add `release`, with a name from `windlass release list`; or add `template`";
            flaws.push(Flaw::new("spec.release", "is missing", fix));
        }
        if self.spec.control_plane.is_blank() {
            let fix = "say where it runs, as in `controlPlane: {hosts: {sandbox: {}}}`; or add `template`";
            flaws.push(Flaw::new(
                "spec.controlPlane.hosts",
                "is missing or empty",
                fix,
            ));
            return flaws;
        }
        if self.sleeps_when_idle() && self.spec.control_plane.replicas > 1 {
            let problem = "only a cluster with one control-plane replica can sleep";
            let fix = "remove `sleep`, or set `controlPlane.replicas` to 1";
            flaws.push(Flaw::new("spec.sleep", problem, fix));
        }
        flaws.extend(self.spec.range_flaws());
        if self
            .spec
            .load_balancer
            .as_ref()
            .is_some_and(|balancer| balancer.enabled)
            && self.service_network().is_none()
        {
            let fix = "name the Network that Services' addresses are to come from";
            flaws.push(Flaw::new("spec.loadBalancer.network", "is missing", fix));
        }
        if !self.spec.kube_proxy && self.spec.cni == Cni::Builtin {
            flaws.push(Flaw::new(
                "spec.kubeProxy",
                "the built-in pod network needs kube-proxy",
                "also write `cni: none`",
            ));
        }
        if self.spec.cni == Cni::Builtin
            && (self.spec.adoption.is_some() || self.spec.dns_domain != usual_dns_domain())
        {
            let problem =
                "the built-in pod network goes with neither `adoption` nor another `dnsDomain`";
            flaws.push(Flaw::new("spec.cni", problem, "write `cni: none`"));
        }
        flaws.extend(self.spec.control_plane.flaws());
        flaws.extend(
            self.spec
                .vsphere_csi
                .iter()
                .flat_map(super::VsphereCsi::flaws),
        );
        flaws.extend(
            self.spec
                .backup
                .as_ref()
                .and_then(|backup| backup.destination.flaw("spec.backup")),
        );
        let window = self
            .spec
            .maintenance
            .as_ref()
            .and_then(|maintenance| maintenance.window.as_ref());
        flaws.extend(window.and_then(|window| window.around(Default::default()).err()));
        flaws
    }

    /// Where its pod or service range would hide `hosts`, the network that its machines are on.
    pub fn clash_with(&self, hosts: IpNet) -> Option<Flaw> {
        self.spec
            .ranges()
            .find(|(_, range)| AddressRange::from(*range).overlaps(hosts.into()))
            .map(|(field, range)| {
                Flaw::new(
                    field,
                    format!("{range} overlaps the hosts' network {hosts}"),
                    "choose a range outside it",
                )
            })
    }
}
