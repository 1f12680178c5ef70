//! How a machine with a token becomes one more hub.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use windlass_api::hubs::{HubAdmission, HubApplication, MOST_HUBS, Roster, Standing};
use windlass_api::joining::Invitation;
use windlass_client::invitations;
use windlass_client::records::ROSTER;

use super::enrolment::{bad_token, terms_of};
use crate::hub::Hub;
use crate::serve::caller::Caller;
use crate::serve::refusal::{Answer, conflict};

pub(super) async fn admit(
    State(hub): State<Arc<Hub>>,
    caller: Caller,
    Json(application): Json<HubApplication>,
) -> Answer<Json<HubAdmission>> {
    let token = &application.token;
    let terms = terms_of(&hub, token, true).await?;
    let group = hub.group.as_ref();
    let group = group.ok_or_else(|| bad_token("is from before this hub was restored", true))?;
    let standings = group.standings.borrow().clone();
    // A refusal spends no token.
    add(&mut group.roster.borrow().clone(), &application, &standings)?;
    let spender = caller.claims.key;
    let spend = |stored: &mut Invitation| {
        if stored.spent_by.len() < terms.uses {
            stored.spent_by.insert(spender);
        }
    };
    let spent = invitations::edit(&hub.client, token, spend).await?;
    if !spent.is_some_and(|terms| terms.spent_by.contains(&spender)) {
        return Err(bad_token("is used up", true));
    }
    let change = |roster: &mut Roster| add(roster, &application, &standings);
    let roster = ROSTER.edit(&hub.client, change).await?;
    let roster = roster.ok_or_else(|| conflict("the store has lost its list of hubs"))?;
    tracing::info!("the hub at {} joins", application.member.node);
    Ok(Json(HubAdmission {
        keys: group.keys.clone(),
        roster,
    }))
}

fn add(roster: &mut Roster, application: &HubApplication, standings: &[Standing]) -> Answer<()> {
    let member = &application.member;
    let node = member.node;
    let mut nodes = roster.members.iter().map(|other| other.node);
    let answers = |node| standings.iter().any(|it| it.node == node && it.answers);
    let why = if application.binary != roster.build.binary {
        "the hubs run another binary; copy /usr/local/bin/windlass from one of them, and run that"
            .into()
    } else if nodes.clone().any(|other| other == node) {
        format!(
            "there is a hub at {node} already; if that is gone, first run `windlass hub leave {node}` on another"
        )
    } else if roster.members.len() >= MOST_HUBS {
        format!("there are {MOST_HUBS} hubs already, which is the most")
    } else if let Some(away) = nodes.find(|node| !answers(*node)) {
        format!(
            "the hub at {away} does not answer, or is still joining; wait for it, or run `windlass hub leave {away}` on another"
        )
    } else {
        roster.members.push(member.clone());
        return Ok(());
    };
    Err(conflict(why))
}
