//! Who is signed in. A user sees and ends their own sessions, and an administrator everyone's.

use anyhow::Result;
use askama::Template;
use axum::extract::Path;
use axum::response::Redirect;
use jiff::Timestamp;
use windlass_api::Uid;

use super::facts::listed;
use super::heading::{Heading, list_page};
use crate::entrance::sessions::{Method, Session};
use crate::html::parts::{stacked, text, when};
use crate::html::{Answer, Html, Section, Table};
use crate::visit::{Right, Visitor};

#[derive(Template)]
#[template(path = "parts/end_session.html")]
struct End<'a> {
    session: &'a Session,
}

async fn within_reach(visitor: &Visitor) -> Result<Vec<Session>> {
    let mut sessions = visitor.console.entrance.sessions.all(Timestamp::now());
    if !visitor.may(&Right::to_do_anything()).await? {
        sessions.retain(|session| session.user.name == visitor.session.user.name);
    }
    Ok(sessions)
}

pub(crate) async fn show(visitor: Visitor) -> Answer {
    let mut table = Table::new("sessions", ["User", "Signed in by", "Began", "Ends", ""]);
    for session in within_reach(&visitor).await?.iter().rev() {
        let method = match session.method {
            Method::Link => "A one-time link",
            Method::Oidc => "Single sign-on",
        };
        let this = if session.id == visitor.session.id {
            "this browser"
        } else {
            ""
        };
        let groups = session.user.groups.iter().filter(|group| {
            *group != "system:authenticated" && !group.starts_with("windlass:credential:")
        });
        let cells = [
            stacked(text(&session.user.name), listed(groups)),
            stacked(text(method), this),
            when(&session.began),
            when(&session.expires),
            Html::of(End { session }),
        ];
        table.add(session.id, cells);
    }
    let heading = Heading::of(
        Section::Sessions,
        "Ending one signs that browser out within seconds.",
    );
    Ok(list_page(
        Section::Sessions,
        heading,
        Html::default(),
        Html::of(table),
    ))
}

pub(crate) async fn end(visitor: Visitor, Path(id): Path<Uid>) -> Answer<Redirect> {
    if let Some(session) = within_reach(&visitor)
        .await?
        .iter()
        .find(|session| session.id == id)
    {
        visitor.console.entrance.sessions.end(id);
        visitor.replace_outcome(Some(format!(
            "A session of {} has been ended.",
            session.user.name
        )));
    }
    Ok(Redirect::to(&Section::Sessions.address()))
}
