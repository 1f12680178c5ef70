//! The style sheet, the script and the icon, which are all that a page loads.

use std::sync::LazyLock;

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::routing::get;
use windlass_pki::keys::sha256;

use crate::report::STYLE;

const ALL: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", STYLE),
    (
        "console.js",
        "text/javascript; charset=utf-8",
        include_str!("../../assets/console.js"),
    ),
    (
        "icon.svg",
        "image/svg+xml",
        include_str!("../../assets/icon.svg"),
    ),
];

/// Their folder. Its name changes when any of them does, so browsers can keep them for good.
pub(super) static FOLDER: LazyLock<String> = LazyLock::new(|| {
    let contents = ALL.map(|(_, _, content)| content).concat();
    format!("/assets/{:.12}", sha256(contents.as_bytes()).to_string())
});

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let mut router = Router::new();
    for (name, kind, content) in ALL {
        let headers = [
            (CONTENT_TYPE, kind),
            (CACHE_CONTROL, "max-age=31536000, immutable"),
        ];
        router = router.route(&format!("{}/{name}", *FOLDER), get((headers, content)));
    }
    router
}
