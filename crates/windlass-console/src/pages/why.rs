//! The answer of `windlass why`: the chain of causes, with evidence and a fix.

use askama::Template;
use windlass_actions::words::namespace_flag;
use windlass_api::{Finding, Subject};
use windlass_explain::Cause;
use windlass_explain::why::{Explanation, State};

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
    /// The object that it is about, if that has a page other than the one above.
    about: Option<Subject>,
    below: Html,
}

/// Nothing, for an object that has neither a wait nor a notice.
pub(super) fn panel(visitor: &Visitor, explanation: &Explanation) -> Html {
    let subject = &explanation.subject;
    let flag = namespace_flag(subject.key.namespace.as_ref());
    Html::of(Why {
        explanation,
        tone: parts::words_for(explanation.standing()).0,
        chain: chain(visitor, subject, &explanation.causes),
        command: format!("windlass{flag} why {subject}"),
    })
}

fn chain(visitor: &Visitor, waiter: &Subject, causes: &[Cause]) -> Html {
    let mut links = Vec::new();
    for cause in causes {
        let finding = &cause.waiting.finding;
        let subject = finding.subject.within(waiter.key.namespace.as_ref());
        let below = chain(visitor, &subject, &cause.below);
        let has_page = subject != *waiter && visitor.view.snapshot.contains(&subject);
        links.push(Link {
            cause,
            finding,
            about: has_page.then_some(subject),
            below,
        });
    }
    Html::of(Chain { links })
}
