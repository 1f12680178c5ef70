//! With `WINDLASS_TRACE` set, every change in the store is printed, field by field.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::{Value, json};
use windlass_api::Subject;
use windlass_plan::Objects;

/// The fields of each object as they were last printed.
#[derive(Default)]
pub struct Trace(BTreeMap<Subject, BTreeMap<String, Value>>);

fn fields(path: String, value: Value) -> Vec<(String, Value)> {
    match value {
        Value::Object(all) => all
            .into_iter()
            .flat_map(|(key, field)| fields(format!("{path}.{key}"), field))
            .collect(),
        other => vec![(path, other)],
    }
}

impl Trace {
    pub fn if_asked_for() -> Option<Self> {
        std::env::var_os("WINDLASS_TRACE").map(|_| Self::default())
    }

    pub fn print_changes(&mut self, objects: &Objects, now: Timestamp) {
        let mut before = std::mem::take(&mut self.0);
        for object in objects.all() {
            let subject = object.subject();
            let new = BTreeMap::from_iter(fields(String::new(), json!(object)));
            let old = before.remove(&subject).unwrap_or_default();
            let paths = BTreeSet::from_iter(old.keys().chain(new.keys()));
            for path in paths
                .into_iter()
                .filter(|path| old.get(*path) != new.get(*path))
            {
                println!("{now:.0} {subject} {path} = {}", json!(new.get(path)));
            }
            self.0.insert(subject, new);
        }
        for subject in before.keys() {
            println!("{now:.0} {subject} is gone");
        }
    }
}
