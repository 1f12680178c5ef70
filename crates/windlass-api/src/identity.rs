//! How objects are named and told apart.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use kube::Resource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::written_as_text;
use crate::{FINALIZER, ParseError, Uid};

/// A Kubernetes object name. It is safe in a path, a URL and a command line.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Arc<str>);

impl Name {
    /// A name that the code itself spells.
    pub fn fixed(name: &'static str) -> Self {
        debug_assert!(name.parse::<Self>().is_ok());
        Self(name.into())
    }

    /// The name of an address. That of an IPv6 address has all its eight groups, with dashes between them.
    pub fn of_address(address: impl Into<IpAddr>) -> Self {
        let name = match address.into() {
            IpAddr::V4(address) => address.to_string(),
            IpAddr::V6(address) => address
                .segments()
                .map(|group| format!("{group:x}"))
                .join("-"),
        };
        Self(name.into())
    }

    /// The address of which this is the name, if there is one.
    pub fn address(&self) -> Option<IpAddr> {
        self.0.replace('-', ":").parse().ok()
    }

    /// Whether it stands for a name that has not been given.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl FromStr for Name {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let is_label = |label: &str| {
            label
                .bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
                && !(label.is_empty() || label.starts_with('-') || label.ends_with('-'))
        };
        if text.len() <= 253 && text.split('.').all(is_label) {
            Ok(Self(text.into()))
        } else {
            Err(ParseError::new(
                text,
                "a name: lower-case letters and digits, with '-' or '.' between them",
            ))
        }
    }
}

written_as_text!(Name, {
    "type": "string",
    "maxLength": 253,
    "pattern": r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$"
});

/// Whether Kubernetes would accept this label.
pub fn is_label(key: &str, value: &str) -> bool {
    let is_word = |word: &str| {
        let is_inner = |c: char| "-_.".contains(c);
        word.len() <= 63
            && word.trim_matches(is_inner) == word
            && word
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || is_inner(c))
    };
    let is_key = |key: &str| {
        let (prefix, name) = key.split_once('/').unwrap_or(("a", key));
        prefix.parse::<Name>().is_ok() && !name.is_empty() && is_word(name)
    };
    is_key(key) && is_word(value)
}

/// The kinds of Windlass object.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[expect(missing_docs, reason = "each is described by its type in `objects`")]
pub enum Kind {
    Release,
    Network,
    ClusterTemplate,
    Cluster,
    NodePolicy,
    NodePool,
    Addon,
    Backup,
    Image,
    Restore,
    Machine,
    Host,
    AddressClaim,
}

impl Kind {
    /// Every kind, with what is referred to ahead of what refers to it; but a pool's nodes must find their policies.
    pub const ALL: [Self; 13] = [
        Self::Release,
        Self::Network,
        Self::ClusterTemplate,
        Self::Cluster,
        Self::NodePolicy,
        Self::NodePool,
        Self::Addon,
        Self::Backup,
        Self::Image,
        Self::Restore,
        Self::Machine,
        Self::Host,
        Self::AddressClaim,
    ];

    /// As a manifest spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Release => "Release",
            Self::Network => "Network",
            Self::ClusterTemplate => "ClusterTemplate",
            Self::Cluster => "Cluster",
            Self::NodePolicy => "NodePolicy",
            Self::NodePool => "NodePool",
            Self::Addon => "Addon",
            Self::Backup => "Backup",
            Self::Image => "Image",
            Self::Restore => "Restore",
            Self::Machine => "Machine",
            Self::Host => "Host",
            Self::AddressClaim => "AddressClaim",
        }
    }

    /// As a URL spells it.
    pub fn plural(self) -> String {
        if self == Self::NodePolicy {
            "nodepolicies".into()
        } else {
            format!("{self}s")
        }
    }

    /// Whether objects of this kind live in a namespace.
    pub fn is_namespaced(self) -> bool {
        !matches!(
            self,
            Self::Release | Self::Network | Self::Host | Self::AddressClaim
        )
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.as_str().to_lowercase())
    }
}

impl FromStr for Kind {
    type Err = ParseError;

    /// Accepts what kubectl does: any letter case, plurals, short names and the group as a suffix.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let lower = text.to_lowercase();
        let word = lower.strip_suffix(".windlass.dev").unwrap_or(&lower);
        match word.strip_suffix('s').unwrap_or(word) {
            "pool" => Ok(Self::NodePool),
            "policy" | "policie" | "nodepolicie" => Ok(Self::NodePolicy),
            "template" => Ok(Self::ClusterTemplate),
            "claim" => Ok(Self::AddressClaim),
            singular => Self::ALL.into_iter().find(|kind| kind.to_string() == singular).ok_or_else(|| {
                ParseError::new(
                    text,
                    "a kind: cluster, clustertemplate, nodepool, nodepolicy, addon, backup, image, restore, machine, host, release, network or addressclaim. For \
                     what is inside a cluster, use `windlass kubectl CLUSTER`, and for the hub's Events, `windlass kubectl --hub`",
                )
            }),
        }
    }
}

/// Where the store keeps an object of a known kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// Absent for kinds that have no namespace.
    pub namespace: Option<Name>,
    /// The object's name.
    pub name: Name,
}

impl Key {
    /// The key of an object that has no namespace.
    pub fn global(name: &Name) -> Self {
        Self {
            namespace: None,
            name: name.clone(),
        }
    }

    /// Its namespace, or `default` if it has none.
    pub fn namespace_or_default(&self) -> &str {
        self.namespace.as_ref().map_or("default", Name::as_str)
    }

    /// The key of `name` in the same namespace.
    pub fn sibling(&self, name: &Name) -> Self {
        Self {
            namespace: self.namespace.clone(),
            name: name.clone(),
        }
    }
}

/// An object as people name it: `cluster/demo`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Subject {
    /// The object's kind.
    pub kind: Kind,
    /// The object's place in the store.
    pub key: Key,
}

impl Subject {
    /// The same, without its namespace.
    pub fn local(&self) -> LocalSubject {
        LocalSubject {
            kind: self.kind,
            name: self.key.name.clone(),
        }
    }
    /// Drops the namespace where the kind has none.
    pub fn new(kind: Kind, namespace: Option<&Name>, name: &Name) -> Self {
        Self {
            kind,
            key: Key {
                namespace: namespace.filter(|_| kind.is_namespaced()).cloned(),
                name: name.clone(),
            },
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.key.name)
    }
}

/// An object in a namespace that goes without saying, written `kind/name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LocalSubject {
    /// The object's kind.
    pub kind: Kind,
    /// The object's name.
    pub name: Name,
}

impl LocalSubject {
    /// The object of that kind and name in `namespace`.
    pub fn within(&self, namespace: Option<&Name>) -> Subject {
        Subject::new(self.kind, namespace, &self.name)
    }
}

impl fmt::Display for LocalSubject {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

impl FromStr for LocalSubject {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (kind, name) = text
            .split_once('/')
            .ok_or_else(|| ParseError::new(text, "KIND/NAME"))?;
        Ok(Self {
            kind: kind.parse()?,
            name: name.parse()?,
        })
    }
}

written_as_text!(LocalSubject, {"type": "string"});

/// A reference that is bound to one object. The name is for people; the UID decides.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Reference<I = Uid> {
    /// The object's kind.
    pub kind: Kind,
    /// The object's namespace, if its kind has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Name>,
    /// The object's name.
    pub name: Name,
    /// The object's UID.
    pub uid: I,
}

impl<I: Copy + Into<Uid>> Reference<I> {
    /// The same, for where a reference may be to any kind.
    pub fn untyped(&self) -> Reference {
        Reference {
            kind: self.kind,
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            uid: self.uid.into(),
        }
    }
    /// Where the object is, or was.
    pub fn subject(&self) -> Subject {
        Subject::new(self.kind, self.namespace.as_ref(), &self.name)
    }
}

/// Typed access to the metadata of a Windlass object. The store has already checked these fields.
pub trait Meta: Resource<DynamicType = ()> {
    /// The kind of this type.
    const KIND: Kind;

    /// The type of this kind's UIDs.
    type Id: Copy + Eq + From<Uid> + Into<Uid>;

    /// The object's UID; nil until it is stored.
    fn id(&self) -> Self::Id {
        self.uid().into()
    }

    /// The same, for where a UID may be of any kind.
    fn uid(&self) -> Uid {
        self.meta()
            .uid
            .as_deref()
            .and_then(|uid| uid.parse().ok())
            .unwrap_or_default()
    }

    /// The object's name.
    fn name(&self) -> Name {
        Name(self.meta().name.as_deref().unwrap_or_default().into())
    }

    /// Whether it has that name.
    fn is_named(&self, name: &Name) -> bool {
        self.meta().name.as_deref() == Some(name.as_str())
    }

    /// The object's place in the store.
    fn key(&self) -> Key {
        Key {
            namespace: self
                .meta()
                .namespace
                .as_deref()
                .map(|name| Name(name.into())),
            name: self.name(),
        }
    }

    /// The object as people name it.
    fn subject(&self) -> Subject {
        Subject {
            kind: Self::KIND,
            key: self.key(),
        }
    }

    /// A reference to this very object.
    fn reference(&self) -> Reference<Self::Id> {
        let Key { namespace, name } = self.key();
        Reference {
            kind: Self::KIND,
            namespace,
            name,
            uid: self.id(),
        }
    }

    /// Whether its deletion has been asked for.
    fn is_deleting(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }

    /// The value of one of its annotations.
    fn annotation(&self, name: &str) -> Option<&String> {
        self.meta().annotations.as_ref()?.get(name)
    }

    /// Whether an annotation that stands for yes or no says yes.
    fn has_flag(&self, name: &str) -> bool {
        has_flag(self.meta(), name)
    }

    /// Whether it carries the hub's finalizer.
    fn is_held(&self) -> bool {
        self.meta()
            .finalizers
            .iter()
            .flatten()
            .any(|finalizer| finalizer == FINALIZER)
    }
}

/// The values with which an annotation or a label says no, in any letter case. Any other says yes.
pub const NO: [&str; 4] = ["false", "no", "off", "0"];

/// Whether the value of an annotation or a label says yes.
pub fn says_yes(value: &str) -> bool {
    !NO.iter().any(|no| value.eq_ignore_ascii_case(no))
}

/// Whether an annotation that stands for yes or no says yes.
pub fn has_flag(metadata: &kube::core::ObjectMeta, name: &str) -> bool {
    metadata
        .annotations
        .as_ref()
        .and_then(|all| all.get(name))
        .is_some_and(|value| says_yes(value))
}
