//! All that is kept of the input.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use windlass_api::Version;

use crate::diagnosis::tidy;
use crate::known::Sighting;
use crate::object::Object;

/// Something that could not be read, and so has not been checked.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Unread {
    /// The file, or the kind of a live cluster's objects.
    pub source: String,
    /// Why not. It quotes nothing, since the file may hold a Secret.
    pub reason: String,
}

/// Where one cluster's objects came from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Scope {
    pub name: Arc<str>,
    /// Whether it is known to be one cluster. Loose files may be of several.
    pub is_whole: bool,
}

/// What is known of a cluster apart from its objects.
#[derive(Default)]
pub(crate) struct Facts {
    /// The latest time in the input, which ages count from.
    pub time: Option<Timestamp>,
    /// Whether something that is written all the time has been seen, so that this is near the time of the dump.
    pub is_time_close: bool,
    pub is_live: bool,
    pub version: Option<Version>,
    pub expiring_apis: BTreeMap<String, Version>,
    pub etcd_trouble: Option<String>,
}

#[derive(Default)]
pub(crate) struct Harvest {
    pub objects: Vec<(Scope, Object)>,
    /// By the name of the scope.
    pub facts: BTreeMap<Arc<str>, Facts>,
    pub sightings: Vec<Sighting>,
    pub unread: Vec<Unread>,
    pub files: u64,
    pub binary_files: u64,
}

impl Facts {
    pub fn saw_time(&mut self, time: Timestamp, is_close: bool) {
        (self.time, self.is_time_close) =
            (self.time.max(Some(time)), self.is_time_close || is_close);
    }
}

impl Harvest {
    pub fn cannot_read(&mut self, source: &str, reason: impl ToString) {
        self.unread.push(Unread {
            source: tidy(source, 600),
            reason: tidy(&reason.to_string(), 300),
        });
    }

    pub fn absorb(&mut self, mut other: Self) {
        self.objects.append(&mut other.objects);
        self.sightings.append(&mut other.sightings);
        self.unread.append(&mut other.unread);
        (self.files, self.binary_files) = (
            self.files + other.files,
            self.binary_files + other.binary_files,
        );
        for (scope, facts) in other.facts {
            let own = self.facts.entry(scope).or_default();
            facts
                .time
                .into_iter()
                .for_each(|time| own.saw_time(time, facts.is_time_close));
            own.version = own.version.or(facts.version);
        }
    }
}
