//! Changing how many workers a pool has, or how many replicas a control plane.

use anyhow::{Context, Result};
use serde_json::json;
use windlass_api::{Kind, Subject};

use super::action::{Action, Offer, Plan, kubectl};
use super::form::{Control, Field, Form, Values};
use super::manifests::Present;
use crate::html::Answer;
use crate::visit::{Right, Visitor};

#[derive(Clone)]
pub(crate) struct Scale(pub Subject);

pub(super) fn replicas_field() -> Field {
    let choices = [
        (1, "1"),
        (3, "3, of which one may fail"),
        (5, "5, of which two may fail"),
    ];
    Field::choice("replicas", "Control-plane replicas", choices)
        .filling(&["spec.controlPlane.replicas"])
}

pub(super) fn workers_field() -> Field {
    Field::new("workers", "Workers", Control::Number(0..=5000)).filling(&["spec.replicas"])
}

impl Scale {
    pub const KINDS: [Kind; 2] = [Kind::Cluster, Kind::NodePool];

    /// The form's field, and where its number is in the spec.
    fn field(&self) -> (Field, &'static str) {
        match self.0.kind {
            Kind::Cluster => (replicas_field(), "/controlPlane/replicas"),
            _ => (workers_field(), "/replicas"),
        }
    }

    fn command(&self, count: u32) -> String {
        let (kubectl, subject) = (kubectl(&self.0), &self.0);
        if subject.kind == Kind::NodePool {
            return format!("{kubectl} scale {subject} --replicas {count}");
        }
        let patch = json!({"spec": {"controlPlane": {"replicas": count}}});
        format!("{kubectl} patch {subject} --type merge -p '{patch}'")
    }
}

impl Action for Scale {
    fn offer(&self) -> Offer {
        Offer::below(&self.0, "scale", "Scale", Right::on("update", &self.0))
    }

    async fn form(&self, visitor: &Visitor) -> Answer<Form> {
        let present = Present::read(visitor, &self.0).await?;
        let (field, place) = self.field();
        let count = present
            .written
            .spec
            .pointer(place)
            .context("it has no number of replicas")?;
        Ok(Form::about(&self.0, "Scale")
            .with(field.starting_with(count))
            .with(present.version_field()))
    }

    async fn plan(&self, visitor: &Visitor, values: &Values) -> Result<Plan> {
        let (field, place) = self.field();
        let count: u32 = values.parse(&field.name)?;
        let present = Present::read(visitor, &self.0).await?;
        let mut scaled = present.written.clone();
        let stored = scaled
            .spec
            .pointer_mut(place)
            .context("it has no number of replicas")?;
        let destroys = std::mem::replace(stored, count.into()).as_u64() > Some(count.into());
        let after = serde_saphyr::to_string(&scaled)?;
        let plan = present
            .replace(visitor, values, after, "Scale", self.command(count))
            .await?;
        let is_alone = self.0.kind == Kind::Cluster && count == 1;
        let notes = Vec::from_iter(is_alone.then(|| {
            "With one replica, the cluster's API is down whenever that replica is.".into()
        }));
        Ok(Plan {
            destroys,
            notes,
            ..plan
        })
    }
}
