//! One pass over the world. Rules read its view, and hand it what they decide.

use std::collections::BTreeMap;
use std::net::IpAddr;

use foldhash::HashSet;
use jiff::{SignedDuration, Timestamp};
use windlass_api::objects::{Admitted, Judged, Object};
use windlass_api::protocol::Assignment;
use windlass_api::{Cidrs, ClusterId, Code, FINALIZER, HostId, Kind, Meta, Reason, Subject, Uid};

use super::action::{Action, Decision, Plan, Write};
use super::status;
use crate::admit;
use crate::facts::View;
use crate::wait::{Step, Wait};

pub(crate) struct Pass<'v> {
    pub view: &'v View<'v>,
    reserved: HashSet<Scarce>,
    written: HashSet<Subject>,
    plan: Plan,
}

/// What two rules of one pass must not both take, although the store shows it as free.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Scarce {
    Address(IpAddr),
    ApiPort(u16),
    PodRange(ClusterId, Cidrs),
    /// The right to place a replica. The next one must see which zone that has gone to.
    Placement(ClusterId),
}

/// Any kind of object.
pub(crate) trait Stored: Meta + Clone + PartialEq + Into<Object> {}

impl<T: Meta + Clone + PartialEq + Into<Object>> Stored for T {}

impl<'v> Pass<'v> {
    pub fn new(view: &'v View<'v>) -> Self {
        Self {
            view,
            reserved: HashSet::default(),
            written: HashSet::default(),
            plan: Plan::default(),
        }
    }

    pub fn finish(&mut self, assignments: BTreeMap<HostId, Assignment>) -> Plan {
        self.plan.assignments = assignments;
        std::mem::take(&mut self.plan)
    }

    /// Takes it for the rest of this pass, and says whether it was free.
    pub fn reserve(&mut self, what: Scarce) -> bool {
        self.reserved.insert(what)
    }

    pub fn is_reserved(&self, what: Scarce) -> bool {
        self.reserved.contains(&what)
    }

    /// Whether `time` has come. If not, the plan asks to be made again then.
    pub fn has_come(&mut self, time: Timestamp) -> bool {
        if time > self.view.now {
            self.plan.wake = Some(self.plan.wake.map_or(time, |wake| wake.min(time)));
        }
        time <= self.view.now
    }

    /// Whether `seconds` have passed since `since`.
    pub fn has_lasted(&mut self, since: Timestamp, seconds: u32) -> bool {
        let due = since.checked_add(SignedDuration::from_secs(seconds.into()));
        due.is_ok_and(|due| self.has_come(due))
    }

    /// Adds an action that writes no object.
    pub fn act(&mut self, on_behalf_of: impl Into<Uid>, action: Action) {
        self.plan.actions.push((on_behalf_of.into(), action));
    }

    /// Only the first write of an object counts. A rule that comes second decides again in the next plan.
    fn write(&mut self, on_behalf_of: Uid, how: Write, object: Object) -> bool {
        let is_first = self.written.insert(object.subject());
        if is_first {
            self.act(on_behalf_of, Action::Write(how, object));
        }
        is_first
    }

    /// Whether this pass already writes `object`.
    pub fn writes(&self, object: &impl Meta) -> bool {
        self.written.contains(&object.subject())
    }

    /// Creates a child that has the hub's finalizer from the start.
    pub fn create(&mut self, owner: impl Into<Uid>, child: impl Into<Object>) {
        let mut child = child.into();
        child.metadata_mut().finalizers = Some(vec![FINALIZER.into()]);
        self.write(owner.into(), Write::Create, child);
    }

    /// Stores what `edit` does to an object's spec, if that is anything. Says whether it does so in this plan.
    pub fn update<T: Stored>(&mut self, object: &T, edit: impl FnOnce(&mut T)) -> bool {
        let mut changed = object.clone();
        edit(&mut changed);
        changed != *object && self.replace(changed)
    }

    /// Stores a spec even if it is the accepted one, in the place of any edit.
    pub fn replace(&mut self, object: impl Into<Object>) -> bool {
        let object = object.into();
        self.write(object.reference().uid, Write::Update, object)
    }

    /// Gives the reason for which this plan's write of `write` restarts, drains or deletes `about`.
    pub fn explain(&mut self, write: &impl Meta, about: &impl Meta, reason: Reason) {
        self.plan.decisions.push(Decision {
            write: write.subject(),
            about: about.reference().untyped(),
            reason,
        });
    }

    /// Stores the reason first, so that `why` has it whichever hub finishes the deletion. That the owner is going can be
    /// seen later too, which saves a write.
    pub fn delete(&mut self, object: &(impl Stored + Judged), reason: Reason) {
        let stored = object.health().and_then(|health| health.deletion_reason);
        if reason == Reason::OwnerDeleted || stored == Some(reason) {
            self.delete_now(object, reason);
        } else if can_delete(object) {
            let mut marked = object.clone();
            marked.health_mut().deletion_reason = Some(reason);
            self.record(object, marked);
        }
    }

    /// For a kind that has no place for the reason in its status.
    pub fn delete_now(&mut self, object: &impl Stored, reason: Reason) {
        if can_delete(object) && self.write(object.uid(), Write::Delete, object.clone().into()) {
            self.explain(object, object, reason);
        }
    }

    /// Whether it is safe to make things for `object`. Until the hub's finalizer is stored, it is not.
    pub fn hold(&mut self, object: &impl Stored) -> bool {
        if object.is_held() || object.is_deleting() {
            return true;
        }
        let mut held = object.clone();
        let finalizers = held.meta_mut().finalizers.get_or_insert_default();
        finalizers.push(FINALIZER.into());
        self.write(object.uid(), Write::Finalizers, held.into());
        false
    }

    /// Lets an object that is being deleted go.
    pub fn let_go(&mut self, object: &impl Stored) {
        if object.is_held() {
            let mut free = object.clone();
            let finalizers = free.meta_mut().finalizers.get_or_insert_default();
            finalizers.retain(|finalizer| finalizer != FINALIZER);
            self.write(object.uid(), Write::Finalizers, free.into());
        }
    }

    /// Deletes an object that leaves nothing to clear up, and then lets it go.
    pub fn discard(&mut self, object: &impl Stored, reason: Reason) {
        if object.is_deleting() {
            self.let_go(object);
        } else {
            self.delete_now(object, reason);
        }
    }

    /// Stores the newest spec as accepted if it can be, and the object is then planned in the next pass. Otherwise it
    /// returns the objections, of which there are none to a spec that is already in force.
    pub fn admit(&mut self, object: &(impl Stored + Admitted)) -> Option<Vec<Wait>> {
        let world = self.view.world;
        if object.is_deleting() || admit::is_in_force(world, object) {
            return Some(Vec::new());
        }
        let objections = admit::objections(world, object);
        if !objections.is_empty() {
            return Some(objections);
        }
        let mut accepted = world.as_edited(&object.subject())?;
        accepted.accept();
        self.write(object.uid(), Write::Status, accepted);
        None
    }

    /// Puts what an object waits for into its health. With nothing to wait for, a deleted object is let go.
    pub fn judge<T: Stored + Judged>(&mut self, object: &mut T, mut waits: Vec<Wait>) {
        if object.is_deleting() && waits.is_empty() {
            self.let_go(object);
            let all = object.meta().finalizers.iter().flatten();
            let others = all.filter(|finalizer| *finalizer != FINALIZER);
            waits.push(Wait::new(Code::ForeignFinalizer).evidence(others.cloned()));
        }
        if let Some(error) = self.view.world.failures.get(&object.uid()) {
            let code = match T::KIND {
                Kind::Release => Code::DownloadFailed,
                Kind::Host => Code::SandboxFailed,
                Kind::Backup => Code::BackupFailed,
                _ => Code::WriteRefused,
            };
            waits.insert(0, Wait::new(code).evidence([error.clone()]));
        }
        let mut verdict = status::judge(self.view, object, &waits);
        verdict.health.deletion_reason = self.deletion_reason(object);
        *object.health_mut() = verdict.health;
        for deadline in verdict.deadlines {
            self.has_come(deadline);
        }
        if !self.writes(object) {
            for finding in verdict.newly_overdue {
                let reference = object.reference().untyped();
                self.act(object.uid(), Action::Announce(reference, finding));
            }
        }
    }

    fn deletion_reason(&self, object: &(impl Stored + Judged)) -> Option<Reason> {
        let deleted = object.meta().deletion_timestamp.as_ref()?;
        if let Some(stored) = object.health()?.deletion_reason {
            return Some(stored);
        }
        let owner = object.clone().into().owner()?;
        // A user who deletes a Host makes its Machine go, and not the other way round.
        let metadata = self.view.objects.metadata(&owner.subject());
        let owner_deleted = metadata.and_then(|owner| owner.deletion_timestamp.as_ref());
        let went_first = owner_deleted.is_some_and(|later| deleted < later);
        (self.view.is_ending(&owner) && !went_first).then_some(Reason::OwnerDeleted)
    }

    /// Stores `next`, which is `seen` with the status that its rules have decided, together with what it waits for and
    /// what is only noted of it.
    pub fn conclude<T: Stored + Judged>(
        &mut self,
        seen: &T,
        mut next: T,
        waits: Vec<Wait>,
        notices: Vec<Wait>,
    ) {
        self.judge(&mut next, waits);
        for notice in notices {
            let finding = notice.finding(&seen.subject(), !notice.code.is_reassuring());
            status::add_notice(next.health_mut(), finding);
        }
        self.record(seen, next);
    }

    /// The same, for an object whose status holds nothing else.
    pub fn conclude_with(&mut self, object: &(impl Stored + Judged), step: Step) {
        let waits = step.err().into_iter().collect();
        self.conclude(object, object.clone(), waits, Vec::new());
    }

    /// Stores the status of `next` if it is news.
    pub fn record<T: Stored>(&mut self, seen: &T, next: T) {
        if next != *seen {
            self.write(seen.uid(), Write::Status, next.into());
        }
    }
}

/// The store would refuse to delete an only copy, so that waits until its own rule has taken the mark off.
fn can_delete(object: &impl Stored) -> bool {
    !object.is_deleting() && !object.clone().into().is_only_copy()
}
