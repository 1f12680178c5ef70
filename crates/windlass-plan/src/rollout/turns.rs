//! Whose turn it is.

use crate::engine::Pass;
use crate::wait::{Step, Wait};

/// Where one member stands in a change.
pub(crate) enum Progress {
    /// It has the change, or is left out for now.
    Done,
    /// It waits for its turn.
    Due,
    /// It need not wait for the others: it serves no one, and may be waiting for this very change.
    Urgent,
    /// It has a turn.
    Changing(Wait),
    /// It has not come back from its turn.
    Failed(Wait),
    /// It cannot have a turn now.
    Held(Wait),
}

/// What is particular to one kind of change. Its state is in stored objects, so a new hub goes on where the last stopped.
pub(crate) trait Change<'v> {
    type Member: Copy;

    /// Looks at a member, and takes its turn one step further if it has one.
    fn check(&mut self, pass: &mut Pass<'v>, member: Self::Member) -> Progress;

    /// Puts back what a member that has failed had before, and stops the change.
    fn go_back(&mut self, _: &mut Pass<'v>, _: Self::Member, why: Wait) -> Progress {
        Progress::Changing(why)
    }

    /// Chooses which of the members that are due are considered, and in which order. By default, only the first is.
    fn queue(&mut self, _: &mut Pass<'v>, due: &mut Vec<Self::Member>) {
        due.truncate(1);
    }

    /// How many members may have a turn at once.
    fn at_once(&self) -> usize {
        1
    }

    /// Whether the maintenance window, and the health of the others, let a member that is due go now.
    fn permit(&mut self, _: &mut Pass<'v>, _: Self::Member) -> Step {
        Ok(())
    }

    /// Gives a member its turn.
    fn begin(&mut self, pass: &mut Pass<'v>, member: Self::Member) -> Progress;
}

/// How a change stands after one pass.
#[derive(Default)]
pub(crate) struct Turns {
    taken: usize,
    changing: Option<Wait>,
    /// The first reason for which a member has got no turn.
    pub held: Option<Wait>,
}

impl Turns {
    fn count(&mut self, progress: Progress) {
        match progress {
            Progress::Changing(wait) | Progress::Failed(wait) => {
                self.taken += 1;
                self.changing.get_or_insert(wait);
            }
            Progress::Held(wait) => self.held = self.held.take().or(Some(wait)),
            Progress::Done | Progress::Due | Progress::Urgent => {}
        }
    }

    /// Waits for the first member that has a turn, or else for the first that is held.
    pub fn finished(self) -> Step {
        self.changing.or(self.held).map_or(Ok(()), Err)
    }
}

/// Takes a change one step further.
pub(crate) fn roll_out<'v, C: Change<'v>>(
    pass: &mut Pass<'v>,
    change: &mut C,
    members: &[C::Member],
) -> Turns {
    let mut turns = Turns::default();
    let mut urgent = Vec::new();
    let mut due = Vec::new();
    for &member in members {
        let progress = match change.check(pass, member) {
            Progress::Failed(why) => change.go_back(pass, member, why),
            progress => progress,
        };
        match progress {
            Progress::Urgent => urgent.push(member),
            Progress::Due => due.push(member),
            progress => turns.count(progress),
        }
    }
    change.queue(pass, &mut due);
    for member in urgent {
        turns.count(change.begin(pass, member));
    }
    for member in due {
        if let Err(wait) = change.permit(pass, member) {
            turns.count(Progress::Held(wait));
        } else if turns.taken < change.at_once() {
            turns.count(change.begin(pass, member));
        }
    }
    turns
}
