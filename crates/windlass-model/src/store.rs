//! The store: versions, conflicts, finalizers, a status subresource, and a watch for each kind.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Serialize;
use serde::de::DeserializeOwned;
use windlass_api::objects::{KeySet, Object};
use windlass_api::{ABANDON, ClusterId, Key, Kind, Meta, Subject, Uid};
use windlass_plan::{Action, Objects, World, Write};

enum Event {
    Stored(Object),
    Gone(Subject),
    Garbled(Subject, serde_json::Value),
    Keys((ClusterId, KeySet), Option<Key>),
}

#[derive(Default)]
pub struct Store {
    pub objects: Objects,
    pub keys: BTreeMap<(ClusterId, KeySet), Key>,
    pub version: u64,
    /// The objects whose specs the hub cannot read.
    pub garbled: BTreeSet<Uid>,
    /// What each watch has yet to deliver. The one without a kind is that of the keys.
    watches: BTreeMap<Option<Kind>, VecDeque<Event>>,
}

impl Store {
    /// One that holds what the hub sees.
    pub(crate) fn like(world: &World) -> Self {
        let mut objects = world.objects.clone();
        for edited in world.edits.values().flatten() {
            objects.insert(edited.clone());
        }
        // No real store's versions come near this.
        Self {
            objects,
            keys: world.keys.clone(),
            version: 1 << 62,
            ..Self::default()
        }
    }

    /// Carries out an action, if it is one on the store, and says whether that wrote anything.
    pub fn perform(&mut self, action: &Action, now: Timestamp) -> bool {
        match action.clone() {
            Action::Write(how, object) => self.write(how, object, now),
            Action::CopyKeys(spare, _, set) if !self.keys.contains_key(&(spare, set)) => false,
            Action::RenewKeys(cluster, set, _)
                if !self.keys.contains_key(&(cluster.uid, set.previous())) =>
            {
                false
            }
            Action::CreateKeys(cluster) => {
                self.set_keys((cluster.uid, KeySet(0)), Some(cluster.subject().key))
            }
            Action::CopyKeys(_, cluster, set) | Action::RenewKeys(cluster, set, _) => {
                self.set_keys((cluster.uid, set), Some(cluster.subject().key))
            }
            Action::DropKeys(cluster, set, _) | Action::DeleteKeys(cluster, set, _) => {
                self.set_keys((cluster, set), None)
            }
            _ => false,
        }
    }

    /// Says whether the write was accepted.
    pub fn write(&mut self, how: Write, mut sent: Object, now: Timestamp) -> bool {
        let subject = sent.subject();
        // The real one keeps whole seconds.
        let now = Timestamp::from_second(now.as_second()).unwrap_or(now);
        let Some(mut stored) = self.objects.get(&subject) else {
            if how == Write::Create {
                let uid = u128::from(self.version + 1)
                    .wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
                let metadata = sent.metadata_mut();
                metadata.uid = Some(uuid::Uuid::from_u128(uid).to_string());
                metadata.generation = Some(1);
                metadata.creation_timestamp = Some(Time(now));
                self.commit(sent);
            }
            return how == Write::Create;
        };
        if how == Write::Create
            || sent.metadata().resource_version != stored.metadata().resource_version
        {
            return false;
        }
        let before = stored.clone();
        match how {
            Write::Status | Write::Update => {
                if take(how, &mut stored, &sent).is_err() {
                    return false;
                }
                if how == Write::Update {
                    let metadata = stored.metadata_mut();
                    metadata.labels = sent.metadata().labels.clone();
                    metadata.finalizers = sent.metadata().finalizers.clone();
                }
            }
            Write::Finalizers => {
                stored.metadata_mut().finalizers = sent.metadata().finalizers.clone()
            }
            _ if is_vital(&stored) => return false,
            _ => {
                let metadata = stored.metadata_mut();
                metadata.deletion_timestamp.get_or_insert(Time(now));
            }
        }
        let is_mended = how == Write::Update && self.garbled.remove(&stored.reference().uid);
        if stored != before || is_mended {
            *stored.metadata_mut().generation.get_or_insert(0) +=
                i64::from(matches!(how, Write::Update | Write::Delete));
            self.commit(stored);
        }
        true
    }

    pub fn commit(&mut self, mut object: Object) {
        self.version += 1;
        let subject = object.subject();
        let metadata = object.metadata_mut();
        metadata.resource_version = Some(self.version.to_string());
        let is_held = metadata.finalizers.iter().flatten().next().is_some();
        let watch = self.watches.entry(Some(subject.kind)).or_default();
        if metadata.deletion_timestamp.is_some() && !is_held {
            self.objects.remove(&subject);
            watch.push_back(Event::Gone(subject));
            return;
        }
        self.objects.insert(object.clone());
        if self.garbled.contains(&object.reference().uid) {
            let mut garbled = serde_json::json!(object);
            garbled["spec"] = serde_json::json!([garbled["spec"], "garbled"]);
            watch.push_back(Event::Garbled(subject, garbled));
        } else {
            watch.push_back(Event::Stored(object));
        }
    }

    /// Says whether that changed anything.
    fn set_keys(&mut self, set: (ClusterId, KeySet), place: Option<Key>) -> bool {
        let before = match place.clone() {
            Some(place) => self.keys.insert(set, place),
            None => self.keys.remove(&set),
        };
        let is_change = before != place;
        self.version += u64::from(is_change);
        let watch = self.watches.entry(None).or_default();
        watch.push_back(Event::Keys(set, place));
        is_change
    }

    /// Lets each watch deliver as many of its waiting events as `choose` says.
    pub fn deliver(&mut self, world: &mut World, mut choose: impl FnMut(usize) -> usize) {
        for watch in self.watches.values_mut() {
            for event in watch.drain(..choose(watch.len())) {
                match event {
                    Event::Stored(object) => world.put(object),
                    Event::Gone(subject) => world.remove(&subject),
                    Event::Garbled(subject, stored) => world.put_json(subject, stored),
                    Event::Keys(set, Some(place)) => {
                        world.keys.insert(set, place);
                    }
                    Event::Keys(set, None) => {
                        world.keys.remove(&set);
                    }
                }
            }
        }
    }
}

/// Copies the status or the spec, through JSON as the real one goes.
fn take(how: Write, stored: &mut Object, sent: &Object) -> serde_json::Result<()> {
    fn copy<T: Serialize + DeserializeOwned>(stored: &mut T, sent: &T) -> serde_json::Result<()> {
        serde_json::from_str(&serde_json::to_string(sent)?).map(|read| *stored = read)
    }
    macro_rules! of {
        ($($kind:ident),*) => {
            match (stored, sent) {
                $((Object::$kind(stored), Object::$kind(sent)) if how == Write::Status => copy(&mut stored.status, &sent.status),)*
                $((Object::$kind(stored), Object::$kind(sent)) => copy(&mut stored.spec, &sent.spec),)*
                _ => unreachable!("both are in one place"),
            }
        };
    }
    of! { Release, Network, ClusterTemplate, Cluster, NodePolicy, NodePool, Addon, Backup, Image, Restore, Machine, Host, AddressClaim }
}

/// Whether the store's policies refuse its deletion.
fn is_vital(object: &Object) -> bool {
    match object {
        Object::Host(host) if host.spec.provider.is_joined() => {
            let mut bindings = host.spec.bindings.iter();
            !host.has_flag(ABANDON) && bindings.any(|binding| binding.ports.is_some())
        }
        _ => object.is_only_copy(),
    }
}
