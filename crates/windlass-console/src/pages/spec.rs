//! An object's spec as YAML, for those who may see it and not edit it.

use askama::Template;
use windlass_api::Kind;
use windlass_api::objects::Object;

use crate::actions::Edit;
use crate::html::Html;

const MOST_LINES: usize = 400;

#[derive(Template)]
#[template(path = "spec.html")]
struct Spec<'a> {
    lines: Vec<&'a str>,
    is_whole: bool,
    /// Whether the page has little else to say of it.
    is_open: bool,
}

/// Nothing, for a kind that users do not edit.
pub(super) fn of(object: &Object) -> Html {
    let kind = object.subject().kind;
    if !Edit::KINDS.contains(&kind) {
        return Html::default();
    }
    let yaml = serde_saphyr::to_string(&serde_json::json!(object)["spec"]).unwrap_or_default();
    let mut lines = yaml.lines();
    Html::of(Spec {
        lines: lines.by_ref().take(MOST_LINES).collect(),
        is_whole: lines.next().is_none(),
        is_open: matches!(kind, Kind::Addon | Kind::NodePolicy),
    })
}
