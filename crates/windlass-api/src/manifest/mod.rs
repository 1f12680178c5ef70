//! Reading users' manifests. A file is accepted whole or refused whole, with the line of every problem.

mod document;
mod schema;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fmt;
use std::io::Read;

use document::Document;
pub use document::{LARGEST, Problem};
use schema::KINDS;
use serde_json::Value;

use crate::addon_manifests::drop_stored_fields;
pub use crate::addon_manifests::{Unreadable, chart_objects, cluster_objects, hook_events};
use crate::objects::{Flaw, Object};
use crate::{API_VERSION, Kind, Name, closest};

const MOST_SHOWN: usize = 20;

/// The objects of one file, each of them valid.
#[derive(Debug)]
pub struct Manifest {
    file: String,
    /// In the file's order.
    pub entries: Vec<Entry>,
}

/// One object of a manifest.
#[derive(Debug)]
pub struct Entry {
    /// The object, with defaults filled in.
    pub object: Object,
    document: Document,
}

/// Why a manifest was refused.
#[derive(Debug, thiserror::Error)]
pub struct Refusal {
    file: String,
    problems: Vec<Problem>,
}

impl Refusal {
    /// Each thing that is wrong.
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for Problem { line, flaw } in self.problems.iter().take(MOST_SHOWN) {
            let line = line.map(|line| format!(":{line}")).unwrap_or_default();
            let field = if flaw.field.is_empty() {
                String::new()
            } else {
                format!("{}: ", flaw.field.escape_debug())
            };
            writeln!(
                f,
                "{}{line}: {field}{}\n  Fix: {}",
                self.file, flaw.problem, flaw.fix
            )?;
        }
        if self.problems.len() > MOST_SHOWN {
            writeln!(f, "and {} more problems", self.problems.len() - MOST_SHOWN)?;
        }
        write!(f, "Nothing was changed.")
    }
}

impl Entry {
    /// The fields that the user wrote, less those that belong to the store.
    pub fn written(&self) -> &Value {
        &self.document.value
    }
}

impl Manifest {
    /// Reads YAML or JSON. Objects that name no namespace go in `namespace`, or else in `default`.
    pub fn read(
        file: &str,
        input: std::io::Result<impl Read>,
        namespace: Option<&Name>,
    ) -> Result<Self, Refusal> {
        let refuse = |problems| Refusal {
            file: file.into(),
            problems,
        };
        let documents = document::read(input).map_err(|problem| refuse(vec![problem]))?;
        let mut entries = Vec::<Entry>::new();
        // Only an object in the same place, or another Network, can clash with one.
        let mut rivals = HashMap::<_, Vec<usize>>::new();
        let mut problems = Vec::new();
        for mut document in documents {
            match interpret(&mut document.value, namespace) {
                Ok(object) => {
                    let place = Some(object.subject()).filter(|it| it.kind != Kind::Network);
                    let rivals = rivals.entry(place).or_default();
                    let clash = rivals.iter().find_map(|&it| clash(&object, &entries[it]));
                    rivals.push(entries.len());
                    problems.extend(clash.map(|flaw| document.locate(flaw)));
                    entries.push(Entry { object, document });
                }
                Err(flaws) => problems.extend(flaws.into_iter().map(|flaw| document.locate(flaw))),
            }
        }
        if entries.is_empty() && problems.is_empty() {
            problems.push(Problem::of_file(
                "holds no objects",
                "write a Cluster, ClusterTemplate, NodePool, NodePolicy, Addon, Network or Release in it",
            ));
        }
        problems.sort_by_key(|problem| problem.line);
        if problems.is_empty() {
            Ok(Self {
                file: file.into(),
                entries,
            })
        } else {
            Err(refuse(problems))
        }
    }

    /// Refuses the manifest for flaws that show only against the store, each with the entry that it is in.
    pub fn check<'a>(
        &self,
        flaws: impl IntoIterator<Item = (&'a Entry, Flaw)>,
    ) -> Result<(), Refusal> {
        let problems: Vec<_> = flaws
            .into_iter()
            .map(|(entry, flaw)| entry.document.locate(flaw))
            .collect();
        if problems.is_empty() {
            Ok(())
        } else {
            Err(Refusal {
                file: self.file.clone(),
                problems,
            })
        }
    }
}

fn clash(object: &Object, earlier: &Entry) -> Option<Flaw> {
    match (object, &earlier.object) {
        (this, that) if this.subject() == that.subject() => Some(Flaw::new(
            "metadata.name",
            format!(
                "{} is also defined on line {}",
                this.subject(),
                earlier.document.line_of("metadata.name")
            ),
            "remove or rename one of them",
        )),
        (Object::Network(this), Object::Network(that)) => this.clash_with(that),
        _ => None,
    }
}

fn interpret(value: &mut Value, namespace: Option<&Name>) -> Result<Object, Vec<Flaw>> {
    let kind = kind_of(value).map_err(|flaw| vec![flaw])?;
    drop_stored_fields(
        value,
        &[
            "uid",
            "resourceVersion",
            "generation",
            "creationTimestamp",
            "managedFields",
            "finalizers",
        ],
    );
    let flaws = schema::check(kind, value);
    if !flaws.is_empty() {
        return Err(flaws);
    }
    place(kind, value, namespace).map_err(|flaw| vec![flaw])?;
    let object = Object::from_json(kind, value).map_err(|error| vec![schema::explain(&error)])?;
    let flaws = object.flaws();
    if flaws.is_empty() {
        Ok(object)
    } else {
        Err(flaws)
    }
}

fn kind_of(value: &Value) -> Result<Kind, Flaw> {
    let choices = "write Cluster, ClusterTemplate, NodePool, NodePolicy, Addon, Network or Release";
    if !value.is_object() {
        return Err(Flaw::new(
            "",
            "is not an object",
            "start it with `apiVersion:` and `kind:`",
        ));
    }
    if value["apiVersion"] != API_VERSION {
        let problem = match value.get("apiVersion") {
            Some(other) => format!("{} is not Windlass's", schema::show(other)),
            None => "is missing".into(),
        };
        return Err(Flaw::new(
            "apiVersion",
            problem,
            format!("write {API_VERSION}; other objects are for kubectl"),
        ));
    }
    let written = value["kind"]
        .as_str()
        .ok_or_else(|| Flaw::new("kind", "is missing", choices))?;
    KINDS
        .into_iter()
        .find(|kind| kind.as_str() == written)
        .ok_or_else(|| {
            let near = closest(written, KINDS.map(Kind::as_str))
                .map(|near| format!("did you mean {near}?"));
            let problem = format!(
                "{} is not a kind that users write",
                schema::show(&value["kind"])
            );
            Flaw::new("kind", problem, near.unwrap_or(choices.into()))
        })
}

fn place(kind: Kind, value: &mut Value, asked: Option<&Name>) -> Result<(), Flaw> {
    let Some(metadata) = value["metadata"].as_object_mut() else {
        return Ok(());
    };
    let written = metadata
        .remove("namespace")
        .and_then(|written| written.as_str().map(String::from));
    match (written, asked) {
        _ if !kind.is_namespaced() => {}
        (Some(written), Some(asked)) if written != asked.as_str() => {
            let problem = format!("is {written}, but the command says {asked}");
            return Err(Flaw::new(
                "metadata.namespace",
                problem,
                "leave out `-n`, or make them agree",
            ));
        }
        (written, _) => {
            let namespace = written.unwrap_or_else(|| asked.map_or("default", Name::as_str).into());
            metadata.insert("namespace".into(), namespace.into());
        }
    }
    Ok(())
}
