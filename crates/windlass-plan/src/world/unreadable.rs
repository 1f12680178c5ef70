//! What can still be told of an object that cannot be read, so that it holds up nothing that it has no part in.

use std::collections::BTreeSet;

use serde_json::Value;
use windlass_api::{Digest, Name, Uid};

/// An object that is in the store but cannot be read. It is unknown, not absent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unreadable {
    /// Its UID.
    pub uid: Uid,
    /// The UIDs that it holds anywhere: those of its owners, and of what it uses.
    pub references: BTreeSet<Uid>,
    /// The digests that it holds anywhere, of the files that the hub keeps for it.
    pub digests: BTreeSet<Digest>,
    /// The pool that a policy names.
    pub pool: Option<Name>,
}

impl Unreadable {
    pub(crate) fn of(stored: &Value) -> Self {
        let uid = stored["metadata"]["uid"]
            .as_str()
            .and_then(|uid| uid.parse().ok())
            .unwrap_or_default();
        let pool = stored["spec"]["pool"]
            .as_str()
            .and_then(|pool| pool.parse().ok());
        let mut unreadable = Self {
            uid,
            pool,
            ..Self::default()
        };
        unreadable.search(stored);
        unreadable
    }

    fn search(&mut self, value: &Value) {
        match value {
            Value::String(text) => {
                self.references.extend(text.parse::<Uid>());
                self.digests.extend(text.parse::<Digest>());
            }
            Value::Array(items) => {
                for item in items {
                    self.search(item);
                }
            }
            Value::Object(fields) => {
                for field in fields.values() {
                    self.search(field);
                }
            }
            _ => {}
        }
    }
}
