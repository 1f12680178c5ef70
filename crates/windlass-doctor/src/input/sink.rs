//! Where the objects of one file go, and which cluster they are of.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, bail};
use serde_json::Value;
use windlass_api::Version;

use crate::collected::{Collected, Facts, Scope};
use crate::known::{Catalogue, Scanner};
use crate::object::{Object, group_of, is_read_whole, items, text};

/// The size in bytes of the largest object that is read.
pub(super) const LARGEST_OBJECT: usize = 8 << 20;
/// The bytes that may be kept of all objects together.
const MOST_WEIGHT: usize = 100 << 20;
/// The folders at the top of a cluster's part of a dump.
const TOPS: [&str; 4] = [
    "cluster-scoped-resources",
    "namespaces",
    "cluster-resources",
    "cluster-info",
];
/// For lists whose items carry no kind: the name of the file or its folder, and what that holds.
const PLURALS: [(&str, &str, &str); 8] = [
    ("pods", "v1", "Pod"),
    ("nodes", "v1", "Node"),
    ("services", "v1", "Service"),
    ("events", "v1", "Event"),
    ("namespaces", "v1", "Namespace"),
    ("deployments", "apps/v1", "Deployment"),
    ("daemonsets", "apps/v1", "DaemonSet"),
    ("statefulsets", "apps/v1", "StatefulSet"),
];

/// What the readers of one examination share.
#[derive(Clone, Copy)]
pub(super) struct Shared<'a> {
    pub catalogue: &'a Catalogue,
    /// The bytes that the objects so far take.
    pub weight: &'a AtomicUsize,
}

pub(super) struct Sink<'a> {
    shared: Shared<'a>,
    pub collected: &'a mut Collected,
    pub name: Arc<str>,
    scope: Scope,
}

/// The name of a file's cluster in each of the layouts; otherwise its folder.
fn scope_of(file: &str) -> Scope {
    let parts: Vec<_> = file.split(['/', '!']).collect();
    let folders = &parts[..parts.len() - 1];
    // A namespace may itself be called `namespaces`, and a user's folder anything.
    let is_top = |at: &usize| {
        TOPS.contains(&folders[*at]) && (folders[*at] != "namespaces" || at + 1 < folders.len())
    };
    let is_dump =
        |name: &&str| name.starts_with("hostedcluster-") || name.starts_with("must-gather");
    let start = folders.iter().rposition(is_dump).unwrap_or(0);
    let is_artifacts = |names: &[&str]| matches!(names, ["clusters", _, "resources"]);
    let in_artifacts = folders.windows(3).rposition(is_artifacts).map(|at| at + 2);
    let top = (start..folders.len()).find(is_top).or(in_artifacts);
    let above = &folders[..top.unwrap_or(folders.len())];
    Scope {
        name: file[..above.join("/").len()].into(),
        is_whole: top.is_some(),
    }
}

/// The API version and kind of an item that carries none, by its list, its file or its shape.
fn guess_kind<'v>(value: &Value, list: &'v Value, file: &str) -> Option<(&'v str, &'v str)> {
    let of_list = text(&list["kind"]).strip_suffix("List").unwrap_or_default();
    if !of_list.is_empty() {
        return Some((text(&list["apiVersion"]), of_list));
    }
    for part in file.rsplit(['/', '!']).take(2) {
        for (plural, api_version, kind) in PLURALS {
            if part.split('.').next() == Some(plural) {
                return Some((api_version, kind));
            }
        }
    }
    for (field, kind) in [("containerStatuses", "Pod"), ("nodeInfo", "Node")] {
        if !value["status"][field].is_null() {
            return Some(("v1", kind));
        }
    }
    None
}

impl<'a> Sink<'a> {
    pub fn new(shared: Shared<'a>, collected: &'a mut Collected, name: &str) -> Self {
        Self {
            shared,
            collected,
            name: name.into(),
            scope: scope_of(name),
        }
    }

    pub fn of_cluster(shared: Shared<'a>, collected: &'a mut Collected, name: &str) -> Self {
        let mut sink = Self::new(shared, collected, name);
        sink.scope.name = name.into();
        sink.scope.is_whole = true;
        sink
    }

    pub fn catalogue(&self) -> &'a Catalogue {
        self.shared.catalogue
    }

    pub fn facts(&mut self) -> &mut Facts {
        let scope = self.scope.name.clone();
        self.collected.facts.entry(scope).or_default()
    }

    pub fn cannot_read(&mut self, reason: String) {
        self.collected.cannot_read(&self.name, reason);
    }

    /// Takes an object or a list. `list` is what is known of the list that it is in. It fails if no
    /// more can be kept.
    pub fn take(&mut self, mut value: Value, list: &Value, line: u64) -> Result<()> {
        if let Some(Value::Array(inner)) = value.get_mut("items") {
            for item in std::mem::take(inner) {
                self.take(item, &value, line)?;
            }
            return Ok(());
        }
        let is_checked = is_read_whole(group_of(text(&value["apiVersion"])), text(&value["kind"]));
        if is_checked && !value["metadata"]["name"].is_string() && !value["status"].is_null() {
            self.cannot_read(format!("the object at line {line} has no metadata.name"));
            return Ok(());
        }
        if !value["metadata"].is_object() {
            let version = Version::find_in(text(&value["info"]["gitVersion"]));
            self.facts().version = self.facts().version.or(version);
            return Ok(());
        }
        if text(&value["kind"]).is_empty()
            && let Some((api_version, kind)) = guess_kind(&value, list, &self.name)
        {
            value["apiVersion"] = api_version.into();
            value["kind"] = kind.into();
        }
        // `kubectl cluster-info dump` has a folder for each namespace.
        let namespace = text(&value["metadata"]["namespace"]);
        let path = &*self.scope.name;
        let (above, folder) = path.rsplit_once('/').unwrap_or(("", path));
        if !self.scope.is_whole && !namespace.is_empty() && folder == namespace {
            self.scope.name = above.into();
        }
        self.note_times(&value);
        self.scan_messages(&value, line);
        let Some(object) = Object::new(&value, &self.name, line) else {
            return Ok(());
        };
        if !object.is_well_formed() {
            let reason = format!("{object} at line {line} has a field of the wrong type");
            self.cannot_read(reason);
        }
        if self.shared.weight.fetch_add(object.weight(), Relaxed) >= MOST_WEIGHT {
            bail!("there are too many objects to keep; give it a part of the dump");
        }
        self.collected.objects.push((self.scope.clone(), object));
        Ok(())
    }

    /// Heartbeats and renewals are written all the time, so they are close to the time of the dump.
    fn note_times(&mut self, value: &Value) {
        let mut note = |time: &Value, is_close| {
            if let Some(Ok(time)) = time.as_str().map(str::parse) {
                self.facts().saw_time(time, is_close);
            }
        };
        note(&value["metadata"]["creationTimestamp"], false);
        note(&value["lastTimestamp"], false);
        note(&value["spec"]["renewTime"], true);
        for condition in items(&value["status"]["conditions"]) {
            note(&condition["lastTransitionTime"], false);
            note(&condition["lastHeartbeatTime"], true);
        }
    }

    /// Controllers put their errors in conditions and Events too.
    fn scan_messages(&mut self, value: &Value, line: u64) {
        let kind = text(&value["kind"]);
        let mut messages: Vec<_> = items(&value["status"]["conditions"]).iter().collect();
        if kind == "Event" {
            messages.push(value);
        }
        let mut scanner = Scanner::new(self.shared.catalogue);
        for message in messages {
            let reason = text(&message["reason"]);
            let words = format!("{reason}: {}", text(&message["message"]));
            scanner.line(words.as_bytes(), line);
        }
        let name = text(&value["metadata"]["name"]);
        let source = format!("{kind} {name} in {}", self.name);
        self.collected.matches.extend(scanner.finish(&source));
    }
}
