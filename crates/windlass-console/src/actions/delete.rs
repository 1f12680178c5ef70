//! Deleting an object, and all that it owns.

use anyhow::{Context, Result};
use windlass_actions::delete;
use windlass_api::objects::Object;
use windlass_api::{Kind, Subject};

use super::action::{Action, Done, Offer, Plan, as_stored, windlass};
use super::form::{Control, Field, Form, Values};
use crate::html::{Answer, Section, address};
use crate::visit::{Right, Visitor};

#[derive(Clone)]
pub(crate) struct Delete(pub Subject);

impl Delete {
    pub const KINDS: [Kind; 10] = [
        Kind::Cluster,
        Kind::ClusterTemplate,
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
        Object::Cluster(_) => {
            "Its data and its local volumes are deleted. Its backups outlive it; the automatic ones on the hub for a week, unless `keepAfterDeletionSeconds` says otherwise."
        }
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
    match object.owner() {
        Some(owner) => address::of(&owner.subject()),
        None => Section::of(object.subject().kind).address(),
    }
}

impl Action for Delete {
    fn offer(&self) -> Offer {
        Offer::below(&self.0, "delete", "Delete", Right::on("delete", &self.0)).destructive()
    }

    async fn form(&self, _: &Visitor) -> Answer<Form> {
        let mut form = Form::about(&self.0, "Delete");
        if [Kind::Cluster, Kind::NodePool].contains(&self.0.kind) {
            form.alternative = Some(("Edit its protection", address::below(&self.0, "edit")));
        }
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
        let object = visitor.objects().get(&subject).context("it is gone")?;
        let (reference, abandon) = (object.reference(), values.is_ticked("abandon"));
        let connection = visitor.connection(None).await?;
        delete::check(
            &connection,
            visitor.objects(),
            std::slice::from_ref(&reference),
            abandon,
            || (),
        )
        .await?;

        let object = delete::as_deleted(visitor.objects(), object, abandon);
        let mut command = format!("{} delete {subject}", windlass(&subject));
        command.extend(abandon.then_some(" --abandon"));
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
