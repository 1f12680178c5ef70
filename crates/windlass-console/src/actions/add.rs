//! Giving a cluster another pool, an add-on or a policy.

use anyhow::Result;
use serde_json::json;
use windlass_actions::edit::Written;
use windlass_api::objects::Part;
use windlass_api::{Kind, Meta, Subject};

use super::action::{Action, Offer, Plan};
use super::form::{Control, Field, Form, Values};
use super::manifests;
use crate::html::Answer;
use crate::visit::{Right, Visitor};

#[derive(Clone)]
pub(crate) struct Add(pub Subject);

impl Action for Add {
    fn offer(&self) -> Offer {
        let right = Right::to("create", Kind::NodePool, self.0.key.namespace.as_ref());
        Offer::below(&self.0, "add", "Add a pool or add-on", right)
    }

    async fn form(&self, visitor: &Visitor) -> Answer<Form> {
        let cluster = visitor.cluster(&self.0).await?;
        let pool = Subject::new(
            Kind::NodePool,
            self.0.key.namespace.as_ref(),
            &format!("{}-more", cluster.name()).parse()?,
        );
        let sibling = visitor
            .objects()
            .pools
            .values()
            .find(|pool| pool.cluster_subject() == self.0);
        let hosts = sibling.map_or(&cluster.spec.control_plane.hosts, |pool| &pool.spec.hosts);
        let spec = json!({"cluster": cluster.name(), "replicas": 1, "hosts": hosts});
        let example = serde_saphyr::to_string(&Written::new(&pool, spec))?;
        let yaml = Field::new("yaml", "Manifest", Control::Yaml).starting_with(example);
        Ok(
            Form::about(&self.0, "Add to")
                .with(yaml.hint("New NodePools, Addons or NodePolicies.")),
        )
    }

    async fn plan(&self, visitor: &Visitor, values: &Values) -> Result<Plan> {
        manifests::create(
            visitor,
            values.raw("yaml").into(),
            self.0.key.namespace.clone(),
        )
        .await
    }
}
