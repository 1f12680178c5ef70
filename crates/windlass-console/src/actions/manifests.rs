//! What creating, editing and scaling share: each writes a manifest, as `windlass apply` does.

use anyhow::Result;
use tokio::sync::Semaphore;
use windlass_actions::edit::{self, Original, Written};
use windlass_actions::manifest::{self, Intent};
use windlass_actions::words::namespace_flag;
use windlass_api::manifest::Manifest;
use windlass_api::{Digest, Kind, Name, Subject};

use super::action::{Done, Plan, Text};
use super::form::{Field, Mistake, Values};
use crate::visit::Visitor;

const VERSION: &str = "version";

/// Objects that name no namespace go in `namespace`. This runs in the hub, so it takes less than `windlass apply` does.
async fn read(text: String, namespace: Option<Name>) -> Result<Manifest> {
    static TURN: Semaphore = Semaphore::const_new(1);
    let too_large = || {
        Mistake::at(
            "yaml",
            "The console takes 256 KiB and 100 objects. For more, use `windlass apply`.",
        )
    };
    if text.len() > 256 << 10 {
        return Err(too_large());
    }
    let turn = TURN.acquire().await?;
    let reading = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        Manifest::read("the manifest", Ok(text.as_bytes()), namespace.as_ref())
    });
    let manifest = reading.await??;
    if manifest.entries.len() > 100 {
        return Err(too_large());
    }
    Ok(manifest)
}

/// The object that a manifest is about: its first Cluster, or else its first object.
fn main_subject(manifest: &Manifest) -> Subject {
    let mut subjects = manifest.entries.iter().map(|entry| entry.object.subject());
    let cluster = subjects.find(|subject| subject.kind == Kind::Cluster);
    cluster.unwrap_or_else(|| manifest.entries[0].object.subject())
}

async fn plan(
    visitor: &Visitor,
    manifest: Manifest,
    intent: Intent,
    verb: &str,
    command: String,
) -> Result<Plan> {
    let connection = visitor.connection(None).await?;
    let subnet = visitor.console.backend.subnet();
    let changes = manifest::check(
        &connection,
        visitor.objects(),
        subnet,
        &manifest,
        &intent,
        || (),
    )
    .await?;
    let subject = main_subject(&manifest);
    let (name, outcome) = match intent {
        Intent::Create => (None, format!("{subject} has been created.")),
        _ => (
            Some(subject.key.name.clone()),
            format!("{subject} has been changed."),
        ),
    };
    let deed = async move {
        manifest::apply(&connection, &manifest, &intent, |_, _| {}).await?;
        Ok(Done::Watch(subject, outcome))
    };
    Ok(Plan {
        changes,
        name,
        ..Plan::new(verb, command, deed)
    })
}

/// The plan for creating the objects in `text`.
pub(super) async fn create(
    visitor: &Visitor,
    text: String,
    namespace: Option<Name>,
) -> Result<Plan> {
    let flag = namespace_flag(namespace.as_ref());
    let manifest = read(text.clone(), namespace).await?;
    let command = format!(
        "windlass{flag} apply -f {}.yaml",
        main_subject(&manifest).key.name
    );
    let plan = plan(visitor, manifest, Intent::Create, "Create", command).await?;
    Ok(Plan {
        text: Some(Text::New(text)),
        ..plan
    })
}

/// An object as the store has it now.
pub(super) struct Present {
    subject: Subject,
    pub written: Written,
    version: Digest,
}

impl Present {
    pub async fn read(visitor: &Visitor, subject: &Subject) -> Result<Self> {
        let connection = visitor.connection(subject.key.namespace.as_ref()).await?;
        let stored = connection.get(subject).await?;
        Ok(Self {
            subject: subject.clone(),
            written: Written::of(subject, &stored),
            version: edit::version(subject, &stored),
        })
    }

    pub fn yaml(&self) -> Result<String> {
        Ok(serde_saphyr::to_string(&self.written)?)
    }

    /// What a form keeps, to tell later whether the object has been changed.
    pub fn version_field(&self) -> Field {
        Field::hidden(VERSION, self.version)
    }

    /// The plan for putting `after` in its place, if it still has the version in `values`.
    pub async fn replace(
        &self,
        visitor: &Visitor,
        values: &Values,
        after: String,
        verb: &str,
        command: String,
    ) -> Result<Plan> {
        let original = Original {
            subject: self.subject.clone(),
            version: values.parse(VERSION)?,
        };
        let manifest = read(after.clone(), self.subject.key.namespace.clone()).await?;
        let plan = plan(visitor, manifest, Intent::Replace(original), verb, command).await?;
        let text = Some(Text::Changed {
            before: self.yaml()?,
            after,
        });
        Ok(Plan { text, ..plan })
    }
}
