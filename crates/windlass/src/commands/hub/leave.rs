//! `hub leave`: takes this hub, or one that is gone, out of those that share the store.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use windlass_api::hubs::{Member, Roster};
use windlass_checks::etcd::next_change;
use windlass_client::records::ROSTER;

use super::list;
use crate::home::Home;
use crate::local::control::{self, Order};
use crate::local::group::Group;
use crate::local::{root, stop};
use crate::session::Session;
use crate::ui::{Spinner, agree, print, refuse};

const PATIENCE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Arguments {
    /// The address of another hub, as `hub list` shows it [default: this one]
    #[arg(value_parser = node)]
    hub: Option<Ipv4Addr>,
    /// Ask nothing, and use sudo
    #[arg(short, long)]
    yes: bool,
}

fn node(text: &str) -> Result<Ipv4Addr> {
    text.parse()
        .context("give an address from the HUB column of `windlass hub list`")
}

pub async fn run(home: &Home, Arguments { hub, yes }: Arguments) -> Result<()> {
    let Some(site) = home.site()? else {
        refuse!("there is no hub on this machine; run this on a hub");
    };
    let alone = "this is the only hub; `windlass down --purge` deletes it, with all that it knows";
    let group = Group::of(home, &site)?;
    let Some(group) = group.filter(|group| group.roster.others(group.own.id).count() > 0) else {
        refuse!("{alone}");
    };
    let own = &group.own;
    let node = hub.unwrap_or(own.node);
    let mut known = [own].into_iter().chain(&group.roster.members);
    let Some(going) = known.find(|member| member.node == node) else {
        refuse!("there is no hub at {node}; `windlass hub list` lists them");
    };
    let question = match going == own {
        true => format!(
            "Take this hub out, and delete {}? The other hubs go on.",
            home.state.display()
        ),
        false => {
            format!("Take the hub at {node} out? It can then come back only by joining again.")
        }
    };
    agree(&question, yes)?;
    if root::rerun(home, "to change the store", &[], true)? {
        return Ok(());
    }
    if going != own {
        let session = Session::open(home).await?;
        strike_off(&session, &group, going).await?;
        until_out(&group, going).await?;
        list::until(&session, "telling the hosts", PATIENCE, |all| {
            all.iter().all(|it| it.node != node)
        })
        .await?;
        print(format!(
            "If {node} ever runs again, `windlass hub leave` there deletes its keys and data."
        ));
        return Ok(());
    }
    if group.is_in_etcd(own).await? {
        let session = Session::open(home).await.with_context(|| {
            format!("first run `windlass hub leave {node}` on another hub, since this one's store does not answer")
        })?;
        check_copies(&group).await?;
        strike_off(&session, &group, own).await?;
        until_out(&group, own).await?;
    }
    if !home.keeper_is_running() {
        stop::without_keeper(home, true).await?;
    } else if let Some(complaint) = control::order(home, &Order::Down { purge: true })? {
        bail!(complaint);
    }
    print("This machine is no longer a hub.");
    Ok(())
}

/// Fails unless another hub has every file.
async fn check_copies(group: &Group) -> Result<()> {
    let conditions = group.conditions().await;
    let mut conditions = conditions.iter().flat_map(|(_, condition)| condition);
    ensure!(
        conditions
            .any(|condition| condition.lacks.is_none() && condition.build == group.roster.build),
        "no other hub could take over yet; see `windlass hub list`"
    );
    Ok(())
}

/// The active hub takes out of etcd whatever the roster does not list.
async fn strike_off(session: &Session, group: &Group, going: &Member) -> Result<()> {
    let listed = group.etcd_members([&group.own].into_iter()).await?;
    let strike = |roster: &mut Roster| {
        roster.members.retain(|member| member.id != going.id);
        ensure!(!roster.members.is_empty(), "it is the last hub");
        if let Err(why) = next_change(&roster.etcd_peers(), &listed) {
            bail!(
                "the hub at {} must stay for now: {why}; see `windlass hub list`",
                going.node
            );
        }
        Ok(())
    };
    ROSTER.edit(&session.client, strike).await?;
    Ok(())
}

async fn until_out(group: &Group, going: &Member) -> Result<()> {
    let spinner = Spinner::start("taking it out of the store's etcd");
    let began = Instant::now();
    while group.is_in_etcd(going).await.unwrap_or(true) {
        ensure!(
            began.elapsed() < PATIENCE,
            "the active hub has not taken it out in {PATIENCE:?}; see `windlass hub list`, and run this again"
        );
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    spinner.finish();
    Ok(())
}
