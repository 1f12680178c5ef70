//! Making the command that joins a machine.

use anyhow::Result;
use askama::Template;
use windlass_actions::token::{self, Terms};
use windlass_actions::words::duration;
use windlass_api::joining::Invitation;

use super::action::{Action, Done, Offer, Plan};
use super::form::{Control, Field, Form, Values};
use super::host::Marks;
use crate::html::{Answer, Page, Section, parts};
use crate::visit::{Right, Visitor};

const TITLE: &str = "Add hosts";

#[derive(Clone, Copy)]
pub(crate) struct Join;

#[derive(Template)]
#[template(path = "joining.html")]
struct Joining {
    invitation: Invitation,
    command: String,
}

impl Action for Join {
    fn offer(&self) -> Offer {
        Offer {
            label: TITLE,
            address: "/join".into(),
            right: Some(Right::to_invite()),
            is_destructive: false,
        }
    }

    async fn form(&self, _: &Visitor) -> Answer<Form> {
        let ttl = Field::new("ttl", "Works for", Control::Line)
            .required()
            .read_by(duration);
        let approve = Field::new("approve", "Approve them at once", Control::Tick);
        let form = Form::new(TITLE, Section::Hosts, Section::Hosts.address())
            .intro("This makes a command that turns a machine into a host of this hub.")
            .with(Field::new("uses", "Machines", Control::Number(1..=10_000)).starting_with(1))
            .with(ttl.starting_with("1h").hint("Such as `90m` or `48h`."));
        Ok(Marks::add_fields(form)
            .with(approve.hint("Otherwise each waits for you on the page of hosts.")))
    }

    async fn plan(&self, visitor: &Visitor, values: &Values) -> Result<Plan> {
        let marks = Marks::read(values)?;
        let flags = marks.flags();
        let terms = Terms {
            is_for_hub: false,
            ttl: values.read("ttl", duration)?,
            uses: values.parse("uses")?,
            approve: values.is_ticked("approve"),
            labels: marks.labels,
            namespaces: marks.namespaces,
        };
        let ttl = format!("{:#}", jiff::SignedDuration::try_from(terms.ttl)?).replace(' ', "");
        let mut command = format!(
            "windlass token create --ttl {ttl} --uses {}{flags}",
            terms.uses
        );
        command.extend(terms.approve.then_some(" --approve"));
        let mut notes = vec![format!(
            "A token is created that works for {ttl}, for {} of your machines.",
            terms.uses
        )];
        if terms.approve {
            notes.push(
                "Whoever has it can add a host that is given work, and with that a cluster's keys."
                    .into(),
            );
        }
        let connection = visitor.connection(None).await?;
        let deed = async move {
            let (invitation, command) = token::create(&connection, terms).await?;
            Ok(Done::Show(Page::new(
                TITLE,
                Section::Hosts,
                Joining {
                    invitation,
                    command,
                },
            )))
        };
        Ok(Plan {
            notes,
            ..Plan::new("Make the command", command, deed)
        })
    }
}
