//! `token`: invitations for machines.

use anyhow::{Context, Result};
use jiff::Timestamp;
use windlass_api::Uid;
use windlass_api::joining::{Invitation, Token};
use windlass_hub::invitations;
use windlass_system::keys::Claims;

use crate::arguments;
use crate::output::{note, print, table};
use crate::session::{Place, Session};

pub async fn run(Place { home, .. }: Place, command: arguments::Token) -> Result<()> {
    let session = Session::open(&home).await?;
    let (client, now) = (&session.client, Timestamp::now());
    let all = invitations::list(client).await?;
    match command {
        arguments::Token::Create {
            ttl,
            uses,
            approve,
            labels: arguments::Labels { labels, namespaces },
        } => {
            let (address, authority) = session.sign()?;
            let token = Token {
                secret: Uid::random(),
                authority: Claims::of_pem(authority)?.key,
            };
            let (secret, expires, labels) = (
                invitations::digest(&token),
                now.checked_add(ttl)?,
                labels.into_iter().collect(),
            );
            let (spent_by, enrolled) = Default::default();
            invitations::create(
                client,
                &Invitation {
                    secret,
                    expires,
                    uses: uses.get(),
                    approve,
                    labels,
                    namespaces,
                    spent_by,
                    enrolled,
                },
            )
            .await?;
            note(format_args!(
                "{} works until {expires:.0}, for {uses} of your machines. Run this on each:",
                invitations::name(secret)
            ));
            print(format_args!("windlass join {address} --token {token}"));
            for expired in all.iter().filter(|invitation| invitation.expires <= now) {
                invitations::delete(client, expired).await?;
            }
        }
        arguments::Token::List => {
            let row = |it: &Invitation| {
                let labels: Vec<_> = it
                    .labels
                    .iter()
                    .map(|(label, value)| format!("{label}={value}"))
                    .collect();
                let expires = if it.expires <= now {
                    "expired".into()
                } else {
                    format!("{:.0}", it.expires)
                };
                vec![
                    invitations::name(it.secret),
                    expires,
                    format!("{} of {}", it.spent_by.len(), it.uses),
                    it.approve.to_string(),
                    labels.join(","),
                ]
            };
            let headings = ["NAME", "EXPIRES", "USED", "APPROVES", "LABELS"]
                .map(String::from)
                .into();
            print(table(
                &[headings]
                    .into_iter()
                    .chain(all.iter().map(row))
                    .collect::<Vec<_>>(),
            ));
        }
        arguments::Token::Delete { name } => {
            let found = all
                .iter()
                .find(|invitation| invitations::name(invitation.secret) == name.as_str());
            invitations::delete(
                client,
                found.with_context(|| {
                    format!("there is no token {name}; `windlass token list` lists them")
                })?,
            )
            .await?;
            print(format_args!("{name} deleted"));
        }
    }
    Ok(())
}
