//! `why`: what the planner last said of an object, followed down to the root cause.

use std::cmp::Reverse;
use std::process::ExitCode;

use anyhow::{Result, bail};
use jiff::Timestamp;
use serde_json::json;
use windlass_api::objects::Waiting;
use windlass_api::{Finding, Subject};
use windlass_plan::{Code, Objects, Wait, root_causes};

use crate::arguments::{Format, Why};
use crate::output::{BadInput, age, print, render};
use crate::session::{Place, Session, Snapshot};

/// The lines of a tree, each with its depth.
type Tree = Vec<(usize, Waiting)>;

pub async fn run(place: Place, Why { selection, output }: Why) -> Result<ExitCode> {
    let (kind, names) = selection.into_parts();
    if names.is_empty() {
        bail!(BadInput(format!(
            "name the {kind}, as in `windlass why {kind} NAME`"
        )));
    }
    let session = place.open().await?;
    let subjects: Vec<_> = names.iter().map(|name| place.subject(kind, name)).collect();
    for subject in &subjects {
        session.get(subject).await?;
    }
    // Asked first: a hub that has just started answers only once the statuses are its own.
    let _ = session.check_hub().await;
    let is_well = explain(&session, &session.snapshot().await?, &subjects, output).await?;
    Ok(if is_well {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// Prints what each subject waits for, and says whether that is nothing.
pub async fn explain(
    session: &Session,
    snapshot: &Snapshot,
    subjects: &[Subject],
    format: Option<Format>,
) -> Result<bool> {
    let is_hub_away = session.check_hub().await.is_err();
    let doubt = is_hub_away
        .then_some(Code::HubUnreachable)
        .or(session.is_paused().then_some(Code::HubPaused));
    let trees: Vec<_> = subjects
        .iter()
        .map(|subject| tree(snapshot, subject, doubt))
        .collect();
    let objects = subjects
        .iter()
        .filter_map(|subject| snapshot.objects.get(subject));
    let notices: Vec<_> = objects
        .filter_map(|object| Some(object.health()?.notices.clone()))
        .flatten()
        .collect();
    match format {
        Some(format) => {
            let findings: Vec<_> = trees
                .iter()
                .flat_map(|tree| by_priority(tree))
                .chain(&notices)
                .collect();
            print(render(&json!({"findings": findings}), format)?);
        }
        None => {
            let texts = subjects
                .iter()
                .zip(&trees)
                .map(|(subject, tree)| draw(snapshot, subject, tree));
            let notes = notices.iter().map(|it| {
                format!(
                    "Note: {}   [{}]\n{}Fix: {}\n",
                    it.cause,
                    it.code,
                    it.evidence
                        .iter()
                        .map(|line| format!("   {line}\n"))
                        .collect::<String>(),
                    it.fix
                )
            });
            print(texts.chain(notes).collect::<Vec<_>>().join("\n"));
        }
    }
    Ok(trees.iter().all(Vec::is_empty))
}

/// What `why` prints of one object.
pub fn text(snapshot: &Snapshot, subject: &Subject) -> String {
    draw(snapshot, subject, &tree(snapshot, subject, None))
}

fn tree(snapshot: &Snapshot, subject: &Subject, doubt: Option<Code>) -> Tree {
    let own = |wait: Wait| {
        (
            0,
            Waiting {
                finding: wait.finding(subject, false),
                since: Timestamp::now(),
            },
        )
    };
    let mut tree = Vec::from_iter(doubt.map(|code| own(Wait::new(code))));
    tree.extend(
        snapshot
            .unreadable
            .get(subject)
            .map(|flaw| own(Wait::invalid(flaw.clone()))),
    );
    tree.extend(root_causes(&snapshot.objects, subject));
    if tree.is_empty()
        && snapshot
            .objects
            .get(subject)
            .is_some_and(|object| !object.is_ready())
    {
        tree.push(own(Wait::new(Code::NotYetSeen)));
    }
    tree
}

fn is_leaf(tree: &[(usize, Waiting)], index: usize) -> bool {
    tree.get(index + 1)
        .is_none_or(|(next, _)| *next <= tree[index].0)
}

/// Whether a finding only points to another object.
fn is_pointer(finding: &Finding) -> bool {
    [
        Code::DependencyNotReady,
        Code::DependencyDeleting,
        Code::ControlPlaneNotServing,
    ]
    .iter()
    .any(|it| it.as_str() == finding.code)
}

/// Root causes first, the gravest ahead; then what follows from them, from the bottom up.
fn by_priority(tree: &[(usize, Waiting)]) -> Vec<&Finding> {
    let mut order: Vec<_> = (0..tree.len()).collect();
    order.sort_by_key(|&index| {
        let (depth, Waiting { finding, .. }) = &tree[index];
        let is_root_cause = is_leaf(tree, index) && !is_pointer(finding);
        (
            !is_root_cause,
            Reverse(is_root_cause.then_some(finding.severity)),
            Reverse(if is_root_cause { 0 } else { *depth }),
        )
    });
    order
        .into_iter()
        .map(|index| &tree[index].1.finding)
        .collect()
}

fn draw(snapshot: &Snapshot, subject: &Subject, tree: &[(usize, Waiting)]) -> String {
    let Some(root_cause) = by_priority(tree).first().copied() else {
        return format!(
            "{subject}: {}\n",
            if snapshot.contains(subject) {
                "Ready"
            } else {
                "does not exist"
            }
        );
    };
    let object = snapshot.objects.get(subject);
    let deleted = object
        .as_ref()
        .and_then(|object| object.metadata().deletion_timestamp.clone());
    let ready = object.as_ref().and_then(|object| {
        object
            .health()?
            .condition(windlass_api::objects::READY)
            .cloned()
    });
    let mut text = match (deleted, ready) {
        (Some(since), _) => format!("{subject}: being deleted for {}\n", age(since.0)),
        (None, Some(ready)) if ready.status != "True" => {
            format!(
                "{subject}: not ready for {}\n",
                age(ready.last_transition_time.0)
            )
        }
        _ => format!("{subject}: not known to be ready\n"),
    };
    // For each depth above the present line, whether a later sibling keeps its branch open.
    let mut open: Vec<bool> = Vec::new();
    for (index, (depth, Waiting { finding, .. })) in tree.iter().enumerate() {
        open.truncate(*depth);
        let margin = |open: &[bool]| {
            open.iter()
                .map(|&is_open| if is_open { "│  " } else { "   " })
                .collect::<String>()
        };
        let has_sibling = tree[index + 1..]
            .iter()
            .map(|(next, _)| next)
            .find(|next| *next <= depth)
            == Some(depth);
        let code = if is_leaf(tree, index) {
            format!("   [{}]", finding.code)
        } else {
            String::new()
        };
        text += &format!(
            "{}{} {}{code}\n",
            margin(&open),
            if has_sibling { "├─" } else { "└─" },
            finding.cause
        );
        open.push(has_sibling);
        text.extend(
            finding
                .evidence
                .iter()
                .map(|line| format!("{}{line}\n", margin(&open))),
        );
    }
    text + &format!("\nFix: {}\n", fix_of(root_cause, &snapshot.objects))
}

/// A tree ends in a pointer where a team may not see the rest, and for a moment while statuses are being written.
fn fix_of(root_cause: &Finding, objects: &Objects) -> String {
    let subject = &root_cause.subject;
    let is_hidden = (subject.starts_with("host/") && objects.hosts.is_empty())
        || (subject.starts_with("addressclaim/") && objects.claims.is_empty());
    match (is_pointer(root_cause), is_hidden) {
        (true, true) => {
            format!("If it lasts, ask the hub's administrator to run `windlass why {subject}`.")
        }
        (true, false) => "Ask again in a moment.".into(),
        (false, _) => root_cause.fix.clone(),
    }
}

#[cfg(test)]
mod tests {
    use windlass_api::{Kind, Name};

    use super::*;

    #[test]
    fn tree_that_ends_in_a_pointer_does_not_send_the_reader_below_it() {
        let fix = |code, kind| {
            let finding =
                Wait::new(code).finding(&Subject::new(kind, None, &Name::fixed("a")), false);
            fix_of(&finding, &Objects::default())
        };
        assert!(
            fix(Code::DependencyNotReady, Kind::Host)
                .ends_with("administrator to run `windlass why host/a`.")
        );
        assert_eq!(
            fix(Code::DependencyNotReady, Kind::Cluster),
            "Ask again in a moment."
        );
        assert!(fix(Code::ReleaseMissing, Kind::Cluster).starts_with("Create the Release"));
    }
}
