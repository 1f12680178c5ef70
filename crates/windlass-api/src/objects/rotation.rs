//! The rotation of a cluster's keys: what its user asks for, and how far it has come.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Cluster;
use super::fields::yes;
use crate::MachineId;

/// When a cluster's keys are replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RotationRequest {
    /// Its keys are rotated once for each new value. `windlass rotate` writes the time here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub requested: Option<Timestamp>,
    /// Which keys: `ca`, `service-account-key` or `encryption-key`. By default, all that can be rotated.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 3))]
    pub keys: Vec<KeyKind>,
    /// The `requested` of the rotation that is to drop the old keys although clients or pods may still use them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub confirmed: Option<Timestamp>,
    /// Whether its CAs are rotated unasked, once four fifths of their life have passed.
    #[serde(default = "yes")]
    pub automatic: bool,
}

/// A part of a cluster's keys that can be rotated by itself. `ca` is all three authorities.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum KeyKind {
    Ca,
    ServiceAccountKey,
    EncryptionKey,
}

impl KeyKind {
    pub const ALL: [Self; 3] = [Self::Ca, Self::ServiceAccountKey, Self::EncryptionKey];
}

impl fmt::Display for KeyKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Ca => "the CAs",
            Self::ServiceAccountKey => "the service-account key",
            Self::EncryptionKey => "the encryption key",
        })
    }
}

/// The number of a whole set of keys. A cluster begins with set 0, and each rotation makes the next.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct KeySet(pub u32);

impl KeySet {
    pub fn is_first(&self) -> bool {
        self.0 == 0
    }

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

/// Which keys a Machine signs with and trusts. Machines that are one generation apart can work together.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct KeyGeneration {
    /// The newest set that it has.
    pub set: KeySet,
    /// What it does with that set.
    pub role: KeyRole,
}

/// A new set is first only `Trusted`, and is then `Signing`. Once it is `Serving`, API servers show its certificates even
/// to clients that cannot verify them. When it is `Alone`, the set before it has been dropped.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum KeyRole {
    Trusted,
    Signing,
    Serving,
    #[default]
    Alone,
}

impl KeyRole {
    /// What a Machine is restarted to do, when the new keys get this role.
    pub fn aim(self) -> &'static str {
        match self {
            Self::Trusted => "trust the new keys",
            Self::Signing => "use the new keys",
            Self::Serving => "serve under the new CA",
            Self::Alone => "drop the old keys",
        }
    }
}

impl KeyGeneration {
    pub fn is_first(&self) -> bool {
        *self == Self::default()
    }

    /// The set before its own, while that is still trusted.
    pub fn old_set(self) -> Option<KeySet> {
        (self.role < KeyRole::Alone).then(|| self.set.previous())
    }
}

/// Which keys a cluster has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct KeyStatus {
    /// The generation that every replica has. Workers' certificates and kubeconfigs are issued from it.
    pub replicas: KeyGeneration,
    /// The generation that every worker must have.
    pub workers: KeyGeneration,
    /// The set that brought the CA which signs kubeconfigs.
    pub authority: KeySet,
    /// The set that brought the oldest CA which is trusted.
    pub oldest_authority: KeySet,
    /// The last set whose CA could not be verified by pods that were running.
    #[serde(skip_serializing_if = "KeySet::is_first")]
    pub unbridged: KeySet,
    /// The last `rotation.requested` for which a rotation has begun.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub requested: Option<Timestamp>,
    /// When the last rotation ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub rotated: Option<Timestamp>,
    /// The rotation that is under way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rotation: Option<Rotation>,
}

/// One rotation. It only ever goes forward.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rotation {
    /// The `rotation.requested` that it is for, or when it began unasked.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub requested: Timestamp,
    /// What is replaced.
    pub keys: Vec<KeyKind>,
    /// The set that it makes.
    pub set: KeySet,
    /// Whether the old CA can vouch for the new one, so that pods which trust only the old one go on working.
    pub is_bridged: bool,
    /// How far it is.
    pub stage: RotationStage,
    /// When that stage began.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub since: Timestamp,
    /// The Machines that are taking the keys of that stage, by their UIDs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub turns: Vec<MachineId>,
    /// What may still use the old keys, once that has been looked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub users: Option<Vec<String>>,
}

/// The stages, in their order. `Rewriting` is for Secrets, and `Checking` looks for what still uses the old keys.
/// `Switching` is only for a CA that is not bridged.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum RotationStage {
    Making,
    Trusting,
    Signing,
    Rewriting,
    Checking,
    Switching,
    Dropping,
    Clearing,
}

impl Rotation {
    pub fn replaces(&self, kind: KeyKind) -> bool {
        self.keys.contains(&kind)
    }

    /// Whether pods that run must be restarted before the old CA goes.
    pub fn cuts_pods_off(&self) -> bool {
        self.replaces(KeyKind::Ca) && !self.is_bridged
    }
}

impl KeyStatus {
    pub fn is_plain(&self) -> bool {
        *self == Self::default()
    }

    /// The generation that replicas have, or are being given.
    pub fn target(&self) -> KeyGeneration {
        use RotationStage::*;
        let Some(rotation) = &self.rotation else {
            return self.replicas;
        };
        let role = match rotation.stage {
            Making => return self.replicas,
            Trusting => KeyRole::Trusted,
            Signing | Rewriting | Checking => KeyRole::Signing,
            Switching => KeyRole::Serving,
            Dropping | Clearing => KeyRole::Alone,
        };
        let set = rotation.set;
        KeyGeneration { set, role }
    }

    /// The sets that any Machine may be given, the oldest first.
    pub fn sets(&self) -> impl Iterator<Item = KeySet> + use<> {
        let oldest = self.replicas.old_set().unwrap_or(self.replicas.set);
        (oldest.0..=self.target().set.0).map(KeySet)
    }

    /// A generation that has all of those.
    pub fn widest(&self) -> KeyGeneration {
        match self.replicas.old_set() {
            Some(_) => self.replicas,
            None => self.target(),
        }
    }

    pub fn has_turn(&self, machine: MachineId) -> bool {
        (self.rotation.iter()).any(|rotation| rotation.turns.contains(&machine))
    }
}

impl Cluster {
    pub fn keys(&self) -> &KeyStatus {
        const FIRST: KeyGeneration = KeyGeneration {
            set: KeySet(0),
            role: KeyRole::Alone,
        };
        static PLAIN: KeyStatus = KeyStatus {
            replicas: FIRST,
            workers: FIRST,
            authority: FIRST.set,
            oldest_authority: FIRST.set,
            unbridged: FIRST.set,
            requested: None,
            rotated: None,
            rotation: None,
        };
        self.status.as_ref().map_or(&PLAIN, |status| &status.keys)
    }

    pub fn rotation(&self) -> Option<&Rotation> {
        self.keys().rotation.as_ref()
    }

    /// A user's request for a rotation, until that has begun.
    pub fn open_rotation_request(&self) -> Option<Timestamp> {
        let requested = self.spec.rotation.as_ref()?.requested;
        requested.filter(|_| requested != self.keys().requested)
    }
}
