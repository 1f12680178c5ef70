//! The objects of one kind. Their indexes are kept up with each change, so that no plan has to go through a whole fleet.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use windlass_api::{Key, Meta, Uid};

use super::index::{Index, Indexed};

/// Objects by their place in the store, and in that order. A copy costs nothing until one of the two changes.
#[derive(Clone)]
pub struct Table<T> {
    by_key: Arc<BTreeMap<Key, Arc<T>>>,
    by_uid: Arc<HashMap<Uid, Arc<T>>>,
    by_index: Arc<HashMap<Index, Vec<Arc<T>>>>,
}

/// The objects that share one index, in the order of their places.
pub struct Group<'w, T>(&'w [Arc<T>]);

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
    pub fn with_uid(&self, uid: T::Id) -> Option<&T>
    where
        T: Meta,
    {
        self.by_uid.get(&uid.into()).map(Arc::as_ref)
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

    pub(crate) fn find(&self, index: &Index) -> Group<'_, T> {
        Group(self.by_index.get(index).map_or(&[], Vec::as_slice))
    }

    /// In no order.
    pub(crate) fn groups(&self) -> impl Iterator<Item = (&Index, Group<'_, T>)> {
        self.by_index
            .iter()
            .map(|(index, group)| (index, Group(group)))
    }

    /// Those in the places that `is_kept` accepts. They are shared, not copied.
    pub(crate) fn only(&self, is_kept: impl Fn(&Key) -> bool) -> Self
    where
        T: Indexed,
    {
        let mut kept = Self::default();
        for (_, object) in self.by_key.iter().filter(|(key, _)| is_kept(key)) {
            kept.insert(object.clone());
        }
        kept
    }

    pub(crate) fn insert(&mut self, object: impl Into<Arc<T>>)
    where
        T: Indexed,
    {
        let object = object.into();
        let key = object.key();
        self.remove(&key);
        for index in object.indexes() {
            let group = Arc::make_mut(&mut self.by_index)
                .entry(index)
                .or_insert_with(|| Vec::with_capacity(1));
            if let Err(place) = group.binary_search_by(|other| by_place(&**other, &object)) {
                group.insert(place, object.clone());
            }
        }
        Arc::make_mut(&mut self.by_uid).insert(object.uid(), object.clone());
        Arc::make_mut(&mut self.by_key).insert(key, object);
    }

    pub(crate) fn remove(&mut self, key: &Key)
    where
        T: Indexed,
    {
        let Some(object) = Arc::make_mut(&mut self.by_key).remove(key) else {
            return;
        };
        Arc::make_mut(&mut self.by_uid).remove(&object.uid());
        let by_index = Arc::make_mut(&mut self.by_index);
        for index in object.indexes() {
            let Some(group) = by_index.get_mut(&index) else {
                continue;
            };
            if let Ok(place) = group.binary_search_by(|other| by_place(&**other, &object)) {
                group.remove(place);
            }
            if group.is_empty() {
                by_index.remove(&index);
            }
        }
    }
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self {
            by_key: Arc::default(),
            by_uid: Arc::default(),
            by_index: Arc::default(),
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
    /// Each of them.
    pub fn iter(&self) -> impl Iterator<Item = &'w T> + Clone + use<'w, T> {
        self.0.iter().map(Arc::as_ref)
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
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
                    .find(&Index::At(address.parse().unwrap()))
                    .iter()
                    .map(Meta::uid),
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
            [old, new].map(|uid| table.with_uid(uid.into()).is_some()),
            [false, true]
        );

        Vec::from_iter(table.keys().cloned())
            .iter()
            .for_each(|key| table.remove(key));
        assert!(table.by_uid.is_empty() && table.by_index.is_empty());
    }
}
