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
    sentence: Vec<Html>,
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
