//! The trees of `why` and `status` as text.

use jiff::Timestamp;
use windlass_explain::Cause;
use windlass_explain::status::{Detail, Tree};
use windlass_explain::why::{Explanation, State};

use super::findings;
use super::output::{namespace_flag, table};

/// Each item with the branch that leads to it, and the margin of the lines below it.
fn branches<'t, T>(items: &'t [T], margin: &str) -> Vec<(&'t T, String, String)> {
    let mut all = Vec::new();
    for (item, nth) in items.iter().zip(1..) {
        let is_last = nth == items.len();
        let branch = if is_last { "└─ " } else { "├─ " };
        let indent = if is_last { "   " } else { "│  " };
        all.push((
            item,
            format!("{margin}{branch}"),
            format!("{margin}{indent}"),
        ));
    }
    all
}

/// The tree of each object, and then their notices.
pub fn draw_explanations(all: &[Explanation]) -> String {
    let mut texts: Vec<_> = all.iter().map(draw_explanation).collect();
    for notice in all.iter().flat_map(|explanation| &explanation.notices) {
        texts.push(format!("Note: {}", findings::draw(notice)));
    }
    texts.join("\n")
}

pub fn draw_explanation(explanation: &Explanation) -> String {
    let state = match explanation.state {
        State::Ready => "Ready".into(),
        State::Missing => "does not exist".into(),
        State::Deleting(since, None) => format!("being deleted for {}", age(since)),
        State::Deleting(since, Some(reason)) => {
            format!("being deleted for {}, because {reason}", age(since))
        }
        State::NotReady(since) => format!("not ready for {}", age(since)),
        State::Unknown => "not known to be ready".into(),
    };
    let mut text = format!("{}: {state}\n", explanation.subject);
    text += &draw_causes(&explanation.causes, "");
    if let Some(fix) = &explanation.fix {
        text += &format!("\nFix: {fix}\n");
    }
    text
}

fn draw_causes(causes: &[Cause], margin: &str) -> String {
    let mut text = String::new();
    for (Cause { waiting, below }, branch, margin) in branches(causes, margin) {
        text += &format!("{branch}{}", waiting.finding.cause);
        if below.is_empty() {
            text += &format!("   [{}]", waiting.finding.code);
        }
        text += "\n";
        text += &findings::evidence(&waiting.finding, &margin);
        text += &draw_causes(below, &margin);
    }
    text
}

/// The time since `then`, in one unit.
fn age(then: Timestamp) -> String {
    match Timestamp::now().duration_since(then).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86400),
    }
}

/// One table for all, so that their columns line up.
pub fn draw_status(trees: &[Tree]) -> String {
    let mut rows = Vec::new();
    for tree in trees {
        add_rows(&mut rows, tree, "", "");
    }
    table(&rows)
}

fn add_rows(rows: &mut Vec<Vec<String>>, tree: &Tree, branch: &str, margin: &str) {
    let mut name = format!("{branch}{}", tree.subject);
    if matches!(tree.detail, Some(Detail::Cluster { .. })) {
        name += &namespace_flag(tree.subject.key.namespace.as_ref());
    }
    let detail = tree
        .detail
        .as_ref()
        .map(Detail::to_string)
        .unwrap_or_default();
    let cause = tree.cause.clone().unwrap_or_default();
    rows.push(vec![name, format!("{:?}", tree.phase), detail, cause]);
    for (child, branch, margin) in branches(&tree.children, margin) {
        add_rows(rows, child, &branch, &margin);
    }
}
