//! Inviting machines to join.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use windlass_api::joining::{Invitation, Token};
use windlass_api::{Name, Uid};
use windlass_client::invitations;
use windlass_pki::keys::Claims;

use crate::connection::Connection;

/// What a token allows.
pub struct Terms {
    /// How long it works.
    pub ttl: Duration,
    /// How many machines may join with it.
    pub uses: NonZeroUsize,
    /// Whether they are approved at once.
    pub approve: bool,
    /// The labels of their Hosts.
    pub labels: BTreeMap<String, String>,
    /// The namespaces that they are kept for.
    pub namespaces: Vec<Name>,
    /// Whether they become hubs, and not hosts.
    pub is_for_hub: bool,
}

/// Whether no machine can join with it any more, because of its age.
pub fn has_expired(invitation: &Invitation) -> bool {
    invitation.expires <= Timestamp::now()
}

/// Stores a new token's terms, and forgets the tokens that have expired. It also returns the command that joins a machine.
pub async fn create(connection: &Connection, terms: Terms) -> Result<(Invitation, String)> {
    for earlier in invitations::list(&connection.client).await? {
        if has_expired(&earlier) {
            invitations::delete(&connection.client, &earlier).await?;
        }
    }
    let (address, authority) = connection.hub_address()?;
    let token = Token {
        secret: Uid::random(),
        authority: Claims::of_pem(authority)?.key,
    };
    let invitation = Invitation {
        secret: invitations::digest(&token),
        expires: Timestamp::now().checked_add(terms.ttl)?,
        uses: terms.uses.get(),
        approve: terms.approve,
        labels: terms.labels,
        namespaces: terms.namespaces,
        is_for_hub: terms.is_for_hub,
        spent_by: Default::default(),
        enrolled: Default::default(),
    };
    invitations::create(&connection.client, &invitation).await?;
    let verb = if terms.is_for_hub { "hub join" } else { "join" };
    let command = format!("windlass {verb} {address} --token {token}");
    Ok((invitation, command))
}
