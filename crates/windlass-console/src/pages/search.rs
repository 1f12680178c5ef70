//! A search box, and matching what has been typed in it.

use std::collections::BTreeMap;

use askama::Template;
use serde::{Deserialize, Serialize};
use windlass_api::Finding;

use crate::html::{Html, Paged, address, parts};

/// The query of a list: what is searched for, and the page.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Listing {
    q: String,
    page: Option<usize>,
}

impl Listing {
    pub(super) fn search(&self) -> Search {
        Search::new(&self.q)
    }

    pub(super) fn search_box(&self, label: &str) -> Html {
        #[derive(Template)]
        #[template(path = "parts/search_form.html")]
        struct Form<'a> {
            label: &'a str,
            typed: &'a str,
        }
        Html::of(Form {
            label,
            typed: &self.q,
        })
    }

    /// The page that is asked for of the list at `path`.
    pub(super) fn page_of<T>(&self, all: Vec<T>, path: &str) -> Paged<T> {
        Paged::of(all, self.page, |page| {
            address::with_query(
                path,
                &Self {
                    page,
                    ..self.clone()
                },
            )
        })
    }
}

/// A finding is found by its code and by its cause.
pub(super) fn text_of(finding: &Finding) -> String {
    format!("{} {}", finding.code, finding.cause)
}

/// Words, each of which must be found.
pub(super) struct Search(Vec<String>);

impl Search {
    pub fn new(typed: &str) -> Self {
        Self(
            typed
                .split_whitespace()
                .take(16)
                .map(str::to_lowercase)
                .collect(),
        )
    }

    /// `texts` is called only if there is something to look for. A label is found as `key=value`.
    pub fn finds(
        &self,
        labels: Option<&BTreeMap<String, String>>,
        texts: impl FnOnce() -> Vec<String>,
    ) -> bool {
        if self.0.is_empty() {
            return true;
        }
        let mut all = texts();
        all.extend(
            labels
                .into_iter()
                .flatten()
                .map(|(key, value)| format!("{key}={value}")),
        );
        let all = all.join("\n").to_lowercase();
        self.0.iter().all(|word| all.contains(word))
    }
}
