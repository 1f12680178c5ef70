//! A finding as a step of progress.

use windlass_api::{Code, Finding, Severity};

/// A wait for other objects is no step, since it says nothing that their own steps do not.
pub fn is_step(finding: &Finding) -> bool {
    use Code::*;
    let summaries = [
        Allocating,
        ControlPlaneNotServing,
        RollingOut,
        BudgetSpent,
        SparesStarting,
        Asleep,
    ];
    !finding.code.is_pointer() && !summaries.contains(&finding.code)
}

/// How much a step matters to someone who is watching.
pub fn severity(finding: &Finding) -> Severity {
    match finding.code {
        // These may last for days.
        Code::RolloutPaused | Code::OutsideWindow => Severity::Warning,
        // When a whole file is deleted, what uses an object is going too.
        Code::StillInUse => Severity::Info,
        _ => finding.severity,
    }
}

/// Whether a step means that what was asked of its object has failed, even if the object is then ready again.
pub fn is_failure(finding: &Finding) -> bool {
    use Code::*;
    matches!(
        finding.code,
        Reverting | RolloutStopped | UpgradeReverted | SettingsReverted
    )
}

/// A finding says what is not so yet. Its activity says what is being done about it.
pub fn activity(finding: &Finding) -> String {
    use Code::*;
    let activity = match finding.code {
        ReleaseDownloading | Draining | Wiping | Upgrading | Restoring | Adopting | Rotating => {
            finding.activity.as_ref().unwrap_or(&finding.cause)
        }
        PreflightRunning => "checking that it can be upgraded",
        ArtifactsNotStaged => "putting the new release on every host",
        Snapshotting => "backing it up first",
        PodTrial => "trying a pod on it",
        AddonApplying => "applying its manifests",
        AddonRemoving => "deleting its objects",
        HostStarting => "starting the sandbox",
        BackingUp => "taking, storing and checking its snapshot",
        BackupErasing => "deleting its file",
        VmPreparing => "preparing its VM",
        VmCloning => "cloning its VM",
        VmNotJoined => "waiting for its VM to boot and join",
        VmDestroying => "destroying its VM",
        HostStopping => "stopping the sandbox",
        HostUnknown => "waiting for the agent's first report",
        ComponentStarting => "starting its processes",
        ComponentRestarting | ComponentUnhealthy => "waiting for its processes to answer",
        AwaitingTuning => "waiting for a new node to pass",
        RolloutStopped | UpgradeReverted | SettingsReverted => {
            "has stopped at a change that failed"
        }
        Reverting => "putting back what it had before",
        PodsProbing => "waiting for its pods to be ready again",
        NodeNotRegistered => "registering its Node",
        NodeNotReady => "waiting for its Node to be Ready",
        KubeletUnreachable => "opening the tunnel to its kubelet",
        AddressProbing => "checking that nothing else has its address",
        AddressUnheld => "electing the API address's holder",
        MemberQueued => "waiting for its turn to join or leave etcd",
        MemberJoining => "joining etcd",
        MemberLeaving => "leaving etcd",
        Tuning => "applying its tuning",
        Rebooting => "rebooting",
        Uncordoning => "opening its Node to pods",
        HostDraining => "moving its work away",
        HostRetiring => "replacing its Machines",
        FallingAsleep => "stopping its processes",
        Waking => "starting its processes again",
        TemplateApplying => "taking what its template holds",
        NodeRemoving => "deleting its Node",
        AddonUnhealthy => "waiting for add-ons",
        _ => return format!("waiting while {}", finding.cause),
    };
    activity.into()
}
