//! Why the hub deletes or restarts something.

use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};

macro_rules! reasons {
    (deletions { $($deletion:ident: $because:literal,)* } restarts { $($restart:ident: $why:literal,)* }) => {
        /// Why the hub deletes or restarts something. Its name is the reason of an Event.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Reason {
            $(#[doc = $because] $deletion,)*
            $(#[doc = $why] $restart,)*
        }

        impl Reason {
            const DELETIONS: &[Self] = &[$(Self::$deletion),*];
            const RESTARTS: &[Self] = &[$(Self::$restart),*];
        }

        /// As it follows "because".
        impl fmt::Display for Reason {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$deletion => $because,)*
                    $(Self::$restart => $why,)*
                })
            }
        }
    };
}

reasons! {
    deletions {
        OwnerDeleted: "what it belongs to is being deleted",
        ScaledDown: "there are more of its kind than the spec asks for",
        Unneeded: "its pool follows its pods, and those do not need it",
        Taken: "it was a spare, and a Cluster has taken its Machines",
        SpareUnfit: "it is a spare that is no longer as its template says",
        Dead: "it has been dead for longer than `replaceAfterSeconds`",
        HostDeleted: "its Host has been deleted",
        HostRetired: "its host is being retired",
        VmDeleted: "its VM no longer exists",
        VmOutdated: "its VM was made from settings that have changed",
        SpecChanged: "the spec has changed before it first ran",
        ReleaseDeleted: "its Release was deleted before it first ran",
        DidNotComeUp: "it did not come up, and is to start afresh with other tuning or another release",
        Duplicate: "another Machine was made for its place",
        ClusterRestored: "its cluster is being restored from a backup",
        AdoptionUndone: "its cluster is being given back to kubeadm",
        Unused: "nothing uses it any more",
        Superseded: "a newer one has taken its place, or it is no longer asked for",
        Expired: "its cluster was deleted `keepAfterDeletionSeconds` ago",
    }
    restarts {
        Upgrade: "it is being upgraded",
        UpgradeReverted: "it goes back to the release that it had",
        PolicyChanged: "its pool's policies have changed",
        PolicyReverted: "it did not come back healthy, and goes back to what it had",
        HostMaintenance: "its host is being drained",
        SettingsChanged: "`controlPlane.apiServer` has changed",
        SettingsReverted: "its API server goes back to the settings that it had",
        RevocationEnabled: "its API server must refuse a revoked kubeconfig or a removed worker",
        EtcdSizeChanged: "`controlPlane.limits.etcdSize` has changed",
        ReplicasAdded: "another replica is about to join it, as an addition or as its successor",
        KeysRotated: "its cluster's keys are being rotated",
        Sleep: "its cluster goes to sleep",
        TemplateChanged: "its template has changed",
        HostStopped: "it has stopped, and is still needed",
        AgentUpgrade: "its agent is to become the hub's binary",
    }
}

impl Reason {
    /// Whether it is the reason of a deletion, and not of a restart.
    pub fn is_deletion(self) -> bool {
        Self::DELETIONS.contains(&self)
    }

    pub(crate) fn reference() -> String {
        let mut page = String::from(
            "## Why the hub deletes or restarts something\n\nEach is the reason of an Event on the object. \
             `windlass why` also gives the reason of a deletion, while it lasts.\n\n\
             | reason | the object is | because |\n| --- | --- | --- |\n",
        );
        for (reasons, what) in [
            (Self::DELETIONS, "deleted"),
            (Self::RESTARTS, "restarted or drained"),
        ] {
            for reason in reasons {
                let _ = writeln!(page, "| `{reason:?}` | {what} | {reason} |");
            }
        }
        page
    }
}
