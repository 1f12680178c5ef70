//! `logs`: the end of a component's log, without SSH.

use anyhow::Result;
use windlass_agent::supervisor::logs;
use windlass_api::Kind;
use windlass_api::operator::LogQuery;
use windlass_api::protocol::Component;
use windlass_system::tls::send;

use crate::arguments::Logs;
use crate::output::print;
use crate::session::{Place, path};

pub async fn run(
    place: Place,
    Logs {
        machine,
        component,
        tail,
        ..
    }: Logs,
) -> Result<()> {
    let lines: Vec<String> = match machine.zip(component) {
        None => logs::tail(&logs::path(&place.home.store(), Component::Hub), tail)?,
        Some((machine, component)) => {
            let (session, subject) = (place.open().await?, place.subject(Kind::Machine, &machine));
            session.get(&subject).await?;
            send(session.hub()?.get(&path(&subject, "log")).query(&LogQuery {
                component,
                lines: tail,
            }))
            .await?
            .json()
            .await?
        }
    };
    lines.into_iter().for_each(print);
    Ok(())
}
