//! Keeping tables in place. The kernel says when something changes them.

use std::sync::Arc;
use std::time::Duration;

use super::script::{self, layers_of, replace};
use super::table::{Table, Tables};
use crate::events::{Events, messages};
use crate::{Result, Task};

/// Tables that are put back whenever something else changes them, until this is dropped.
#[derive(Default)]
pub struct KeptTables {
    kept: Option<(Arc<Tables>, Task)>,
    /// The sets and chains that the last change has left unused.
    unused: Tables,
}

impl KeptTables {
    /// Makes `tables` the only ones called `name`, in a single transaction. If that fails, the earlier ones are kept.
    pub async fn set(&mut self, name: &str, tables: Tables) -> Result<()> {
        if self.kept.as_ref().is_some_and(|(held, _)| **held == tables) {
            return Ok(());
        }
        let mut earlier = None;
        if let Some((held, keeper)) = self.kept.take() {
            keeper.end().await;
            earlier = Some(held);
        }
        let mut written = self.change(name, earlier.as_deref(), &tables).await;
        // Something else may have been at them.
        if let Err(error) = &written {
            tracing::warn!(
                "replacing the nftables table {name}, since it cannot be changed: {error:#}"
            );
            written = replace(name, &tables).await;
        }
        if let Some(kept) = if written.is_ok() {
            Some(Arc::new(tables))
        } else {
            earlier
        } {
            let keeper = keep(name.into(), kept.clone(), Events::of_rules()?);
            self.kept = Some((kept, Task::spawn(keeper)));
        }
        written
    }

    async fn change(
        &mut self,
        name: &str,
        earlier: Option<&Tables>,
        tables: &Tables,
    ) -> Result<()> {
        let unused = std::mem::take(&mut self.unused);
        let present = layers_of(name).await?;
        let mut script = String::new();
        for layer in present.iter().filter(|layer| !tables.contains_key(layer)) {
            script += &format!("delete table {layer} {name}\n");
        }
        let mut left = Tables::new();
        for (layer, new) in tables {
            let old = earlier
                .filter(|_| present.contains(layer))
                .and_then(|earlier| earlier.get(layer));
            script += &script::change(
                &format!("{layer} {name}"),
                old,
                unused.get(layer).unwrap_or(&Table::default()),
                new,
            );
            left.extend(old.map(|old| (*layer, script::missing_from(old, new))));
        }
        script::run(&script).await?;
        self.unused = left;
        Ok(())
    }
}

async fn keep(name: String, tables: Arc<Tables>, events: Events) {
    if tables.is_empty() {
        return;
    }
    let is_whole = async || {
        layers_of(&name)
            .await
            .is_ok_and(|found| found.iter().eq(tables.keys()))
    };
    loop {
        // Each table is looked for after a time without news: since it was written, or since news was lost.
        'untouched: while is_whole().await {
            while let Some(batch) = events.next().await {
                if messages(&batch).any(|(_, change)| is_about(change, &name)) {
                    break 'untouched;
                }
            }
        }
        tracing::warn!("something has changed the nftables table {name}; putting it back");
        while replace(&name, &tables).await.is_err() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        events.skip();
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// The news of any change begins with netfilter's header, and then an attribute with the name of the table.
fn is_about(change: &[u8], table: &str) -> bool {
    let rest = change
        .get(8..)
        .and_then(|rest| rest.strip_prefix(table.as_bytes()));
    rest.is_some_and(|rest| rest.first() == Some(&0))
}

/// Calls `act` whenever a table called `name` is deleted, and not made again in the same step.
pub async fn watch_deletion(name: &str, act: impl Fn()) -> Result<()> {
    const NFT_MSG_NEWTABLE: u16 = 10 << 8;
    const NFT_MSG_DELTABLE: u16 = 10 << 8 | 2;
    let events = Events::of_rules()?;
    let is_due = |(kind, change): (u16, &[u8])| {
        matches!(kind, NFT_MSG_NEWTABLE | NFT_MSG_DELTABLE) && is_about(change, name)
    };
    let mut present = layers_of(name).await?;
    loop {
        if events
            .next()
            .await
            .is_none_or(|batch| messages(&batch).any(is_due))
        {
            let now = layers_of(name).await?;
            if present.iter().any(|layer| !now.contains(layer)) {
                act();
            }
            present = now;
        }
    }
}
