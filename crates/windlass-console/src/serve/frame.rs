//! The document around a page.

use askama::Template;
use axum::response::{IntoResponse, Response};
use windlass_api::hubs::Standing;
use windlass_api::{Digest, Kind};
use windlass_pki::keys::sha256;

use super::assets;
use crate::html::{Follow, Html, Page, Section, parts};
use crate::visit::Visitor;

#[derive(Template)]
#[template(path = "frame.html")]
struct Frame<'a> {
    assets: &'a str,
    page: &'a Page,
    /// No one, on the pages for signing in.
    user: Option<&'a str>,
    sections: Vec<Section>,
    outcome: Option<String>,
    content: Html,
}

#[derive(Template)]
#[template(path = "content.html")]
struct Content<'a> {
    body: &'a Html,
    is_paused: bool,
    /// None, for a user who may not see the site's hosts either.
    hubs: Vec<Standing>,
}

impl Frame<'_> {
    fn digest(&self) -> Digest {
        digest(&self.content)
    }

    /// The script's pause between two requests for the page, if it is to make any.
    fn seconds(&self) -> Option<u32> {
        match self.page.follow {
            Follow::Not => None,
            Follow::Changes => Some(0),
            Follow::Every(seconds) => Some(seconds),
        }
    }

    fn is_current(&self, section: &Section) -> bool {
        self.page.section == Some(*section)
    }
}

/// What the script keeps up to date: a page's body, below the warnings about the hubs.
pub(super) fn content(page: &Page, visitor: Option<&Visitor>) -> Html {
    if page.is_part {
        return page.body.clone();
    }
    Html::of(Content {
        body: &page.body,
        is_paused: visitor.is_some_and(|visitor| visitor.console.backend.is_paused()),
        hubs: visitor
            .filter(|visitor| visitor.sees_all(Kind::Host))
            .map_or_else(Vec::new, |visitor| visitor.console.backend.hubs()),
    })
}

/// Tells one state of a page's content from another.
pub(super) fn digest(content: &Html) -> Digest {
    sha256(content.as_str().as_bytes())
}

pub(super) fn around(page: &Page, visitor: Option<&Visitor>) -> Response {
    let lists = [Kind::Host, Kind::Network, Kind::Release].into_iter();
    let lists = lists.filter(|kind| visitor.is_some_and(|visitor| visitor.sees_all(*kind)));
    let sections = [Section::Fleet, Section::Backups]
        .into_iter()
        .chain(lists.map(Section::of));
    let frame = Frame {
        assets: &assets::FOLDER,
        page,
        user: visitor.map(|visitor| visitor.session.user.name.as_str()),
        sections: sections.chain([Section::Doctor]).collect(),
        outcome: visitor.and_then(|visitor| visitor.replace_outcome(None)),
        content: content(page, visitor),
    };
    (page.status, axum::response::Html(frame.to_string())).into_response()
}
