//! A doctor's report, in the console or as a file of its own.

use askama::Template;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use windlass_doctor::Sheet;
use windlass_pki::keys::sha256;

use crate::html::Html;
use crate::html::parts::{self, Tone};

pub(crate) const STYLE: &str = concat!(
    include_str!("../assets/base.css"),
    include_str!("../assets/frame.css"),
    include_str!("../assets/parts.css"),
    include_str!("../assets/forms.css"),
    include_str!("../assets/pages.css"),
);

#[derive(Template)]
#[template(path = "report.html")]
pub(crate) struct Report<'a> {
    pub sheet: &'a Sheet,
}

#[derive(Template)]
#[template(path = "report_file.html")]
struct File {
    style_digest: String,
    report: Html,
}

/// A whole document, which loads nothing and runs no script.
pub fn report_file(sheet: &Sheet) -> String {
    let file = File {
        style_digest: BASE64_STANDARD.encode(sha256(STYLE.as_bytes()).0),
        report: Html::of(Report { sheet }),
    };
    file.to_string()
}
