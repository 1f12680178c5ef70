//! The addresses of pages.

use serde::Serialize;
use windlass_api::{Kind, Subject};

/// An object's page.
pub(crate) fn of(Subject { kind, key }: &Subject) -> String {
    match &key.namespace {
        Some(namespace) => format!("/{}/{namespace}/{}", kind.plural(), key.name),
        None => format!("/{}/{}", kind.plural(), key.name),
    }
}

/// A page or an action below it.
pub(crate) fn below(subject: &Subject, part: &str) -> String {
    format!("{}/{part}", of(subject))
}

/// The route that [`of`] leads to for every object of a kind.
pub(crate) fn pattern(kind: Kind) -> String {
    let namespace = if kind.is_namespaced() {
        "/{namespace}"
    } else {
        ""
    };
    format!("/{}{namespace}/{{name}}", kind.plural())
}

/// A path with a query, less the parameters that are empty.
pub(crate) fn with_query(path: &str, query: &impl Serialize) -> String {
    let whole = serde_urlencoded::to_string(query).unwrap_or_default();
    let pairs = whole.split('&').filter(|pair| !pair.ends_with('='));
    match Vec::from_iter(pairs).join("&").as_str() {
        "" => path.into(),
        query => format!("{path}?{query}"),
    }
}
