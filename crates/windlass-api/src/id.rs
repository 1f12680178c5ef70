//! UIDs, with a type for each kind of thing that has one.

use std::fmt;
use std::str::FromStr;

use uuid::Uuid;

use crate::text::{ParseError, written_as_text};

macro_rules! ids {
    ($($id:ident: $of:literal),*) => {$(
        #[doc = concat!("The UID of ", $of, ".")]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $id(pub Uid);

        impl $id {
            /// One that nothing has had before.
            pub fn random() -> Self {
                Self(Uid::random())
            }

            /// See [`Uid::short`].
            pub fn short(self) -> String {
                self.0.short()
            }
        }

        impl From<Uid> for $id {
            fn from(uid: Uid) -> Self {
                Self(uid)
            }
        }

        impl From<$id> for Uid {
            fn from(id: $id) -> Self {
                id.0
            }
        }

        impl fmt::Display for $id {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $id {
            type Err = ParseError;

            fn from_str(text: &str) -> Result<Self, ParseError> {
                text.parse().map(Self)
            }
        }

        written_as_text!($id, {"type": "string", "format": "uuid", "maxLength": 36});
    )*};
}

ids!(
    AddonId: "an Addon",
    BackupId: "a Backup",
    ClaimId: "an AddressClaim",
    ClusterId: "a Cluster",
    CredentialId: "a kubeconfig that the hub has issued",
    HostId: "a Host",
    ImageId: "an Image",
    MachineId: "a Machine",
    NetworkId: "a Network",
    PolicyId: "a NodePolicy",
    PoolId: "a NodePool",
    ReleaseId: "a Release",
    RestoreId: "a Restore",
    ServiceId: "a Service inside a cluster",
    TemplateId: "a ClusterTemplate"
);

/// An object's identity. Unlike a name, it is never used twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uid(pub Uuid);

impl Uid {
    /// A UID that nothing has had before.
    pub fn random() -> Self {
        Self(Uuid::new_v4())
    }

    /// Eight characters that tell it from its neighbours, for names with little room.
    pub fn short(self) -> String {
        format!("{:08x}", self.0.as_fields().0)
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Uid {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        text.parse()
            .map(Self)
            .map_err(|_| ParseError::new(text, "a UID"))
    }
}

written_as_text!(Uid, {"type": "string", "format": "uuid", "maxLength": 36});
