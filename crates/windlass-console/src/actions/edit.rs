//! Editing an object's YAML.

use anyhow::Result;
use windlass_api::{Kind, Subject};

use super::action::{Action, Offer, Plan, kubectl};
use super::form::{Control, Field, Form, Values};
use super::manifests::Present;
use crate::html::Answer;
use crate::visit::{Right, Visitor};

#[derive(Clone)]
pub(crate) struct Edit(pub Subject);

impl Edit {
    /// Those that users write, and that can change.
    pub const KINDS: [Kind; 6] = [
        Kind::Cluster,
        Kind::ClusterTemplate,
        Kind::NodePool,
        Kind::NodePolicy,
        Kind::Addon,
        Kind::Network,
    ];
}

impl Action for Edit {
    fn offer(&self) -> Offer {
        Offer::below(&self.0, "edit", "Edit", Right::on("update", &self.0))
    }

    async fn form(&self, visitor: &Visitor) -> Answer<Form> {
        let present = Present::read(visitor, &self.0).await?;
        let yaml = Field::new("yaml", "Manifest", Control::Yaml).starting_with(present.yaml()?);
        let hint = "A field that you remove goes back to its default.";
        Ok(Form::about(&self.0, "Edit")
            .with(yaml.hint(hint))
            .with(present.version_field()))
    }

    async fn plan(&self, visitor: &Visitor, values: &Values) -> Result<Plan> {
        let command = format!("{} edit {}", kubectl(&self.0), self.0);
        let present = Present::read(visitor, &self.0).await?;
        present
            .replace(visitor, values, values.raw("yaml").into(), "Save", command)
            .await
    }
}
