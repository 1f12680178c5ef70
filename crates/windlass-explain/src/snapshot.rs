//! What a user can see of the store at one moment.

use std::collections::BTreeMap;

use windlass_api::objects::Object;
use windlass_api::{Flaw, Subject};
use windlass_plan::Objects;

/// The stored objects that a user may see.
#[derive(Default)]
pub struct Snapshot {
    /// Those that can be read.
    pub objects: Objects,
    /// The others, each with the field that is at fault.
    pub unreadable: BTreeMap<Subject, Flaw>,
}

impl Snapshot {
    /// Adds or replaces an object.
    pub fn put(&mut self, subject: Subject, read: Result<Object, Flaw>) {
        self.remove(&subject);
        match read {
            Ok(object) => self.objects.insert(object),
            Err(flaw) => {
                self.unreadable.insert(subject, flaw);
            }
        }
    }

    /// Forgets an object.
    pub fn remove(&mut self, subject: &Subject) {
        self.objects.remove(subject);
        self.unreadable.remove(subject);
    }

    /// Whether the object exists, even if it cannot be read.
    pub fn contains(&self, subject: &Subject) -> bool {
        self.objects.metadata(subject).is_some() || self.unreadable.contains_key(subject)
    }
}
