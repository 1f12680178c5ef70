//! Everything that an object can wait for. Each wait has a name, a deadline, a meaning and a fix.

use std::fmt::{self, Write};

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

macro_rules! codes {
    ($($(#[$note:meta])* $code:ident, $seconds:literal, $meaning:literal, $fix:literal;)*) => {
        /// The name of a kind of wait.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Code {
            $(#[doc = $meaning] $(#[$note])* $code),*
        }

        impl Code {
            const ALL: &[Self] = &[$(Self::$code),*];

            fn entry(self) -> (u32, &'static str, &'static str) {
                match self { $(Self::$code => ($seconds, $meaning, $fix)),* }
            }
        }
    };
}

// Name, seconds until the wait is overdue (0: it is an error at once), meaning, and usual fix.
// In a fix, CLUSTER, HOST, MACHINE and COMPONENT stand for the one that the wait is about.
codes! {
    DependencyNotReady, 300, "something that it needs is not ready", "See the cause below it.";
    DependencyDeleting, 300, "something that it owns is still being deleted", "See the cause below it.";
    HubUnreachable, 0, "the hub does not answer, so what follows may be out of date", "Read `windlass logs --hub`. Clusters keep running without it.";
    HubPaused, 0, "the hub has been restored and is paused, so what follows is from its backup", "See `windlass hub diff`, and run `windlass hub resume`.";
    NotYetSeen, 30, "the hub has not looked at the present spec yet", "Wait. If it lasts, read `windlass logs --hub`.";
    InvalidSpec, 0, "its spec is not valid", "Correct the spec.";
    Unreadable, 0, "an object in the store cannot be read", "Correct that object; `windlass why` on it shows the field.";
    WriteRefused, 0, "the store refused a change", "Remove the cause that the store gives. The hub keeps trying.";
    ChangeUnsupported, 0, "a change cannot be made to a cluster that exists", "Put the field back, or make a new cluster.";
    ForeignFinalizer, 30, "another tool's finalizer keeps it in the store", "Have that tool finish, or remove its finalizer.";
    StillInUse, 0, "it is being deleted but is still in use", "Delete what uses it, or have that use another. It then goes by itself.";
    ReleaseMissing, 3, "the Release does not exist", "Create the Release, or name one from `windlass release list`. The cluster then goes on by itself.";
    ReleaseDownloading, 1800, "its files are being downloaded", "Wait. An interrupted download resumes where it stopped.";
    DownloadFailed, 0, "a download failed", "Check the network, or set WINDLASS_CONDA_MIRROR before `windlass up`. The hub keeps trying.";
    ProgramBroken, 0, "a program of the Release does not run", "Make a Release with a build of it that runs on the hub's machine.";
    ReleaseUnsigned, 0, "the hub takes only signed releases, and no key that it trusts has signed this one", "Run `windlass release sign` with a key that `windlass release trust` lists, or import a signed bundle of it.";
    ArchitectureUnsupported, 0, "the Release has no artifacts for the hosts' architecture", "Name a Release that has them.";
    ReleaseIncompatible, 0, "Windlass cannot run the Release", "Name one that `windlass get releases` shows as Compatible.";
    DowngradeRefused, 0, "the cluster has served a newer version than the one that it names", "Name the release that it runs, or a newer one. An older API server would hide what the newer has stored.";
    UpgradePathMissing, 0, "there is no Release of a minor version on the way", "Add one with `windlass release add` or `import`. The upgrade then starts by itself.";
    VersionSkew, 0, "parts of the cluster would be too many versions apart", "Keep each pool's `release` at most three minor versions behind its cluster and never ahead, and take etcd up one minor version at a time.";
    PreflightRunning, 60, "the checks before an upgrade are being made", "Wait. If it lasts, see the evidence, and read `windlass logs MACHINE agent` for a replica.";
    EtcdUnhealthy, 30, "an upgrade takes a control plane that is whole and healthy", "Mend, resume or replace the replicas in the evidence. The upgrade then goes on by itself.";
    NodesNotReady, 30, "nodes were not ready before the upgrade", "See what `windlass why machine NAME` says of each. The upgrade then starts by itself.";
    ApiServiceUnavailable, 30, "an aggregated API does not answer", "Mend what serves it, or delete the APIService. The upgrade then starts by itself.";
    WebhookUnserved, 30, "a webhook that must answer has no endpoint", "Mend what serves it, or delete its configuration. The upgrade then starts by itself.";
    DrainBlocked, 30, "a disruption budget would block a drain", "Get more pods of that workload ready, so that it can spare one. The upgrade then starts by itself.";
    RemovedApiInUse, 30, "clients use an API that the new version removes", "Move them to a newer API. An API server remembers a use until it restarts, so then waive this check.";
    DiskLow, 30, "a host has less than 2 GB of disk free", "Free space on it. The upgrade then starts by itself.";
    ArtifactsNotStaged, 1800, "the new release is not on every host yet", "Wait. If it lasts, remove the cause in the evidence.";
    Snapshotting, 300, "it is being backed up first", "Wait. If it lasts, see the cause below it. `backup: {enabled: false}` goes on without.";
    Upgrading, 3600, "it is being upgraded", "Wait. `windlass status` shows whose turn it is.";
    UpgradeReverted, 0, "the first replica did not come up on the new release, and goes back", "Name another release. To try the same again, run `windlass upgrade` again, or give the cluster's annotation `windlass.dev/retry` a new value.";
    AdoptionKeysMissing, 10, "the hub does not have the keys of the cluster that is to be adopted", "Run the same `windlass adopt` again.";
    AdoptionNeedsNode, 0, "no node of the cluster has joined, and Windlass's API servers reach pods and kubelets only by way of one",
        "Run the line from `windlass token create --approve` on a node, with `--adopt`.";
    AdoptionEtcdUnfit, 30, "kubeadm's etcd cannot be joined as it is",
        "Mend its members, and let the replicas' hosts reach them at ports 2379 and 2380; or run `windlass adopt CLUSTER --undo --kubeconfig FILE`.";
    Adopting, 900, "it is being adopted", "Wait. If it lasts, see the other causes, or run `windlass adopt CLUSTER --undo --kubeconfig FILE`.";
    AdoptionUnfinished, 86400, "Windlass's control plane runs beside kubeadm's", "Run `windlass adopt CLUSTER --finish`, or `windlass adopt CLUSTER --undo --kubeconfig FILE`.";
    NodeNotAdopted, 0, "a node of kubeadm's control plane has not joined, so its static pods cannot be stopped",
        "Run the line from `windlass token create --approve` on it, with `--adopt`.";
    NodeAwaitsAdoption, 900, "kubeadm's kubelet runs on it, until the replicas serve and the nodes before it have come over", "Wait. If it lasts, run `windlass why` on its cluster.";
    EndpointNotMoved, 0, "the endpoint does not lead where it must", "Point your load balancer or DNS name at the addresses in the evidence, and at no others. It then goes on by itself.";
    EndpointOutOfReach, 10, "a replica could not take kube-vip's address over",
        "Give the replicas hosts on the segment of the old control plane, and see that kube-vip runs; or run `windlass adopt CLUSTER --undo --kubeconfig FILE`.";
    AdoptionHasNewNodes, 0, "it cannot be given back with workers that Windlass has made", "Delete their pools, which drains them. It then goes on by itself.";
    GivingBack, 300, "it is being given back to kubeadm", "Wait. If it lasts, see the evidence. A node that is off must come back, or have its Machine deleted with `--abandon`.";
    AdoptionUndone, 0, "kubeadm has the cluster back", "Run `windlass adopt CLUSTER --undo --kubeconfig FILE` again, which removes what is left.";
    ForeignNodes, 0, "some of its nodes still have kubeadm's kubelets, which Windlass neither upgrades nor heals",
        "On each, run the line from `windlass token create --approve` with `--adopt`; or add a pool and run `windlass adopt CLUSTER --replace-nodes`. Switch a drained one off, and delete its Node.";
    NetworkMissing, 3, "the Network does not exist", "Create the Network. The address is then claimed by itself.";
    NetworkUnsuitable, 0, "the Network cannot give this address", "Name another Network or address, or change this Network.";
    NetworkFull, 0, "the Network has no free address", "Add a range to the Network, or delete something that uses it.";
    AddressTaken, 0, "the pinned address has another owner", "Pin another address, or delete its owner.";
    AddressProbing, 30, "a host is asking its segment whether anything already answers for the address", "Wait. If it lasts, see the evidence, or set `probe: false` in the Network.";
    AddressConflict, 0, "something that is not Windlass's answers for the address, so it is not used", "Find that machine by its Ethernet address, or take the address out of the Network's ranges. It is used once nothing answers.";
    AddressReleasing, 30, "an address is not free until every worker has let go of it", "Bring the worker back, or replace it with `windlass delete machine NAME --abandon`.";
    AddressUnheld, 30, "no replica holds the API address", "Wait. If it lasts, read `windlass logs MACHINE agent` for a replica.";
    AddressFailing, 10, "its agent cannot take part in holding an address", "Remove the cause in the evidence. The agent keeps trying.";
    ServiceRefused, 0, "a Service asks for an address or a setting that it cannot have", "Change or remove that in the Service. An address is in `loadBalancerIP` or `windlass.dev/address`. It then goes on by itself.";
    AddressHeldTwice, 0, "workers on one segment do not hear each other, so several answer for one address",
        "Let the network carry Ethernet frames of type 0x88b5. In NSX, turn off the blocking of non-IP traffic in the segment's security profile. Or announce the Network by `bgp` or `avi`.";
    TrafficLeaving, 60, "routers or Avi may still be sending it traffic", "Wait. If it lasts, remove the cause in the evidence.";
    BgpSessionDown, 30, "a BGP session is down",
        "Remove the cause in the evidence. The router must accept calls from the host, with the Network's AS numbers and password. The agent keeps trying.";
    BgpSessionOutdated, 0, "BGP sessions keep the AS numbers and the hold time that they began with, so the Network's new ones are untried",
        "Reset the sessions on one router at a time, or put the Network's `bgp` back. A session also takes the new settings when its agent restarts.";
    AviCredentialsMissing, 0, "the Secret with Avi's credentials is missing, or is not for this server",
        "Give it the keys `server`, `username` and `password`, in the namespace windlass-system. Its `server` must be the Network's `avi.server`.";
    AviLoginRefused, 0, "Avi refuses the user name or the password",
        "Correct the Secret that `avi.credentials` names. So as not to lock the account, the hub lets a refused password rest until the Secret's annotation `windlass.dev/retry` has a new value.";
    AviUnreachable, 60, "the Avi controller does not answer",
        "Check `avi.server` in the Network, and the hub's route to it. The hub keeps trying, and virtual services stay as they are.";
    AviUntrusted, 0, "the Avi controller's certificate is not trusted",
        "Set or correct `ca` or `fingerprint` in the Network's `avi`. `openssl s_client -connect SERVER:443 </dev/null | openssl x509 -noout -fingerprint -sha256` shows the fingerprint; check it with Avi's administrator.";
    AviPrivilegeMissing, 0, "Avi's user lacks a permission", "Grant it in the tenant; docs/how-to/use-avi.md lists them all. The hub keeps trying.";
    AviUnsuitable, 0, "something that the Network's `avi` names is missing in Avi, or will not do",
        "Correct the Network, or the controller's settings.";
    AviWrongAddress, 0, "Avi has given an address that was not asked for, and the hub has given it back",
        "Check the network's subnets and static IP pool in Avi against the Network's `cidr`. The hub keeps trying.";
    AviRefused, 0, "Avi refuses a call", "Remove the cause that Avi gives. The hub keeps trying.";
    AviUpdating, 120, "the hub is changing its objects in Avi", "Wait. If it lasts, read `windlass logs --hub`.";
    AviMemberDown, 60, "Avi's monitor does not find a replica up, so no other may go",
        "Let Avi's engines reach the replica at the cluster's `status.apiPort`. `avi.nodeNetwork` names the network for that.";
    AviServiceDown, 600, "Avi does not have the virtual service up",
        "Wait: a first Service Engine takes minutes to start. If it lasts, remove the cause that Avi gives.";
    NoLoadBalancer, 0, "a Service of type LoadBalancer lacks an address, and the cluster names no Network for one", "Set `loadBalancer.network` in the Cluster, and `ipv6Network` for IPv6; or `loadBalancer.enabled: false`, if you bring your own.";
    FormerNetwork, 0, "Services keep addresses from a Network that the cluster no longer names", "Create each again, or have it ask for an address of the present Network.";
    Allocating, 30, "its keys, address and machines are being set aside", "Wait. If it lasts, read `windlass logs --hub`.";
    KeysLost, 0, "the Secret with the cluster's keys is gone", "Put the Secret back from a copy, or run `windlass restore`. New keys would lock out every node, so none are made.";
    Rotating, 900, "its keys are being rotated", "Wait. If it lasts, see the evidence, or the cause below it.";
    RotationHeld, 30, "the rotation of its keys waits until every Machine can take the new ones",
        "Bring back what the evidence names, or delete its Machine. A worker that is off is left out after `windlass host drain`, and takes the new keys when it returns.";
    RotationFailing, 30, "a step of the rotation of its keys fails inside the cluster", "Remove the cause, such as a webhook that refuses Secrets. It then goes on by itself.";
    OldKeysInUse, 0, "the new keys are in use, and the old ones are still trusted, since something may use them",
        "Replace and revoke those kubeconfigs, restart those pods, and delete those Secrets; the rotation then ends by itself. Or run `windlass rotate CLUSTER --yes`, which drops the old keys now.";
    AuthorityExpiring, 0, "a CA has had four fifths of its life, and is not being rotated", "Run `windlass rotate CLUSTER --ca`.";
    ClusterMissing, 3, "the Cluster does not exist", "Create the Cluster in the same namespace. What names it then goes on by itself.";
    PodRangeFull, 0, "the cluster's pod range has no share left for another node", "Lower `replicas`, or make a cluster with a larger `podCidrs`.";
    HostNameTaken, 0, "a Host of this name belongs to another Machine", "Delete this Machine; its successor has another name.";
    NoSandboxes, 0, "this hub runs no sandboxes", "Join machines, and choose them with `hosts.selector`.";
    TooFewHosts, 0, "no free host matches its selector", "Join, approve or label another host. It is then taken by itself.";
    HostNotApproved, 0, "it waits for approval", "If the machine is yours, run `windlass host approve HOST`.";
    HostPoweredOff, 0, "its sandbox is powered off", "Run `windlass sandbox start HOST`.";
    Wiping, 120, "its host is being wiped", "Wait. If it lasts, remove the cause in the evidence, or delete again with `--abandon`.";
    HostCannotBeWiped, 0, "its host does not answer, so it cannot be drained or wiped", "Bring the host back, or delete again with `--abandon`. The host is then wiped if it returns.";
    NodeDead, 0, "its host is silent and its Node is not Ready", "Bring the host back. Otherwise the pool replaces it after `replaceAfterSeconds`.";
    ReplacementHeld, 0, "dead workers are not being replaced", "Bring the hosts back, or replace a worker yourself with `windlass delete machine NAME --abandon`.";
    PodNetworkMissing, 0, "the cluster has `cni: none`, and no pod network is installed", "Install one, such as Cilium or Calico, using `windlass kubeconfig`.";
    StrayNode, 0, "a Node is left of a worker that the hub does not know", "Run `sudo windlass leave` on that machine, and then delete the Node.";
    NetworkPolicyIgnored, 0, "the cluster has NetworkPolicies, and an agent is too old to enforce them", "Run `windlass hub upgrade`.";
    NetworkPolicyStale, 0, "its agent cannot bring the rules for NetworkPolicies up to date", "Remove the cause. Until then the node keeps the rules that it has; if it has any, new pods on it get no traffic.";
    PodsProbing, 150, "its kubelet has been restarted, and is probing its pods", "Wait. It takes two minutes at most.";
    HostStarting, 60, "its sandbox is starting", "Wait. If it lasts, read `windlass logs --hub`.";
    HostStopping, 60, "its sandbox is stopping", "Wait. If it lasts, read `windlass logs --hub`.";
    SandboxFailed, 0, "its sandbox could not be started or destroyed", "Remove the cause. The hub keeps trying.";
    ProviderFailed, 0, "the provider of its host cannot do what it was asked", "Remove the cause. The hub keeps trying.";
    VsphereCredentialsMissing, 0, "the Secret with vCenter's credentials is missing, or is not for this server",
        "Give it the keys `server`, `username` and `password`, in the cluster's namespace. While VMs have an earlier `server`, name both there, with a space between.";
    VsphereLoginRefused, 0, "vCenter refuses the user name or the password",
        "Correct the Secret that `credentials` names. So as not to lock the account, the hub lets a refused password rest for up to an hour, or until the Secret's annotation `windlass.dev/retry` has a new value.";
    VsphereUnreachable, 60, "vCenter does not answer",
        "Check `server`, and the hub's route to it. The hub keeps trying, and takes no VM to be gone meanwhile.";
    VsphereUntrusted, 0, "vCenter's certificate is not trusted",
        "Set or correct `ca` or `fingerprint` in `hosts.vsphere`. `openssl s_client -connect SERVER:443 </dev/null | openssl x509 -noout -fingerprint -sha256` shows the fingerprint; check it with vCenter's administrator.";
    VspherePrivilegeMissing, 0, "vCenter's user lacks a privilege",
        "Grant it there; docs/how-to/use-vsphere.md lists them all. The hub keeps trying.";
    VspherePathMissing, 0, "vCenter has nothing of that kind at a path in `hosts.vsphere`",
        "Correct the name or the path, minding its capitals, or give vCenter's user the role Read-only on what is there.";
    VsphereRefused, 0, "a call or a task failed in vCenter", "Remove the cause. The hub keeps trying.";
    ReplicasShareHost, 0, "replicas of one cluster are on one ESXi host, whose failure could cost etcd its quorum",
        "Give them as many ESXi hosts as there are replicas, or list `failureDomains`. DRS then moves them apart; without DRS, migrate one yourself.";
    VsphereCsiLoginUnusable, 0, "the Secret that `vsphereCsi.credentials` names will not do",
        "Give it a `username` with its domain, a `password`, and the label `windlass.dev/addon-source=true`.";
    VsphereCsiUnfit, 0, "VMware's CSI driver needs the cluster's VMs to be in one vCenter",
        "Give the cluster a pool with `hosts.vsphere`, and all its pools the same `server`; or remove `vsphereCsi`.";
    VmPreparing, 120, "its VM is being prepared", "Wait. If it lasts, read `windlass logs --hub`.";
    VmCloning, 1800, "its VM is being cloned", "Wait. The hub runs four clones at a time in each vCenter.";
    VmNotJoined, 600, "its VM is on, but has not joined",
        "Wait. If it lasts, mend what the evidence names; with none, check that the template has cloud-init and open-vm-tools, and that the VM gets its address. A new `template` replaces the VM, as does deleting its Machine.";
    VmOff, 0, "its VM is powered off", "Power it on in vCenter, or run `windlass host resume HOST`.";
    VmGone, 0, "its VM has been deleted in vCenter",
        "Put the VM back, or delete its Machine; for a cluster's only replica, run `windlass restore`.";
    VmDestroying, 600, "its VM is being destroyed, once any clone of it has ended", "Wait. If it lasts, look at the tasks of the VM and the template in vCenter.";
    EndpointMustFollow, 0, "outdated replicas are not replaced by themselves, since your own endpoint leads to their addresses",
        "For each in turn, run `windlass delete machine NAME`, and put its successor's address behind the endpoint.";
    HoldsLocalVolumes, 0, "a worker with local volumes is not replaced or removed by itself",
        "Move the data and delete the volumes, or give them up with `windlass delete machine NAME --abandon`.";
    HostUnknown, 30, "its agent has not reported to this hub yet", "Wait. If it lasts, check that the agent runs and that no firewall keeps it from the hub.";
    HostSilent, 0, "its agent is not reporting", "Check the host, its agent and its link to the hub. What runs on it is left alone.";
    ControlPlaneLost, 0, "the host that held the cluster's data is gone", "Run `windlass restore`, or delete the cluster. Windlass does not start an empty one in its place.";
    LastControlPlane, 0, "it holds the only copy of the cluster's data, and cannot hand it to a successor", "Bring it back, or delete the cluster to finish.";
    QuorumLost, 0, "half or more of its replicas do not answer, so etcd can take no write", "Bring their hosts back, or run `windlass restore`. Windlass does not force a new quorum, which could lose writes.";
    MemberQueued, 600, "it waits for its turn, since etcd's members change one at a time", "Wait. If it lasts, see what the other replicas wait for.";
    MemberJoining, 120, "it is joining etcd as a learner", "Wait. If it lasts, check that the replicas reach each other's etcd ports, and read `windlass logs MACHINE etcd`.";
    MemberLeaving, 120, "it is handing over its work and leaving etcd", "Wait. If it lasts, mend the other replicas; a member leaves only while that is safe.";
    MemberUnhealthy, 30, "its etcd member does not answer its peers", "Check that the replicas reach each other's etcd ports, and read `windlass logs MACHINE etcd`. To replace it, run `windlass delete machine MACHINE`.";
    ReplicaDead, 0, "its host is silent and its etcd member does not answer", "Bring the host back. Otherwise it is replaced after `controlPlane.replaceAfterSeconds`.";
    EtcdFull, 0, "etcd has reached its size limit, and takes no writes",
        "Raise `controlPlane.limits.etcdSize` in the Cluster. Windlass frees what room it can, and etcd takes writes again once there is some.";
    LimitsHeld, 0, "a replica uses more than its new limits allow, and keeps those that it has", "Raise `controlPlane.limits`, or wait until it uses less.";
    EtcdLosesWrites, 0, "its only etcd member is of a version that can lose an acknowledged write in a crash", "Upgrade to a release with etcd 3.4.21, 3.5.5 or later. `windlass release list` shows them.";
    RevocationInactive, 0, "API servers that an older Windlass started do not refuse removed workers or revoked kubeconfigs",
        "None. Windlass restarts them, one at a time, once a kubeconfig is revoked or a worker goes unwiped. So does an upgrade, or a change of `controlPlane.apiServer`.";
    AgentTooOld, 0, "its agent is from an older Windlass, so it keeps what it runs and gets no orders", "Run `windlass hub upgrade`. If that says that it cannot, put the present `windlass` on the host and restart its agent; for a sandbox, run `windlass sandbox stop` and `start`.";
    HostDiskFull, 0, "its host's disk is full", "Free space on HOST. Images and pods then come back by themselves.";
    DiskUnwritable, 0, "a folder that it needs takes no new files", "Give that file system space or inodes, or mend it and mount it for writing.";
    DiskSlow, 0, "the disk under etcd is too slow for it", "Stop what else loads that disk, or move the replica to a faster one.";
    ClockSkew, 0, "its clock differs from the hub's, which makes certificates and tokens fail", "Have both machines take their time from NTP.";
    DiskPressure, 420, "its kubelet takes no pods, because the disk is or was short of space", "Wait: a kubelet takes five minutes to trust that there is space again. If it lasts, free more.";
    AgentError, 0, "its agent cannot do what it was asked", "Remove the cause. The agent keeps trying.";
    ComponentFailing, 20, "a process keeps ending", "Read `windlass logs MACHINE COMPONENT`. The agent keeps restarting it.";
    ComponentHung, 0, "a process is alive, but does not answer", "Wait: the agent restarts it, unless it is busy. If it lasts, look at the host's load and disks, and read `windlass logs MACHINE`.";
    ComponentRestarting, 60, "its processes have run, and are not back yet", "Wait. If it lasts, read `windlass logs MACHINE COMPONENT`.";
    ComponentStarting, 120, "its processes are starting", "Wait. If it lasts, read `windlass logs MACHINE COMPONENT`.";
    ComponentUnhealthy, 120, "its API server or kubelet runs, but does not pass its health check", "Wait. If it lasts, read `windlass logs MACHINE COMPONENT`.";
    ControlPlaneNotServing, 120, "the cluster's control plane is not serving", "See the cause below it.";
    EndpointUnreachable, 30, "its host cannot reach the cluster's endpoint", "Check the route from the host to the endpoint. An endpoint of your own must lead to `status.apiPort` on the replicas. With `bgp`, the routers must import the route, and the host's gateway must have it.";
    NodeNotRegistered, 120, "its kubelet has not registered a Node", "Wait. If it lasts, read `windlass logs MACHINE kubelet`.";
    NodeNotReady, 120, "its Node is not Ready", "Wait. If it lasts, read `windlass logs MACHINE kubelet`.";
    KubeletUnreachable, 60, "the API server cannot reach its kubelet, so `exec` and `logs` would fail", "Check that the worker can reach the control plane's tunnel port.";
    EtcdFailing, 10, "its etcd takes no writes", "Check that the replicas reach each other's etcd ports, and read `windlass logs MACHINE etcd`.";
    EtcdDataGone, 0, "its etcd runs, but its files have been deleted, so it will not start again", "Run `windlass backup` at once. Then delete this Machine, or for a lone replica run `windlass restore`.";
    EtcdCorrupt, 0, "etcd has found that its members' data differs, and takes no writes", "Run `windlass restore`.";
    RuntimeBroken, 0, "a program that starts pods cannot be run", "Put that program right, or install its package again.";
    PodsCannotStart, 0, "a pod has been tried on it, and does not start", "Remove the cause, which is in the kubelet's words. To replace the node, run `windlass delete machine MACHINE`.";
    PodAddressesExhausted, 0, "every address of its pod range is taken", "Move pods to other nodes, and keep the kubelet's `maxPods` at 250 or less. The agent frees addresses that no pod has.";
    HostUnreachable, 0, "its host does not answer another worker", "Check that the host is on, and that the network between the two carries TCP.";
    PodNetworkBroken, 0, "its pods cannot exchange packets with those of another node", "Let the network between the hosts carry packets from and to the cluster's pod range.";
    TrafficBlocked, 0, "a firewall rule on its host drops the cluster's traffic", "Have that firewall accept the traffic in the cause. An accept in another table does not override it.";
    RouteOverridden, 0, "another route on its host takes the traffic for other nodes' pods", "Remove that route, or keep the cluster's pod range out of it. VPN clients often add such routes.";
    MtuMismatch, 0, "small packets reach another node's pods, but full-size ones do not", "Give the workers, and every link between them, the MTU that pods have.";
    ServicesUnreachable, 0, "its pods cannot reach Services", "Read `windlass logs MACHINE kube-proxy`. The agent puts back its own rules and kube-proxy's.";
    DnsFailing, 0, "pods cannot resolve the names of Services", "Remove the cause in the evidence, or read CoreDNS's logs in `kube-system`.";
    WebhookFailing, 0, "a webhook that must admit pods does not answer", "Mend what serves the webhook. If that is gone for good, delete the webhook's configuration.";
    PodsRefused, 0, "the API server accepts no pod, not even the cluster's own", "Correct the policy, webhook or quota in the cause.";
    SchedulerStalled, 0, "the scheduler does not place new pods", "Remove the cause in the evidence, or read `windlass logs MACHINE kube-scheduler` for a replica.";
    ControllersStalled, 0, "the controllers do not act on new workloads", "Remove the cause in the evidence, or read `windlass logs MACHINE kube-controller-manager` for a replica.";
    NoSchedulableNode, 30, "every node is cordoned or tainted, so an ordinary pod would not be scheduled", "Uncordon a node or take its taint off, or add a worker. Taints from a NodePolicy do not count.";
    Draining, 300, "its pods are being evicted and its volumes detached", "Wait. If a disruption budget holds a pod, get more pods of that workload ready on other nodes: the budget is what keeps it serving.";
    PoolMissing, 3, "the NodePool does not exist", "Create the NodePool in the policy's namespace. The policy then goes on by itself.";
    PolicyConflict, 0, "two policies of one pool disagree, so its nodes stay as they are", "Make them agree, or take the setting out of one.";
    PolicyUnsupported, 0, "the pool's hosts cannot take a policy, so its nodes stay as they are", "Take the setting out of the policy, or give the pool other hosts.";
    RollingOut, 3600, "a change is being rolled out", "Wait. `windlass why` on the pool shows whose turn it is.";
    RolloutStopped, 0, "a node did not come back healthy, and was reverted", "Correct the policy or the release, which starts the rollout again. To try the same again, give the pool's annotation `windlass.dev/retry` a new value.";
    RolloutPaused, 691200, "the cluster's maintenance is paused", "Set `maintenance.paused` to false in the Cluster.";
    OutsideWindow, 691200, "the cluster's maintenance window is closed", "Wait, or change `maintenance.window` in the Cluster.";
    BudgetSpent, 1800, "as many of the pool's nodes are unavailable as `maxUnavailable` allows", "Mend, resume or uncordon those nodes, or raise the pool's `maxUnavailable`.";
    AwaitingTuning, 1800, "it takes no pods until its pool's policies are known to work", "See what its pool waits for.";
    Tuning, 120, "its tuning is being applied and watched", "Wait. If it does not come back healthy, it is reverted.";
    PodTrial, 120, "a pod is being tried on it", "Wait. If the pod does not work, the node is reverted. It has the label `windlass.dev/trial` in `kube-system`, and must be let reach the API.";
    Reverting, 600, "a change has failed on it, and what it had before is being put back", "Wait. `windlass why` of its pool or cluster then says what has failed.";
    Rebooting, 1200, "its host is rebooting for its tuning", "Wait. If it does not come back, reset it: arguments on trial last for one boot.";
    Uncordoning, 60, "its Node is being opened to pods again", "Wait. If it lasts, read `windlass logs MACHINE agent` for the control plane.";
    TuningDrift, 0, "its host differs from its policies, and the agent cannot put that right", "Remove the cause. For kernel arguments, run `windlass host drain`, reboot the host, and run `windlass host resume`.";
    DriftMended, 0, "something else has changed its tuning, and the agent has put it back", "Find what does so, or take the setting out of the policy.";
    HostDraining, 300, "its work is being moved away", "Wait. If it lasts, remove the cause in the evidence, or run `windlass host resume HOST`.";
    HostDrained, 86400, "its host is drained for maintenance", "Run `windlass host resume HOST` when that is done.";
    HostRetiring, 1800, "its Machines are being replaced", "Wait. If it lasts, remove the cause in the evidence.";
    QuorumAtRisk, 0, "a cluster's etcd could not do without this host", "Resume or mend the cluster's other replicas. For a lone replica, ask for three, or move it with `windlass host retire HOST`.";
    NodeRemoving, 60, "its Node is being deleted", "Wait. If it lasts, read `windlass logs MACHINE agent` for the control plane.";
    BackingUp, 600, "its snapshot is being taken, stored and read back", "Wait. If it lasts, read `windlass logs --hub`.";
    BackupFailed, 0, "a backup cannot be stored or erased",
        "Remove the cause in the evidence. The hub keeps trying. Deleting with `--abandon` leaves a file where it is.";
    RestoreToolMissing, 0, "its Release has no etcdutl, so its backups cannot be restored into it", "Add a Release of the same version with `windlass release add`, and upgrade the cluster to that.";
    BackupErasing, 120, "its file is being deleted", "Wait. If it lasts, read `windlass logs --hub`.";
    AwaitingRestore, 120, "it was made by `restore`, which has not given it its data", "Run `windlass restore` again, or delete the cluster.";
    Restoring, 900, "it is being restored from a backup",
        "Wait. If it lasts on a host that is gone for good, or on data that you can do without, run `windlass restore` again with `--abandon`.";
    SnapshotMissing, 0, "the hub does not hold the snapshot that the Restore names", "Delete the Restore, and run `windlass restore`, which checks a backup and hands it to the hub.";
    ImageImporting, 600, "nodes are importing the archive", "Wait. If it lasts, remove the cause in the evidence.";
    ImageRefused, 0, "a node cannot import the archive", "Run `windlass image unload`, and load an archive that is whole and is for the nodes' architecture.";
    SettingsReverted, 0, "an API server did not come up with its new settings, and goes back", "Correct `controlPlane.apiServer`.";
    AgentUpgradeFailed, 0, "its agent could not become the hub's binary, and has gone back",
        "Read `windlass logs MACHINE agent`. Then run `windlass hub upgrade` again, from this binary or a mended one.";
    AgentUpgradeUnheard, 0, "its agent was told to become the hub's binary, and has not been heard from", "Bring the host back. If it is the first, the others wait for it; `windlass hub upgrade` then starts over with another.";
    Frozen, 0, "it differs from what a restored hub remembers, so the hub leaves it alone",
        "Apply its present manifests. Then remove the Cluster's annotation `windlass.dev/frozen`, and the hub makes it match them, draining any node that must restart. If its control plane's data is gone, run `windlass restore` after that.";
    HostFrozen, 0, "it runs a Machine that a restored hub does not know, so the hub starts nothing on it",
        "Once that is not needed, run `windlass leave` on the machine and join it again. Or remove the Host's annotation `windlass.dev/frozen`.";
    ClusterTakenBack, 30, "it has changed since the hub's backup, and its replicas hold the hub's last record of it", "None. `windlass hub resume` takes it back as it is.";
    ClusterUnknown, 0, "it is newer than the hub's backup, and no replica has given a record of it, so it runs on with no hub",
        "Before you resume, bring one of its replicas back. Or restore a newer backup of the hub; or bring the cluster's own backup back as a new cluster, with `windlass restore --from`.";
    AddressReserved, 0, "it uses addresses that a restored hub did not know of, which are given to no one else",
        "Once one is not in use, free it with `windlass delete claim ADDRESS`. That also destroys a sandbox that has it.";
    AddonSourceMissing, 0, "its ConfigMap or Secret does not exist, or lacks the label `windlass.dev/addon-source`", "Give it that label, with any value, or create it. What has been applied stays as it is.";
    LoginUnusable, 20, "its nodes cannot get the login to a registry", "Correct the Secret that the evidence names. Nodes keep the logins that they have.";
    SelectorMatchesNothing, 0, "its selector matches no cluster, which may be a slip, so it stays where it is", "Correct `clusterSelector`. To take the add-on out of every cluster, delete it.";
    ChartDownloading, 120, "its chart is being downloaded", "Wait.";
    ChartUnavailable, 0, "its chart cannot be downloaded", "Correct `chart`, or the Secret with its login. The hub keeps trying, and what has been applied stays as it is.";
    AddonApplying, 60, "its manifests are being applied", "Wait. If it lasts, read `windlass logs MACHINE agent` for the control plane.";
    AddonRefused, 20, "its manifests cannot be applied", "Correct what the evidence names. Nothing is pruned until all of it applies.";
    AddonRemoving, 120, "its objects are being deleted", "Wait. If it lasts, remove the cause in the evidence, or delete again with `--abandon`, which leaves them.";
    AddonUnhealthy, 120, "an add-on is not healthy", "Wait. If it lasts, run `kubectl describe` on what the evidence names.";
    PodsFitNoNode, 0, "pods wait for a node, and would not fit on a new one", "Change what the pods ask for, or add a pool whose nodes have that. No pool grows for them.";
    PoolAtMaximum, 0, "pods wait for a node, and the pool has as many workers as it may", "Raise `autoscaling.max`.";
    NodesNeeded, 600, "the pool does not shrink, since its workers are needed", "None. To let a worker go, remove what the evidence says keeps it.";
    NodesUnneeded, 600, "the pool will shrink, since it has workers that no pod needs", "None. Each goes once it has been unneeded for `autoscaling.scaleDownAfterSeconds`, unless the cluster is paused or a rollout is under way.";
    MemoryShort, 0, "the hub's machine has too little memory for another sandbox", "Delete clusters or workers, let clusters sleep, or give the machine more memory.";
    Asleep, 4294967295, "it sleeps until a user calls its API", "None. Any call with kubectl wakes it.";
    FallingAsleep, 120, "it is being stopped, since its cluster goes to sleep", "Wait. A container has 30 s to end.";
    Waking, 120, "it is waking up", "Wait.";
    SleepHeld, 0, "it has been asked to sleep, and does so once it is at rest", "Wait, or mend what it waits for. To take the request back, remove `sleep.requested`.";
    TemplateMissing, 3, "the ClusterTemplate does not exist", "Create the ClusterTemplate. The cluster then goes on by itself.";
    TemplateApplying, 30, "it is being given what its template holds", "Wait. If it lasts, run `windlass why` on its template.";
    TemplateUnfit, 0, "what the template holds cannot be given to a cluster", "Change the template, or the object that is in the way. It then goes on by itself.";
    TemplateStopped, 0, "a change has failed in one cluster, so no other is given it", "Correct the template, or mend that cluster. The change then goes on by itself.";
    SparesStarting, 1800, "its spares are being made", "Wait. Meanwhile a new cluster is made the usual way.";
    #[serde(other)]
    Unknown, 0, "a newer Windlass has written a code that this one does not know", "Use the `windlass` that the hub runs.";
}

impl Code {
    /// How long the wait may last before it is overdue. With zero, it is an error at once.
    pub fn deadline(self) -> SignedDuration {
        SignedDuration::from_secs(self.entry().0.into())
    }

    /// What it means, as a sentence about the object that waits.
    pub fn meaning(self) -> &'static str {
        self.entry().1
    }

    /// What a user can usually do about it.
    pub fn fix(self) -> &'static str {
        self.entry().2
    }

    /// Whether it says no more than that another object is not ready, or is still being deleted.
    pub fn is_pointer(self) -> bool {
        matches!(self, Self::DependencyNotReady | Self::DependencyDeleting)
    }

    /// Whether it only says that the user has put a change off, has taken a host out, or lets a cluster sleep.
    pub fn is_planned(self) -> bool {
        matches!(
            self,
            Self::OutsideWindow | Self::RolloutPaused | Self::HostDrained | Self::Asleep
        )
    }

    /// Whether a notice with this code tells only that things are as a user wants them.
    pub fn is_reassuring(self) -> bool {
        matches!(
            self,
            Self::HostDrained | Self::NodesNeeded | Self::NodesUnneeded | Self::Asleep
        )
    }

    /// The reference page of codes.
    pub fn reference() -> String {
        let mut page = String::from(include_str!("code.md"));
        for code in Self::ALL {
            let (seconds, meaning, fix) = code.entry();
            let deadline = match seconds {
                0 => "none".into(),
                u32::MAX => "never".into(),
                _ => format!("{seconds} s"),
            };
            let fix = fix.replace('|', "\\|");
            let _ = writeln!(page, "| `{code}` | {meaning} | {deadline} | {fix} |");
        }
        page + "\n" + &crate::Reason::reference()
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}
