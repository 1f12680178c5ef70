//! Deleting an object, and all that it owns.

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use windlass_actions::delete;
use windlass_api::objects::{Object, Part};
use windlass_api::{ABANDON, Kind, Subject};

use super::action::{Action, Done, Offer, Plan, as_stored, windlass};
use super::form::{Control, Field, Form, Values};
use crate::html::{Answer, Section, address};
use crate::visit::{Right, Visitor};

#[derive(Clone)]
pub(crate) struct Delete(pub Subject);

impl Delete {
    pub const KINDS: [Kind; 9] = [
        Kind::Cluster,
        Kind::NodePool,
        Kind::NodePolicy,
        Kind::Addon,
        Kind::Backup,
        Kind::Machine,
        Kind::Host,
        Kind::Network,
        Kind::Release,
    ];
}

/// What is lost, where a forecast does not say.
fn loss(object: &Object) -> Option<&'static str> {
    Some(match object {
        Object::Cluster(_) => "Its data and its local volumes are deleted. Its backups outlive it.",
        Object::NodePool(_) => "The local volumes on its workers are deleted.",
        Object::Machine(_) => "Its owner then makes another.",
        Object::Addon(_) => "Its objects are deleted from each cluster that has it.",
        Object::Backup(_) => "Its file is deleted too.",
        Object::Host(host) if host.spec.provider.is_joined() => {
            "It is revoked at once, and is not wiped. To move its work away first, retire it instead."
        }
        _ => return None,
    })
}

/// The page from which its going can be watched.
fn page_above(object: &Object) -> String {
    match (object, object.owner()) {
        (Object::Backup(backup), _)
            if backup
                .status
                .as_ref()
                .is_some_and(|status| status.expires.is_none()) =>
        {
            address::below(&backup.cluster_subject(), "backups")
        }
        (_, Some(owner)) => address::of(&owner.subject()),
        _ => Section::of(object.subject().kind).address(),
    }
}

impl Action for Delete {
    fn offer(&self) -> Offer {
        Offer::below(&self.0, "delete", "Delete", Right::on("delete", &self.0)).destructive()
    }

    async fn form(&self, _: &Visitor) -> Answer<Form> {
        let form = Form::about(&self.0, "Delete");
        if ![Kind::Cluster, Kind::NodePool, Kind::Machine, Kind::Host].contains(&self.0.kind) {
            return Ok(form);
        }
        let abandon = Field::new("abandon", "Abandon hosts that do not answer", Control::Tick);
        let hint =
            "Each is wiped if it returns. A VM that vCenter does not destroy is left running.";
        Ok(form.with(abandon.hint(hint).rare()))
    }

    async fn plan(&self, visitor: &Visitor, values: &Values) -> Result<Plan> {
        let subject = self.0.clone();
        let mut object = visitor.objects().get(&subject).context("it is gone")?;
        let (reference, abandon) = (object.reference(), values.is_ticked("abandon"));
        let connection = visitor.connection(None).await?;
        delete::check(
            &connection,
            visitor.objects(),
            std::slice::from_ref(&reference),
            abandon,
        )
        .await?;

        let metadata = object.metadata_mut();
        metadata.deletion_timestamp = Some(Time(Timestamp::now()));
        let mut command = format!("{} delete {subject}", windlass(&subject));
        if abandon {
            metadata
                .annotations
                .get_or_insert_default()
                .insert(ABANDON.into(), "true".into());
            command += " --abandon";
        }
        // A forecast leaves backups out.
        let changes = if subject.kind == Kind::Backup {
            vec![]
        } else {
            vec![as_stored(&object)?]
        };
        let (view, above) = (visitor.view.clone(), page_above(&object));
        let deed = async move {
            delete::delete(&connection, &view.snapshot.objects, &reference, abandon).await?;
            Ok(Done::Leave(above, format!("{subject} is being deleted.")))
        };
        Ok(Plan {
            changes,
            notes: Vec::from_iter(loss(&object).map(String::from)),
            name: Some(self.0.key.name.clone()),
            destroys: true,
            ..Plan::new("Delete", command, deed)
        })
    }
}
