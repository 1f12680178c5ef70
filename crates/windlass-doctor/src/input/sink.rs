//! Where the objects of one file go, and which cluster they are of.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::Value;
use windlass_api::Version;

use super::Shared;
use crate::Catalogue;
use crate::harvest::{Facts, Harvest, Scope};
use crate::known::Scanner;
use crate::object::{Object, group_of, is_read_whole, items, text};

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

pub(super) struct Sink<'a> {
    shared: Shared<'a>,
    pub harvest: &'a mut Harvest,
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
    let start = folders
        .iter()
        .rposition(|it| it.starts_with("hostedcluster-") || it.starts_with("must-gather"))
        .unwrap_or(0);
    let in_artifacts = folders
        .windows(3)
        .rposition(|it| it[0] == "clusters" && it[2] == "resources")
        .map(|at| at + 2);
    let top = (start..folders.len()).find(is_top).or(in_artifacts);
    let length = folders[..top.unwrap_or(folders.len())]
        .iter()
        .map(|folder| folder.len() + 1)
        .sum::<usize>();
    Scope {
        name: file[..length.saturating_sub(1)].into(),
        is_whole: top.is_some(),
    }
}

fn is_checked(object: &Value) -> bool {
    is_read_whole(group_of(text(&object["apiVersion"])), text(&object["kind"]))
}

impl<'a> Sink<'a> {
    pub fn new(shared: Shared<'a>, harvest: &'a mut Harvest, name: &str) -> Self {
        Self {
            shared,
            harvest,
            name: name.into(),
            scope: scope_of(name),
        }
    }

    pub fn of_cluster(shared: Shared<'a>, harvest: &'a mut Harvest, name: &str) -> Self {
        Self {
            shared,
            harvest,
            name: name.into(),
            scope: Scope {
                name: name.into(),
                is_whole: true,
            },
        }
    }

    pub fn catalogue(&self) -> &'a Catalogue {
        self.shared.catalogue
    }

    pub fn facts(&mut self) -> &mut Facts {
        self.harvest
            .facts
            .entry(self.scope.name.clone())
            .or_default()
    }

    /// Takes an object or a list. `list` is what is known of the list that it is in. It fails if no more can be kept.
    pub fn take(&mut self, mut value: Value, list: &Value, line: u64) -> Result<()> {
        if let Some(Value::Array(inner)) = value
            .get_mut("items")
            .filter(|it| it.is_array())
            .map(Value::take)
        {
            return inner
                .into_iter()
                .try_for_each(|item| self.take(item, &value, line));
        } else if is_checked(&value)
            && !value["metadata"]["name"].is_string()
            && !value["status"].is_null()
        {
            self.harvest.cannot_read(
                &self.name,
                format!("the object at line {line} has no metadata.name"),
            );
            return Ok(());
        } else if !value["metadata"].is_object() {
            let version = Version::find_in(text(&value["info"]["gitVersion"]));
            self.facts().version = self.facts().version.or(version);
            return Ok(());
        }
        self.name_kind(&mut value, list);
        // `kubectl cluster-info dump` has a folder for each namespace.
        let own_folder = format!("/{}", text(&value["metadata"]["namespace"]));
        let above = self
            .scope
            .name
            .strip_suffix(&own_folder)
            .or(Some("").filter(|_| own_folder[1..] == *self.scope.name));
        if let Some(above) = above.filter(|_| !self.scope.is_whole && own_folder.len() > 1) {
            self.scope.name = above.into();
        }
        self.note_times(&value);
        let object = Object::new(&value, &self.name, line);
        self.scan_messages(&value, line);
        if let Some(object) = object {
            if !object.is_well_formed() {
                self.harvest.cannot_read(
                    &self.name,
                    format!("{object} at line {line} has a field of the wrong type"),
                );
            }
            let weight = self.shared.weight.fetch_add(object.weight(), Relaxed);
            ensure!(
                weight < MOST_WEIGHT,
                "there are too many objects to keep; give it a part of the dump"
            );
            self.harvest.objects.push((self.scope.clone(), object));
        }
        Ok(())
    }

    fn name_kind(&self, value: &mut Value, list: &Value) {
        let of_list = text(&list["kind"])
            .strip_suffix("List")
            .filter(|kind| !kind.is_empty());
        let mut names = self
            .name
            .rsplit(['/', '!'])
            .take(2)
            .filter_map(|part| part.split('.').next());
        let of_file = || {
            names
                .find_map(|name| PLURALS.iter().find(|it| it.0 == name))
                .map(|it| (it.1, it.2))
        };
        let shapes = [("containerStatuses", "Pod"), ("nodeInfo", "Node")];
        let of_shape = shapes
            .into_iter()
            .find(|(field, _)| !value["status"][field].is_null())
            .map(|it| ("v1", it.1));
        if text(&value["kind"]).is_empty()
            && let Some((api_version, kind)) = of_list
                .map(|kind| (text(&list["apiVersion"]), kind))
                .or_else(of_file)
                .or(of_shape)
        {
            (value["apiVersion"], value["kind"]) = (api_version.into(), kind.into());
        }
    }

    fn note_times(&mut self, value: &Value) {
        let conditions = items(&value["status"]["conditions"]);
        let rare = conditions
            .iter()
            .map(|it| &it["lastTransitionTime"])
            .chain([&value["metadata"]["creationTimestamp"]]);
        let frequent = conditions
            .iter()
            .map(|it| &it["lastHeartbeatTime"])
            .chain([&value["spec"]["renewTime"]]);
        let times = rare
            .chain([&value["lastTimestamp"]])
            .map(|it| (it, false))
            .chain(frequent.map(|it| (it, true)));
        for (time, is_close) in times.filter_map(|(time, is_close)| {
            Some((time.as_str()?.parse::<Timestamp>().ok()?, is_close))
        }) {
            self.facts().saw_time(time, is_close);
        }
    }

    /// Controllers put their errors in conditions and Events too.
    fn scan_messages(&mut self, value: &Value, line: u64) {
        let event = Some(value).filter(|value| value["kind"] == "Event");
        let mut messages = items(&value["status"]["conditions"])
            .iter()
            .chain(event)
            .peekable();
        if messages.peek().is_some() {
            let mut scanner = Scanner::new(self.shared.catalogue);
            messages.for_each(|it| {
                scanner.line(
                    format!("{}: {}", text(&it["reason"]), text(&it["message"])).as_bytes(),
                    line,
                )
            });
            let place = format!(
                "{} {} in {}",
                text(&value["kind"]),
                text(&value["metadata"]["name"]),
                self.name
            );
            self.harvest.sightings.extend(scanner.finish(&place));
        }
    }
}
