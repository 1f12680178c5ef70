//! A table for each kind.

use kube::core::ObjectMeta;
use windlass_api::objects::{
    Addon, AddressClaim, Backup, Cluster, ClusterTemplate, Host, Image, Machine, Network,
    NodePolicy, NodePool, Object, Release, Restore,
};
use windlass_api::{Key, Kind, Reference, Subject, Uid};

use super::table::Table;

macro_rules! objects {
    ($($field:ident: $kind:ident),*) => {
        /// Objects of every kind, each by its place in the store.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Objects {
            $(
                #[doc = concat!("Every ", stringify!($kind), ".")]
                pub $field: Table<$kind>
            ),*
        }

        impl Objects {
            /// Adds an object, or replaces the one in its place.
            pub fn insert(&mut self, object: Object) {
                match object { $(Object::$kind(object) => self.$field.insert(*object)),* }
            }

            /// Removes whatever is in that place.
            pub fn remove(&mut self, subject: &Subject) {
                match subject.kind { $(Kind::$kind => self.$field.remove(&subject.key)),* }
            }

            /// A copy of the object in that place.
            pub fn get(&self, subject: &Subject) -> Option<Object> {
                match subject.kind { $(Kind::$kind => self.$field.get(&subject.key).cloned().map(Object::from)),* }
            }

            /// The metadata of the object in that place.
            pub fn metadata(&self, subject: &Subject) -> Option<&ObjectMeta> {
                match subject.kind { $(Kind::$kind => Some(&self.$field.get(&subject.key)?.metadata)),* }
            }

            /// The metadata of that very object.
            pub fn metadata_of(&self, reference: &Reference<impl Copy + Into<Uid>>) -> Option<&ObjectMeta> {
                let uid: Uid = reference.uid.into();
                match reference.kind { $(Kind::$kind => Some(&self.$field.with_uid(uid.into())?.metadata)),* }
            }

            /// Those of the kinds and in the places that `is_kept` accepts.
            pub fn only(&self, is_kept: impl Fn(Kind, &Key) -> bool) -> Self {
                Self { $($field: self.$field.only(|key| is_kept(Kind::$kind, key))),* }
            }

            /// The places of all objects of one kind.
            pub fn subjects(&self, kind: Kind) -> Vec<Subject> {
                let subject = |key: &Key| Subject { kind, key: key.clone() };
                match kind { $(Kind::$kind => self.$field.keys().map(subject).collect()),* }
            }
        }
    };
}

objects!(
    releases: Release,
    networks: Network,
    templates: ClusterTemplate,
    clusters: Cluster,
    policies: NodePolicy,
    pools: NodePool,
    addons: Addon,
    backups: Backup,
    images: Image,
    restores: Restore,
    machines: Machine,
    hosts: Host,
    claims: AddressClaim
);

impl Objects {
    /// A copy of every object.
    pub fn all(&self) -> impl Iterator<Item = Object> {
        let subjects = Kind::ALL.into_iter().flat_map(|kind| self.subjects(kind));
        subjects.filter_map(|subject| self.get(&subject))
    }
}

impl FromIterator<Object> for Objects {
    fn from_iter<I: IntoIterator<Item = Object>>(all: I) -> Self {
        let mut objects = Self::default();
        for object in all {
            objects.insert(object);
        }
        objects
    }
}
