//! Plans, carries the plan out, and plans again once the world shows what was written.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Api;
use kube::api::{DeleteParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::Instant;
use windlass_agent::client::{has_status, plain};
use windlass_api::objects::Object;
use windlass_api::{API_VERSION, FINALIZER, Finding, Kind, Name, Reference, Uid};
use windlass_plan::{Action, Scope, World, Write};
use windlass_system::Backoff;

use crate::housekeeping::Housekeeping;
use crate::setup::MANAGER;
use crate::{Hub, authority, jobs, store};

/// More writers are no faster, and make the store drop watches.
const WRITERS: usize = 4;
/// How long the watches may take to show a write. After that they are taken to be broken, and the hub starts afresh.
const ECHO: Duration = Duration::from_secs(20);
/// How long to wait for them to show the write that one of ours lost to.
const CATCH_UP: Duration = Duration::from_secs(2);

/// Everything is planned at least this often.
const LONGEST_REST: Duration = Duration::from_secs(60);

/// An object's statuses are retried apart from its other actions, so that a failure can still be reported.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Lane {
    Status(Uid),
    Work(Uid),
}

impl Lane {
    fn owner(&self) -> Uid {
        let (Self::Status(owner) | Self::Work(owner)) = self;
        *owner
    }
}

fn lane(owner: Uid, action: &Action) -> Lane {
    match action {
        Action::Write(Write::Status, _) | Action::Announce(..) => Lane::Status(owner),
        _ => Lane::Work(owner),
    }
}

struct Executor<'h> {
    hub: &'h Arc<Hub>,
    resting: HashMap<Lane, (Backoff, Instant)>,
    jobs: JoinSet<(Uid, Result<()>)>,
    busy: HashSet<Uid>,
}

/// Returns only if the world can no longer be trusted.
pub(crate) async fn run(hub: &Arc<Hub>) -> Result<()> {
    // Agents that lost the last hub call again within a few seconds. Waiting for them spares every status two writes.
    let all_heard = |world: &World| {
        world
            .sandboxes
            .iter()
            .all(|(host, it)| it.running.is_none() || world.contacts.contains_key(host))
    };
    hub.state
        .until(windlass_api::protocol::LONGEST_RETRY, |state| {
            all_heard(&state.world)
        })
        .await;

    let mut executor = Executor {
        hub,
        resting: HashMap::new(),
        jobs: JoinSet::new(),
        busy: HashSet::new(),
    };
    let (mut changes, mut housekeeping) = (hub.state.changes(), Housekeeping::default());
    let mut deadline = Timestamp::MIN;
    loop {
        let (planned, now) = (Instant::now(), Timestamp::now());
        let plan = {
            let state = changes.borrow_and_update();
            let mut scope = state.replace_scope(Scope::nothing());
            // An action that has yet to succeed must be planned again, whether or not anything has changed.
            for owner in executor
                .resting
                .keys()
                .map(Lane::owner)
                .chain(executor.busy.iter().copied())
            {
                scope.touch_owner_of(&state.world.objects, owner);
            }
            if now >= deadline || matches!(scope, Scope::Everything) {
                (scope, deadline) = (Scope::Everything, now + LONGEST_REST);
            }
            let mut plan = windlass_plan::plan_within(&state.world, now, &scope);
            plan.put_off_narration(&state.world, |owner, action| {
                executor.resting.contains_key(&lane(owner, action))
            });
            plan
        };
        deadline = plan.wake.map_or(deadline, |wake| wake.min(deadline));
        hub.activity.plans.observe(planned.elapsed().as_secs_f64());
        hub.state.change_if(|state| {
            state.publish(plan.assignments);
            false
        });
        housekeeping.sweep(hub);
        if !executor.carry_out(plan.actions).await? {
            hub.state.change_if(|state| {
                if !state.has_settled {
                    state
                        .timelines
                        .catch_up(&state.world.objects, Timestamp::now());
                }
                !std::mem::replace(&mut state.has_settled, true)
            });
            let deadline = Instant::now()
                + Timestamp::now()
                    .duration_until(deadline)
                    .try_into()
                    .unwrap_or_default();
            let retries = executor
                .resting
                .values()
                .map(|(_, until)| *until)
                .filter(|until| *until > planned);
            let wake = retries.fold(deadline, Instant::min);
            tokio::select! {
                _ = changes.changed() => {}
                Some(ended) = executor.jobs.join_next() => executor.finish_job(ended),
                () = tokio::time::sleep_until(wake) => {}
            }
        }
        while let Some(ended) = executor.jobs.try_join_next() {
            executor.finish_job(ended);
        }
    }
}

impl Executor<'_> {
    /// Starts the jobs and makes the writes that are due. Says whether there were any writes.
    async fn carry_out(&mut self, actions: Vec<(Uid, Action)>) -> Result<bool> {
        let (hub, began) = (self.hub, Timestamp::now());
        let lanes: HashSet<_> = actions
            .iter()
            .map(|(owner, action)| lane(*owner, action))
            .collect();
        self.resting.retain(|lane, _| lanes.contains(lane));
        hub.state.change_if(|state| {
            let before = state.world.failures.len();
            state
                .world
                .failures
                .retain(|owner, _| lanes.contains(&Lane::Work(*owner)));
            state.world.failures.len() != before
        });

        let mut writes = Vec::new();
        for (owner, action) in actions {
            if self
                .resting
                .get(&lane(owner, &action))
                .is_some_and(|(_, until)| *until > Instant::now())
            {
                continue;
            } else if !jobs::is_job(&action) {
                writes.push((owner, action));
            } else if self.busy.insert(owner) {
                let job = jobs::start(hub.clone(), action);
                self.jobs.spawn(async move { (owner, job.await) });
            }
        }
        let attempts = writes
            .iter()
            .map(|(owner, action)| async move { (*owner, action, perform(hub, action).await) });
        let outcomes: Vec<_> = stream::iter(attempts.collect::<Vec<_>>())
            .buffer_unordered(WRITERS)
            .collect()
            .await;
        let (mut written, mut outrun) = (Vec::new(), Vec::new());
        for (owner, action, outcome) in outcomes {
            // A conflict means that the world is behind. Once it has caught up, the next plan tries again at once.
            let is_conflict =
                |error: &kube::Error| has_status(error, 409) || has_status(error, 404);
            if outcome
                .as_ref()
                .is_err_and(|error| error.downcast_ref().is_some_and(is_conflict))
            {
                hub.activity.wrote("conflict");
                outrun.push((owner, action, outcome));
            } else {
                hub.activity
                    .wrote(if outcome.is_ok() { "done" } else { "failed" });
                written.extend(outcome.is_ok().then_some(action));
                self.note(lane(owner, action), outcome);
            }
        }
        hub.state.change_if(|state| {
            written
                .iter()
                .for_each(|action| state.timelines.note(action, began));
            !outrun.is_empty()
        });
        let is_current = hub
            .state
            .until(ECHO, |state| {
                written.iter().all(|it| it.shows_in(&state.world))
            })
            .await;
        anyhow::ensure!(
            is_current,
            "the store's watches have not shown the hub's own writes for {ECHO:?}"
        );
        hub.state
            .until(CATCH_UP, |state| {
                outrun.iter().all(|(_, it, _)| it.shows_in(&state.world))
            })
            .await;
        // A conflict that no watch explains will come again, and must not hold up every later plan.
        for (owner, action, outcome) in outrun {
            if !hub.state.read(|state| action.shows_in(&state.world)) {
                self.note(lane(owner, action), outcome);
            }
        }
        Ok(!writes.is_empty())
    }

    fn finish_job(&mut self, ended: Result<(Uid, Result<()>), tokio::task::JoinError>) {
        let (owner, outcome) =
            ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        self.busy.remove(&owner);
        self.hub.state.change(|_| ());
        self.note(Lane::Work(owner), outcome);
    }

    fn note(&mut self, lane: Lane, outcome: Result<()>) {
        let is_costly = outcome
            .as_ref()
            .is_err_and(|error| error.is::<windlass_release::WrongContent>());
        let error = outcome
            .err()
            .map(|error| format!("{:#}", error.downcast().map_or_else(|other| other, plain)));
        if let Some(error) = &error {
            tracing::warn!("{error}");
            let first = || {
                (
                    Backoff::new(Duration::from_millis(250), Duration::from_secs(15)),
                    Instant::now(),
                )
            };
            let (backoff, until) = self.resting.entry(lane).or_insert_with(first);
            *until = Instant::now()
                + if is_costly {
                    Duration::from_secs(600)
                } else {
                    backoff.pause()
                };
        }
        if let Lane::Work(owner) = lane {
            self.hub.state.change_if(|state| match error {
                Some(error) => state.world.failures.insert(owner, error.clone()) != Some(error),
                None => state.world.failures.remove(&owner).is_some(),
            });
        }
    }
}

async fn perform(hub: &Hub, action: &Action) -> Result<()> {
    let performed = async {
        match action {
            Action::Write(how, object) => write(hub, *how, object).await,
            Action::CreateKeys(cluster) => {
                authority::store(
                    &hub.client,
                    cluster,
                    &windlass_system::keys::new_cluster_keys()?,
                )
                .await
            }
            Action::DeleteKeys(cluster, place) => {
                crate::gitops::delete(hub, place.namespace_or_default(), *cluster).await?;
                crate::issued::forget(&hub.client, *cluster).await?;
                authority::delete(&hub.client, place).await
            }
            Action::Announce(object, finding) => announce(hub, object, finding).await,
            _ => unreachable!("it is a job"),
        }
    };
    tokio::time::timeout(Duration::from_secs(15), performed)
        .await
        .unwrap_or_else(|_| anyhow::bail!("the store does not answer"))
}

async fn write(hub: &Hub, how: Write, object: &Object) -> Result<()> {
    let (
        subject,
        ObjectMeta {
            uid,
            resource_version,
            finalizers,
            ..
        },
    ) = (object.subject(), object.metadata().clone());
    if how != Write::Status {
        tracing::info!("{how:?} {subject}");
    }
    let (api, name) = (
        store::api_of(&hub.client, &subject),
        subject.key.name.as_str(),
    );
    let (post, mut whole): (_, kube::api::DynamicObject) = (
        PostParams {
            field_manager: Some(MANAGER.into()),
            dry_run: false,
        },
        serde_json::from_value(json!(object))?,
    );
    // No one else writes a Machine. Without a record of who has set which field, the store handles it in half the time.
    // A Host keeps its record: without one, a first apply may take over its key and its bindings, and prune them.
    if how == Write::Update && subject.kind == Kind::Machine {
        whole.metadata.managed_fields = Some(vec![Default::default()]);
    }
    let by_hub = PatchParams {
        field_manager: post.field_manager.clone(),
        ..PatchParams::default()
    };
    let is_held = finalizers
        .iter()
        .flatten()
        .any(|finalizer| finalizer == FINALIZER);
    match how {
        // A Release's spec cannot change, so no edit makes these two wrong, and a busy editor must not hold them up.
        Write::Status if let Object::Release(release) = object => {
            let mut status = json!({"waits": null, "notices": null});
            json!(release.status)
                .as_object()
                .into_iter()
                .flatten()
                .for_each(|(field, value)| status[field] = value.clone());
            api.patch_status(
                name,
                &by_hub,
                &Patch::Merge(json!({"metadata": {"uid": uid}, "status": status})),
            )
            .await?;
        }
        Write::Finalizers if subject.kind == Kind::Release && is_held => {
            let metadata = json!({"name": name, "uid": uid, "finalizers": [FINALIZER]});
            let held = json!({"apiVersion": API_VERSION, "kind": subject.kind.as_str(), "metadata": metadata});
            api.patch(
                name,
                &PatchParams::apply(MANAGER).force(),
                &Patch::Apply(held),
            )
            .await?;
        }
        Write::Create => drop(api.create(&post, &whole).await?),
        Write::Update | Write::Status => {
            let stored = match how {
                Write::Status => api.replace_status(name, &post, &whole).await?,
                _ => api.replace(name, &post, &whole).await?,
            };
            // No watch would ever show it.
            let is_dropped = stored.metadata.resource_version == resource_version;
            anyhow::ensure!(
                !is_dropped,
                "the store takes a change to {subject}, and keeps nothing of it"
            );
        }
        // A patch, so that the user's spec stays exactly as it was written.
        Write::Finalizers => {
            let patch = Patch::Merge(
                json!({"metadata": {"resourceVersion": resource_version, "finalizers": finalizers}}),
            );
            api.patch(name, &by_hub, &patch).await?;
        }
        Write::Delete => drop(
            api.delete(
                name,
                &DeleteParams::default().preconditions(Preconditions {
                    uid,
                    resource_version,
                }),
            )
            .await?,
        ),
    }
    Ok(())
}

async fn announce(hub: &Hub, object: &Reference, finding: &Finding) -> Result<()> {
    tracing::warn!(
        code = finding.code,
        "{}: {}",
        object.subject(),
        finding.cause
    );
    let now = Some(Time(Timestamp::now()));
    let event = Event {
        metadata: ObjectMeta {
            generate_name: Some(format!("{}-", object.name)),
            ..ObjectMeta::default()
        },
        involved_object: ObjectReference {
            api_version: Some(API_VERSION.into()),
            kind: Some(object.kind.as_str().into()),
            namespace: object.namespace.as_ref().map(Name::to_string),
            name: Some(object.name.to_string()),
            uid: Some(object.uid.to_string()),
            ..ObjectReference::default()
        },
        type_: Some("Warning".into()),
        reason: Some(finding.code.clone()),
        message: Some(format!("{}. {}", finding.cause, finding.fix)),
        source: Some(EventSource {
            component: Some(MANAGER.into()),
            host: None,
        }),
        first_timestamp: now.clone(),
        last_timestamp: now,
        ..Event::default()
    };
    let events = Api::namespaced(
        hub.client.clone(),
        object.subject().key.namespace_or_default(),
    );
    // An Event is a courtesy. A namespace that is being deleted takes none, and that must hold up no status.
    if let Err(error) = events.create(&PostParams::default(), &event).await {
        tracing::warn!("cannot record an Event: {}", plain(error));
    }
    Ok(())
}
