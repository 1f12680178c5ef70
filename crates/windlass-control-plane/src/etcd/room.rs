//! Keeping room in etcd: giving back what is unused, one member at a time, and taking writes again once there is some.

use std::time::Duration;

use anyhow::Result;
use windlass_api::Memory;

use super::client::Etcd;
use super::session::{Session, Usage};

const AT_REST: Duration = Duration::from_secs(10);
const WHILE_BUSY: Duration = Duration::from_secs(2);
/// Less unused room than this is not worth stopping a member for.
const WORTH_A_PAUSE: u64 = 100 << 20;
/// A member pauses while it copies what is in use. This much is done before its API address would move.
const BRIEFLY_COPIED: u64 = 100 << 20;

impl Etcd {
    /// Looks after every member for ever. `terms` gives the life of certificates and the size limit, and may wait.
    pub async fn keep_room<F: Future<Output = (Duration, Memory)>>(&self, terms: impl Fn() -> F) {
        let mut session = None;
        loop {
            let (life, limit) = terms().await;
            let outcome = async { tend(self.renew(&mut session, life)?, limit).await }.await;
            let is_busy = outcome.unwrap_or_else(|error| {
                tracing::debug!("cannot look after etcd: {error:#}");
                false
            });
            tokio::time::sleep(if is_busy { WHILE_BUSY } else { AT_REST }).await;
        }
    }
}

/// Takes one step, and says whether another may be due.
async fn tend(etcd: &Session, limit: Memory) -> Result<bool> {
    let is_full = etcd.usage().await?.is_full;
    if is_full {
        // The API servers do this every five minutes, but only after a write.
        etcd.compact().await?;
    }
    let members = etcd.usages().await?;
    if let Some(member) = next_to_defragment(&members, limit, is_full) {
        tracing::info!(
            "defragmenting etcd at {}, which uses {} of {} bytes",
            member.url,
            member.in_use,
            member.size
        );
        etcd.defragment(member).await?;
        return Ok(true);
    }
    let mut answering = members.iter().flatten();
    if is_full && answering.all(|member| has_room(member.size, limit)) {
        tracing::info!("etcd has room again");
        etcd.disarm().await?;
    }
    Ok(is_full)
}

/// Whether a database of this many bytes is far enough below `limit` not to be full again at once.
pub fn has_room(size: u64, limit: Memory) -> bool {
    size < limit.0 / 10 * 9
}

/// The leader goes last. While etcd takes writes, none goes unless all the others answer.
fn next_to_defragment(members: &[Option<Usage>], limit: Memory, is_full: bool) -> Option<&Usage> {
    if !is_full && members.contains(&None) {
        return None;
    }
    let is_due = |member: &&Usage| {
        let unused = member.size.saturating_sub(member.in_use);
        let is_tight = member.size > limit.0 / 4 * 3 && unused > limit.0 / 10;
        // A pause that its cluster would notice waits until the room is needed.
        let goes_unnoticed = members.len() > 2 && member.in_use < BRIEFLY_COPIED;
        let is_wasteful = goes_unnoticed && unused > WORTH_A_PAUSE && unused > member.in_use;
        is_tight || is_wasteful || (is_full && unused > limit.0 / 50)
    };
    let due = members.iter().flatten().filter(is_due);
    due.min_by_key(|member| member.is_leader)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn member(url: &str, size: u64, in_use: u64) -> Option<Usage> {
        Some(Usage {
            url: url.into(),
            size: size << 20,
            in_use: in_use << 20,
            is_leader: url == "leader",
            is_full: false,
        })
    }

    #[test]
    fn one_member_is_defragmented_at_a_time_and_only_while_it_can_be_spared() {
        let next = |members: &[_], is_full| {
            next_to_defragment(members, Memory(2 << 30), is_full).map(|member| member.url.clone())
        };
        let wasteful = [
            member("leader", 500, 50),
            member("a", 500, 50),
            member("b", 60, 50),
        ];
        assert_eq!(next(&wasteful, false).unwrap(), "a");
        let only_leader = [
            member("leader", 500, 50),
            member("a", 60, 50),
            member("b", 60, 50),
        ];
        assert_eq!(next(&only_leader, false).unwrap(), "leader");
        let one_down = [member("leader", 2050, 50), member("a", 2050, 50), None];
        assert_eq!(next(&one_down, false), None);
        assert_eq!(next(&one_down, true).unwrap(), "a");
        assert_eq!(next(&[member("leader", 500, 50)], false), None);
        assert!(next(&[member("leader", 1700, 50)], false).is_some());
        assert_eq!(next(&[member("leader", 2050, 2045)], true), None);
    }
}
