//! The answer of `windlass why`: the chain of causes, with evidence and a fix.

use askama::Template;
use windlass_api::{Finding, Severity, Subject};
use windlass_explain::Cause;
use windlass_explain::why::{Explanation, State};

use crate::actions::windlass;
use crate::html::Html;
use crate::html::parts::{self, Tone};
use crate::visit::Visitor;

#[derive(Template)]
#[template(path = "why.html")]
struct Why<'a> {
    explanation: &'a Explanation,
    tone: Tone,
    chain: Html,
    command: String,
}

#[derive(Template)]
#[template(path = "chain.html")]
struct Chain<'a> {
    links: Vec<Link<'a>>,
}

struct Link<'a> {
    cause: &'a Cause,
    finding: &'a Finding,
    sentence: Vec<Html>,
    /// Whether it is a root cause that needs a person, and that the fix below the chain is not for.
    has_own_fix: bool,
    below: Html,
}

/// Nothing, for an object that has neither a wait nor a notice.
pub(super) fn panel(visitor: &Visitor, explanation: &Explanation) -> Html {
    let subject = &explanation.subject;
    Html::of(Why {
        explanation,
        tone: parts::words_for(explanation.standing()).0,
        chain: chain(visitor, explanation, subject, &explanation.causes),
        command: format!("{} why {subject}", windlass(subject)),
    })
}

fn chain(visitor: &Visitor, whole: &Explanation, waiter: &Subject, causes: &[Cause]) -> Html {
    let mut links = Vec::new();
    for cause in causes {
        let finding = &cause.waiting.finding;
        let subject = finding.subject.within(waiter.key.namespace.as_ref());
        let below = chain(visitor, whole, &subject, &cause.below);
        let is_grave_root = cause.below.is_empty()
            && finding.severity > Severity::Info
            && !finding.code.is_pointer();
        let has_page = subject != *waiter && visitor.view.snapshot.contains(&subject);
        links.push(Link {
            cause,
            finding,
            has_own_fix: is_grave_root && whole.fix.as_ref() != Some(&finding.fix),
            sentence: sentence(&finding.cause, has_page.then_some(&subject)),
            below,
        });
    }
    Html::of(Chain { links })
}

/// A cause, with a link to the object that it is about: where it names that, or else after it.
fn sentence(cause: &str, about: Option<&Subject>) -> Vec<Html> {
    let Some(about) = about else {
        return vec![parts::prose(cause)];
    };
    let link = parts::link(about, about);
    match cause.split_once(&about.to_string()) {
        Some((before, after)) => vec![parts::prose(before), link, parts::prose(after)],
        None => vec![
            parts::prose(cause),
            parts::text(" ("),
            link,
            parts::text(")"),
        ],
    }
}
