//! Taking a user through an action: the form, the review of its plan, and the deed.

use axum::extract::rejection::FormRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get};
use windlass_api::Subject;

use super::action::{Action, Done, Plan};
use super::form::{Field, Form, Values};
use super::review::{self, TYPED};
use crate::html::{Answer, Failure, Page, address};
use crate::visit::{Target, Visitor};

/// In bytes.
pub(crate) const LARGEST_FORM: usize = 1 << 20;
/// The field that has the UID of the object that the form was opened for.
const UID: &str = "uid";

type Sent = Result<axum::Form<Values>, FormRejection>;

/// The route of an action on the object in the path.
pub(crate) fn on<A: Action>(action: fn(Subject) -> A) -> MethodRouter {
    let open = move |visitor: Visitor, Target(subject): Target| {
        open(visitor, action(subject.clone()), Some(subject))
    };
    let submit = move |visitor: Visitor, Target(subject): Target, sent: Sent| {
        submit(visitor, action(subject.clone()), Some(subject), sent)
    };
    get(open).post(submit)
}

/// The route of an action on no object.
pub(crate) fn alone<A: Action + Copy>(action: A) -> MethodRouter {
    get(move |visitor: Visitor| open(visitor, action, None))
        .post(move |visitor: Visitor, sent: Sent| submit(visitor, action, None, sent))
}

async fn form_of(visitor: &Visitor, action: &impl Action, target: Option<Subject>) -> Answer<Form> {
    if let Some(right) = action.offer().right {
        visitor.require(&right).await?;
    }
    let Some(subject) = target else {
        return action.form(visitor).await;
    };
    let uid = visitor.object(&subject).await?.reference().uid;
    Ok(action.form(visitor).await?.with(Field::hidden(UID, uid)))
}

async fn open(visitor: Visitor, action: impl Action, target: Option<Subject>) -> Answer {
    let form = form_of(&visitor, &action, target).await?;
    if !form.needs_nothing() {
        return Ok(page(form));
    }
    Ok(match action.plan(&visitor, &form.values()).await {
        Ok(plan) => review::page(&visitor, &form, plan, None).await,
        Err(error) => refused(form, &error),
    })
}

async fn submit(
    visitor: Visitor,
    action: impl Action,
    target: Option<Subject>,
    sent: Sent,
) -> Answer<Response> {
    let axum::Form(sent) = sent.map_err(|rejection| {
        let why = "The form cannot be read, and nothing was changed. It takes 1 MiB; `windlass apply` takes more.";
        Failure::new(rejection.status(), why)
    })?;
    let mut form = form_of(&visitor, &action, target.clone()).await?;
    if let Some(subject) = target
        && form.values().text(UID) != sent.text(UID)
    {
        let why = format!(
            "{subject} has been deleted and made again since you opened this. Nothing was changed."
        );
        return Err(Failure::conflict(why));
    }
    if !form.fill(&sent) {
        return Ok(page(form)
            .with_status(StatusCode::UNPROCESSABLE_ENTITY)
            .into_response());
    }
    if sent.text("step") == "back" {
        return Ok(page(form).into_response());
    }
    let plan = match action.plan(&visitor, &form.values()).await {
        Ok(plan) => plan,
        Err(error) => return Ok(refused(form, &error).into_response()),
    };
    if sent.text("step") != "do" {
        return Ok(review::page(&visitor, &form, plan, None)
            .await
            .into_response());
    }
    if !is_confirmed(&plan, &sent) {
        let review = review::page(&visitor, &form, plan, Some(sent.text(TYPED))).await;
        return Ok(review
            .with_status(StatusCode::UNPROCESSABLE_ENTITY)
            .into_response());
    }
    tracing::info!(
        user = visitor.session.user.name,
        "in the console: {}",
        plan.command
    );
    // It goes on to its end even if the browser hangs up.
    Ok(match tokio::spawn(plan.deed).await? {
        Ok(done) => go_on(&visitor, done).await,
        Err(error) => refused(form, &error).into_response(),
    })
}

/// The review asks for the name also where only the forecast shows that something is destroyed.
fn is_confirmed(plan: &Plan, sent: &Values) -> bool {
    let is_asked_for = plan.destroys || sent.0.contains_key(TYPED);
    !is_asked_for
        || plan
            .name
            .as_ref()
            .is_some_and(|name| name.as_str() == sent.text(TYPED))
}

async fn go_on(visitor: &Visitor, done: Done) -> Response {
    let (address, outcome) = match done {
        Done::Show(page) => return page.into_response(),
        Done::Leave(address, outcome) => (address, outcome),
        Done::Watch(subject, outcome) => {
            visitor.until_present(&subject).await;
            (address::of(&subject), outcome)
        }
    };
    visitor.replace_outcome(Some(outcome));
    Redirect::to(&address).into_response()
}

fn page(form: Form) -> Page {
    Page::new(form.title.clone(), form.section, form)
}

fn refused(mut form: Form, error: &anyhow::Error) -> Page {
    form.blame(error);
    page(form).with_status(StatusCode::UNPROCESSABLE_ENTITY)
}
