//! The objects of one kind. Their indexes are kept up with each change, so that no plan has to go through a whole fleet.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use windlass_api::{Key, Meta, Uid};

use crate::ties::{Tie, Tied};

/// Objects by their place in the store, and in that order.
#[derive(Clone)]
pub struct Table<T> {
    by_key: BTreeMap<Key, Arc<T>>,
    by_uid: HashMap<Uid, Arc<T>>,
    by_tie: HashMap<Tie, Vec<Arc<T>>>,
}

/// The objects that have one tie, in the order of their places.
pub(crate) struct Group<'w, T>(&'w [Arc<T>]);

/// The order of [`Key`]s, without making any.
pub(crate) fn by_place<T: Meta>(one: &T, other: &T) -> Ordering {
    (&one.meta().namespace, &one.meta().name).cmp(&(&other.meta().namespace, &other.meta().name))
}

impl<T> Table<T> {
    /// The object in that place.
    pub fn get(&self, key: &Key) -> Option<&T> {
        self.by_key.get(key).map(Arc::as_ref)
    }

    /// The object with that UID; never a namesake.
    pub fn with_uid(&self, uid: Uid) -> Option<&T> {
        self.by_uid.get(&uid).map(Arc::as_ref)
    }

    /// Whether anything is in that place.
    pub fn contains_key(&self, key: &Key) -> bool {
        self.by_key.contains_key(key)
    }

    /// Every place that is taken.
    pub fn keys(&self) -> impl Iterator<Item = &Key> + Clone {
        self.by_key.keys()
    }

    /// Every object.
    pub fn values(&self) -> impl Iterator<Item = &T> + Clone {
        self.by_key.values().map(Arc::as_ref)
    }

    /// Every object, with its place.
    pub fn iter(&self) -> impl Iterator<Item = (&Key, &T)> + Clone {
        self.keys().zip(self.values())
    }

    /// How many objects there are.
    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }

    pub(crate) fn tied(&self, tie: &Tie) -> Group<'_, T> {
        Group(self.by_tie.get(tie).map_or(&[], Vec::as_slice))
    }

    /// In no order.
    pub(crate) fn ties(&self) -> impl Iterator<Item = (&Tie, Group<'_, T>)> {
        self.by_tie.iter().map(|(tie, group)| (tie, Group(group)))
    }

    pub(crate) fn insert(&mut self, object: T)
    where
        T: Tied,
    {
        let (key, object) = (object.key(), Arc::new(object));
        self.remove(&key);
        for tie in object.ties() {
            let group = self
                .by_tie
                .entry(tie)
                .or_insert_with(|| Vec::with_capacity(1));
            if let Err(place) = group.binary_search_by(|other| by_place(&**other, &object)) {
                group.insert(place, object.clone());
            }
        }
        self.by_uid.insert(object.id(), object.clone());
        self.by_key.insert(key, object);
    }

    pub(crate) fn remove(&mut self, key: &Key)
    where
        T: Tied,
    {
        let Some(object) = self.by_key.remove(key) else {
            return;
        };
        self.by_uid.remove(&object.id());
        for tie in object.ties() {
            let Some(group) = self.by_tie.get_mut(&tie) else {
                continue;
            };
            if let Ok(place) = group.binary_search_by(|other| by_place(&**other, &object)) {
                group.remove(place);
            }
            if group.is_empty() {
                self.by_tie.remove(&tie);
            }
        }
    }
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self {
            by_key: BTreeMap::new(),
            by_uid: HashMap::default(),
            by_tie: HashMap::default(),
        }
    }
}

impl<T> std::ops::Index<&Key> for Table<T> {
    type Output = T;

    fn index(&self, key: &Key) -> &T {
        &self.by_key[key]
    }
}

impl<T: PartialEq> PartialEq for Table<T> {
    fn eq(&self, other: &Self) -> bool {
        self.by_key == other.by_key
    }
}

impl<T: fmt::Debug> fmt::Debug for Table<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.by_key.fmt(f)
    }
}

impl<'w, T> Group<'w, T> {
    pub fn iter(&self) -> impl Iterator<Item = &'w T> + Clone + use<'w, T> {
        self.0.iter().map(Arc::as_ref)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use windlass_api::objects::Host;

    use super::*;

    #[test]
    fn successor_in_a_place_is_found_by_nothing_of_its_predecessors() {
        let host = |name: &str, uid: Uid, address: &str| -> Host {
            let spec = json!({"provider": "Joined", "address": address});
            serde_json::from_value(json!({"metadata": {"name": name, "uid": uid}, "spec": spec}))
                .unwrap()
        };
        let at = |table: &Table<Host>, address: &str| {
            Vec::from_iter(
                table
                    .tied(&Tie::At(address.parse().unwrap()))
                    .iter()
                    .map(Meta::id),
            )
        };
        let (mut table, [old, new, other]) = (Table::default(), [(); 3].map(|()| Uid::random()));
        table.insert(host("b", other, "10.0.0.1"));
        table.insert(host("a", old, "10.0.0.1"));
        assert_eq!(at(&table, "10.0.0.1"), [old, other]);

        table.insert(host("a", new, "10.0.0.2"));
        assert_eq!(
            [at(&table, "10.0.0.1"), at(&table, "10.0.0.2")],
            [[other], [new]]
        );
        assert_eq!(
            [old, new].map(|uid| table.with_uid(uid).is_some()),
            [false, true]
        );

        Vec::from_iter(table.keys().cloned())
            .iter()
            .for_each(|key| table.remove(key));
        assert!(table.by_uid.is_empty() && table.by_tie.is_empty());
    }
}
