//! The kubelet's settings that a policy may hold. The rest are Windlass's own, or the kubelet's defaults.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

type Texts = BTreeMap<String, String>;

macro_rules! settings {
    ($($name:literal $field:ident: $type:ty, $meaning:literal;)*) => {
        /// Settings of each kubelet, named as in a KubeletConfiguration.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        pub struct Kubelet {
            $(
                #[doc = $meaning]
                #[serde(rename = $name, default, skip_serializing_if = "Option::is_none")]
                $field: Option<$type>
            ),*
        }
    };
}

settings! {
    "maxPods" max_pods: u32, "The most pods on a node.";
    "podsPerCore" pods_per_core: u32, "The most pods for each CPU.";
    "podPidsLimit" pod_pids_limit: i64, "The most processes in a pod.";
    "cpuManagerPolicy" cpu_manager_policy: CpuManagerPolicy, "`static` gives guaranteed pods CPUs of their own, and needs some CPU reserved.";
    "cpuManagerPolicyOptions" cpu_manager_policy_options: Texts, "Options of that policy.";
    "cpuManagerReconcilePeriod" cpu_manager_reconcile_period: String, "How often it is enforced, such as 10s.";
    "reservedSystemCPUs" reserved_system_cpus: String, "The CPUs that no pod gets to itself, such as 0-1.";
    "topologyManagerPolicy" topology_manager_policy: TopologyManagerPolicy, "How strictly a pod is kept to one NUMA node.";
    "topologyManagerScope" topology_manager_scope: TopologyManagerScope, "Whether that is judged for each container or for the whole pod.";
    "topologyManagerPolicyOptions" topology_manager_policy_options: Texts, "Options of that policy.";
    "memoryManagerPolicy" memory_manager_policy: MemoryManagerPolicy, "`Static` gives guaranteed pods memory on their own NUMA node.";
    "reservedMemory" reserved_memory: Vec<MemoryReservation>, "The memory that it leaves alone.";
    "kubeReserved" kube_reserved: Texts, "What is set aside for Kubernetes, by resource.";
    "systemReserved" system_reserved: Texts, "What is set aside for the system, by resource.";
    "evictionHard" eviction_hard: Texts, "When to evict pods at once, by signal.";
    "evictionSoft" eviction_soft: Texts, "When to evict pods after a grace period, by signal.";
    "evictionSoftGracePeriod" eviction_soft_grace_period: Texts, "Those grace periods.";
    "evictionMaxPodGracePeriod" eviction_max_pod_grace_period: u32, "The most seconds that such a pod gets to stop.";
    "imageGCHighThresholdPercent" image_gc_high_threshold_percent: u32, "How full the disk is when images are collected.";
    "imageGCLowThresholdPercent" image_gc_low_threshold_percent: u32, "How full it is afterwards.";
    "containerLogMaxSize" container_log_max_size: String, "The size at which a container's log is rotated, such as 50Mi.";
    "containerLogMaxFiles" container_log_max_files: u32, "How many such files are kept.";
    "serializeImagePulls" serialize_image_pulls: bool, "Whether images are pulled one at a time.";
    "maxParallelImagePulls" max_parallel_image_pulls: u32, "Otherwise, how many at once.";
    "registryPullQPS" registry_pull_qps: u32, "The most pulls in a second.";
    "registryBurst" registry_burst: u32, "The most pulls in a burst.";
    "kubeAPIQPS" kube_api_qps: u32, "The most API calls in a second.";
    "kubeAPIBurst" kube_api_burst: u32, "The most API calls in a burst.";
    "cpuCFSQuota" cpu_cfs_quota: bool, "Whether CPU limits are enforced.";
    "cpuCFSQuotaPeriod" cpu_cfs_quota_period: String, "Over what period, such as 100ms.";
    "allowedUnsafeSysctls" allowed_unsafe_sysctls: Vec<String>, "The unsafe sysctls that pods may set.";
    "seccompDefault" seccomp_default: bool, "Whether pods get the runtime's seccomp profile by default.";
    "shutdownGracePeriod" shutdown_grace_period: String, "How long a shutdown waits for pods, such as 30s.";
    "shutdownGracePeriodCriticalPods" shutdown_grace_period_critical_pods: String, "How much of that is for critical pods.";
    "tlsMinVersion" tls_min_version: String, "The oldest TLS that it serves, such as VersionTLS13.";
    "tlsCipherSuites" tls_cipher_suites: Vec<String>, "The cipher suites that it serves.";
    "featureGates" feature_gates: BTreeMap<String, bool>, "Feature gates, by name.";
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum CpuManagerPolicy {
    None,
    Static,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum TopologyManagerPolicy {
    None,
    BestEffort,
    Restricted,
    SingleNumaNode,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum TopologyManagerScope {
    Container,
    Pod,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
enum MemoryManagerPolicy {
    None,
    Static,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct MemoryReservation {
    /// The NUMA node's number.
    numa_node: u32,
    /// How much, by resource.
    limits: Texts,
}

impl Kubelet {
    /// Those that are set.
    pub fn fields(&self) -> Map<String, Value> {
        if let Value::Object(fields) = json!(self) {
            fields
        } else {
            Map::new()
        }
    }
}

/// The settings that decide which CPUs and memory a container gets.
pub(super) fn placement(settings: &Map<String, Value>) -> Vec<(&String, &Value)> {
    let pins = |manager: &str| {
        settings
            .get(manager)
            .and_then(Value::as_str)
            .is_some_and(|policy| policy.eq_ignore_ascii_case("static"))
    };
    let is_pinning = pins("cpuManagerPolicy") || pins("memoryManagerPolicy");
    let decides = |(name, value): &(&String, &Value)| match name.as_str() {
        "cpuManagerPolicy" | "memoryManagerPolicy" => pins(name),
        "topologyManagerPolicy" => *value != "none",
        "topologyManagerScope" | "topologyManagerPolicyOptions" => true,
        "cpuManagerPolicyOptions"
        | "reservedSystemCPUs"
        | "reservedMemory"
        | "kubeReserved"
        | "systemReserved" => is_pinning,
        _ => false,
    };
    settings.iter().filter(decides).collect()
}
