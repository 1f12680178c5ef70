//! The top of a page, and the page that is no more than a list below one.

use askama::Template;
use windlass_api::Subject;

use crate::actions::Offer;
use crate::html::{Follow, Html, Page, Section, address, parts};

#[derive(Default, Template)]
#[template(path = "parts/heading.html")]
pub(super) struct Heading {
    /// The pages above it, each with its address.
    pub trail: Vec<(String, String)>,
    pub title: String,
    pub badge: Html,
    pub subtitle: String,
    pub offers: Vec<Offer>,
    /// Where a kubeconfig is downloaded.
    pub kubeconfig: Option<String>,
}

impl Heading {
    pub fn of(section: Section, subtitle: impl Into<String>) -> Self {
        Self {
            title: section.label().into(),
            subtitle: subtitle.into(),
            ..Self::default()
        }
    }

    pub fn of_object(subject: &Subject, owner: Option<Subject>) -> Self {
        let section = Section::of(subject.kind);
        let mut trail = vec![(section.label().to_owned(), section.address())];
        trail.extend(owner.map(|owner| (owner.key.name.to_string(), address::of(&owner))));
        let mut subtitle = subject.kind.as_str().to_owned();
        subtitle.extend(
            subject
                .key
                .namespace
                .iter()
                .map(|name| format!(" in the namespace {name}")),
        );
        Self {
            trail,
            title: subject.key.name.to_string(),
            subtitle,
            ..Self::default()
        }
    }
}

/// Buttons in a row of a table. `about` tells them from those of other rows, for a screen reader.
pub(super) fn row_buttons(offers: Vec<Offer>, about: &Subject) -> Html {
    #[derive(Template)]
    #[template(path = "parts/row_buttons.html")]
    struct Buttons<'a> {
        offers: Vec<Offer>,
        about: &'a Subject,
    }
    if offers.is_empty() {
        return Html::default();
    }
    Html::of(Buttons { offers, about })
}

/// A page that follows the store.
pub(super) fn list_page(section: Section, heading: Heading, filters: Html, list: Html) -> Page {
    #[derive(Template)]
    #[template(path = "list.html")]
    struct List {
        heading: Html,
        filters: Html,
        list: Html,
    }
    let heading = Html::of(heading);
    Page::new(
        section.label(),
        section,
        List {
            heading,
            filters,
            list,
        },
    )
    .following(Follow::Changes)
}
