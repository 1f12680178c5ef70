//! All that is kept of the input.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use windlass_api::Version;

use crate::known::LogMatch;
use crate::object::Object;
use crate::text::one_line;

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
    /// Whether something that is written all the time has been seen, so that this is near the time
    /// of the dump.
    pub is_time_close: bool,
    pub is_live: bool,
    pub version: Option<Version>,
    pub expiring_apis: BTreeMap<String, Version>,
    pub etcd_trouble: Option<String>,
}

#[derive(Default)]
pub(crate) struct Collected {
    pub objects: Vec<(Scope, Object)>,
    /// By the name of the scope.
    pub facts: BTreeMap<Arc<str>, Facts>,
    pub matches: Vec<LogMatch>,
    pub unread: Vec<Unread>,
    pub files: u64,
    pub binary_files: u64,
}

impl Facts {
    pub fn saw_time(&mut self, time: Timestamp, is_close: bool) {
        self.time = self.time.max(Some(time));
        self.is_time_close |= is_close;
    }
}

impl Collected {
    pub fn cannot_read(&mut self, source: &str, reason: impl ToString) {
        self.unread.push(Unread {
            source: one_line(source, 600),
            reason: one_line(&reason.to_string(), 300),
        });
    }

    pub fn absorb(&mut self, mut other: Self) {
        self.objects.append(&mut other.objects);
        self.matches.append(&mut other.matches);
        self.unread.append(&mut other.unread);
        self.files += other.files;
        self.binary_files += other.binary_files;
        for (scope, facts) in other.facts {
            let own = self.facts.entry(scope).or_default();
            own.time = own.time.max(facts.time);
            own.is_time_close |= facts.is_time_close;
            own.version = own.version.or(facts.version);
        }
    }

    /// About how many bytes its objects take.
    pub fn weight(&self) -> usize {
        self.objects.iter().map(|(_, object)| object.weight()).sum()
    }
}
