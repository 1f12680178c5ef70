//! Taking one of the user's add-ons from the content that a cluster has to the one that is ordered.

use std::time::Duration;

use anyhow::Context;
use tokio::time::Instant;
use windlass_api::AddonId;
use windlass_api::forecast::Verb;
use windlass_api::objects::AddonVersion;
use windlass_api::protocol::{AddonContent, AddonOrder, AddonReport, Obstacle, Preview};
use windlass_client::hub::send;

use super::applier::{Applier, Outcome, Rivals, failed};
use super::content::{self, Copies, Rendered};
use super::health::{self, Troubles};
use super::hooks::{self, Hooks};
use super::inventory::{History, Installation, Stage};
use super::wanted::Wanted;
use crate::spoke::context::Spoke;

/// How soon a content that has been refused is rendered again. What it lacked may have come to the cluster.
const AGAIN: Duration = Duration::from_secs(15);

pub(super) async fn fetch(spoke: &Spoke, route: &str) -> Outcome<AddonContent> {
    let link = &spoke.machine.host.link;
    link.following(|| fetch_once(spoke, route)).await
}

async fn fetch_once(spoke: &Spoke, route: &str) -> Outcome<AddonContent> {
    let response = send(spoke.machine.get(route).timeout(Duration::from_secs(60))).await;
    response
        .context("cannot get its content")
        .map_err(failed)?
        .json()
        .await
        .map_err(failed)
}

pub(super) struct Installer {
    uid: AddonId,
    applier: Applier,
    copies: Copies,
    /// The cluster's copy, by its name, once that has been read.
    held: Option<(String, Rendered)>,
    /// The last content that could not be taken, when, and why.
    refused: Option<(AddonVersion, Instant, Vec<String>)>,
    pub obstacle: Option<Obstacle>,
}

impl Installer {
    pub fn new(spoke: &Spoke, uid: AddonId) -> Self {
        Self {
            uid,
            applier: Applier::of_user(&spoke.client, uid),
            copies: Copies::new(&spoke.client, uid),
            held: None,
            refused: None,
            obstacle: None,
        }
    }

    /// It reports nothing while the cluster has no content yet. One that is refused leaves the last in force.
    pub async fn look(
        &mut self,
        spoke: &Spoke,
        order: &AddonOrder,
        rivals: &Rivals,
    ) -> Outcome<Option<AddonReport>> {
        self.obstacle = None;
        if order.remove {
            self.applier.converge(&[], rivals).await?;
            self.copies.delete_all_but("none").await.map_err(failed)?;
            self.applier.inventory.note(None).await.map_err(failed)?;
            self.held = None;
            return Ok(Some(AddonReport::Removed));
        }

        let refusal = match &order.version {
            Some(wanted) => self.catch_up(spoke, wanted).await.err(),
            None => None,
        };
        let installation = self.load().await.map_err(failed)?;
        let (Some(mut installation), Some((_, rendered))) = (installation, &self.held) else {
            return refusal.map_or(Ok(None), Err);
        };
        self.applier.is_secret = rendered.is_secret;
        // The old content must not put back what a user has deleted to make way for the new.
        if let Some(why) = &refusal
            && !self.applier.unchangeable.is_empty()
        {
            return Err(why.clone());
        }
        let advanced = advance(
            spoke,
            &mut self.applier,
            &rendered.objects,
            &mut installation,
            rivals,
        )
        .await;
        if let Some(why) = refusal {
            return Err(why);
        }
        let troubles = advanced.map_err(|why| rendered.hidden.remove_from(why))?;
        self.obstacle = troubles.obstacle;
        let lines = rendered.hidden.remove_from(troubles.lines);
        Ok(Some(AddonReport::Applied(installation.version, lines)))
    }

    /// Succeeds once `wanted` is the cluster's content.
    async fn catch_up(&mut self, spoke: &Spoke, wanted: &AddonVersion) -> Outcome<()> {
        let old = self.load().await.map_err(failed)?;
        if self.held.is_some() && old.as_ref().is_some_and(|old| old.version == *wanted) {
            return Ok(());
        }
        if let Some((version, when, why)) = &self.refused
            && version == wanted
            && when.elapsed() < AGAIN
            && !self.applier.has_lost_an_obstacle().await
        {
            return Err(why.clone());
        }
        self.applier.unchangeable.clear();
        let taken = self.take(spoke, wanted, old.as_ref()).await;
        self.refused = taken
            .clone()
            .err()
            .map(|why| (wanted.clone(), Instant::now(), why));
        taken
    }

    /// What the cluster says that it has. Its copy is then held, unless that is damaged.
    async fn load(&mut self) -> anyhow::Result<Option<Installation>> {
        let installation = self.applier.inventory.installation().await?;
        let copy = installation.as_ref().map(|installation| &installation.copy);
        self.held.take_if(|(held, _)| Some(&*held) != copy);
        if let (None, Some(copy)) = (&self.held, copy) {
            self.held = self
                .copies
                .load(copy)
                .await?
                .map(|rendered| (copy.clone(), rendered));
        }
        Ok(installation)
    }

    /// Makes `wanted` the cluster's content. No object is touched yet.
    async fn take(
        &mut self,
        spoke: &Spoke,
        wanted: &AddonVersion,
        old: Option<&Installation>,
    ) -> Outcome<()> {
        let content = fetch(spoke, &format!("addons/{}", self.uid)).await?;
        if content.version != *wanted {
            return Err(vec!["the cluster lacks the content that it is to have, and the hub has only a newer one, whose turn has not come".into()]);
        }
        let input = content::digest_of(&content);
        let same = old.filter(|old| old.input == input);
        if let (Some(same), Some(_)) = (same, &self.held) {
            let renamed = Installation {
                version: content.version,
                ..same.clone()
            };
            return self
                .applier
                .inventory
                .note(Some(renamed))
                .await
                .map_err(failed);
        }

        let has_objects = !self
            .applier
            .inventory
            .load()
            .await
            .map_err(failed)?
            .is_empty();
        let history = same.map_or(history_after(old), |same| same.history);
        let rendered = content::render(spoke, &content, history > History::New).await?;
        if has_objects {
            self.applier.is_secret = rendered.is_secret;
            let tried = self.applier.preview(&rendered.objects).await;
            tried.map_err(|why| rendered.hidden.remove_from(why))?;
        }
        let stage = match (same, old) {
            (Some(same), _) => same.stage,
            // Its objects are there with no record of how, so its hooks are taken to have run.
            (None, None) if has_objects => Stage::Done,
            (None, _) => Stage::Before(0),
        };
        let copy = self.copies.store(&rendered).await.map_err(failed)?;
        let new = Installation {
            version: content.version,
            input,
            copy: copy.clone(),
            history,
            stage,
        };
        self.applier
            .inventory
            .note(Some(new))
            .await
            .map_err(failed)?;
        self.copies.delete_all_but(&copy).await.map_err(failed)?;
        self.held = Some((copy, rendered));
        Ok(())
    }

    /// What a content would do, hooks included.
    pub async fn preview(&mut self, spoke: &Spoke, content: &AddonContent) -> Preview {
        let old = self
            .applier
            .inventory
            .installation()
            .await
            .map_err(failed)?;
        if old
            .as_ref()
            .is_some_and(|old| old.input == content::digest_of(content))
        {
            return Ok(Vec::new());
        }
        let history = history_after(old.as_ref());
        let rendered = content::render(spoke, content, history > History::New).await?;
        self.applier.is_secret = rendered.is_secret;
        let changes = self.applier.preview(&rendered.objects).await;
        let changes = changes.map_err(|why| rendered.hidden.remove_from(why))?;
        let hooks = |stage| {
            let due = hooks::of_stage(&rendered.objects, stage, history).into_iter();
            due.map(|hook| (Verb::Create, format!("{}, a hook", hook.key)))
        };
        Ok(hooks(Stage::Before(0))
            .chain(changes)
            .chain(hooks(Stage::After(0)))
            .collect())
    }
}

fn history_after(installation: Option<&Installation>) -> History {
    installation.map_or(History::New, Installation::history_of_next)
}

/// Takes an installation as far as it can go now, and says what is wrong with its objects.
async fn advance(
    spoke: &Spoke,
    applier: &mut Applier,
    objects: &[Wanted],
    installation: &mut Installation,
    rivals: &Rivals,
) -> Outcome<Troubles> {
    if let Stage::Before(_) = installation.stage {
        let places = objects
            .iter()
            .filter(|object| object.key.wave() == 0 && object.hook.is_none());
        applier.put(&Vec::from_iter(places), rivals).await?;
        if let Hooks::Running(task) = applier.run_hooks(objects, installation, rivals).await? {
            return Ok(health::of_hook(&spoke.client, *task).await);
        }
    }
    let live = applier.converge(objects, rivals).await?;
    match applier.run_hooks(objects, installation, rivals).await? {
        Hooks::Running(task) => Ok(health::of_hook(&spoke.client, *task).await),
        Hooks::Finished => Ok(health::troubles(&spoke.client, &live).await),
    }
}
