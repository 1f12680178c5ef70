//! How much CPU and memory a cluster uses. The overview loads it by itself, since a replica has to be asked.

use askama::Template;
use windlass_api::operator::{Consumption, NodeConsumption, Share};

use crate::html::parts::{self, byte_meter, meter};
use crate::html::{Answer, Follow, Html, Page, Section};
use crate::visit::{Target, Visitor};

#[derive(Default, Template)]
#[template(path = "cluster/usage.html")]
struct Usage {
    meters: Vec<Html>,
    /// Why some are missing.
    gap: Option<String>,
}

pub(crate) async fn usage(visitor: Visitor, Target(subject): Target) -> Answer {
    let usage = if visitor.cluster(&subject).await?.is_initialized() {
        let measured = async { visitor.connection(None).await?.consumption(&subject).await };
        measured
            .await
            .map_or_else(|error| unknown(&format!("{error:#}")), shown)
    } else {
        unknown("the cluster has not started yet")
    };
    Ok(Page::new(
        format!("{} · Usage", subject.key.name),
        Section::Fleet,
        usage,
    )
    .within_another()
    .following(Follow::Every(10)))
}

fn unknown(why: &str) -> Usage {
    let gap = Some(format!("What the workers use is not known: {why}."));
    Usage {
        gap,
        ..Usage::default()
    }
}

fn shown(
    Consumption {
        replica_memory,
        nodes,
    }: Consumption,
) -> Usage {
    let mut usage = match nodes.as_deref() {
        Err(why) => unknown(why),
        Ok([]) => unknown("no worker has given any figures yet"),
        Ok(nodes) => {
            let sum = |share: fn(&NodeConsumption) -> Share| Share {
                used: nodes
                    .iter()
                    .map(|node| share(node).used)
                    .fold(0, u64::saturating_add),
                limit: nodes
                    .iter()
                    .map(|node| share(node).limit)
                    .fold(0, u64::saturating_add),
            };
            let cpu = sum(|node| node.cpu);
            let cores = format!(
                "{:.2} of {} cores",
                cpu.used as f64 / 1e3,
                cpu.limit as f64 / 1e3
            );
            let meters = vec![
                meter("Workers' CPU", cpu, cores),
                byte_meter("Workers' memory", sum(|node| node.memory)),
            ];
            Usage { meters, gap: None }
        }
    };
    usage
        .meters
        .extend(replica_memory.map(|share| byte_meter("A replica's memory", share)));
    usage
}
