//! The doctor's form, and its report.

use askama::Template;
use axum::extract::Multipart;
use axum::http::StatusCode;

use super::examination;
use super::upload::{LARGEST, MOST_FILES};
use crate::html::{Html, Page, Section, parts};
use crate::report::Report;
use crate::visit::Visitor;

#[derive(Default, Template)]
#[template(path = "doctor.html")]
struct Doctor {
    error: Option<String>,
    report: Option<Html>,
}

fn page(doctor: Doctor) -> Page {
    Page::new("Doctor", Section::Doctor, doctor)
}

pub(crate) async fn show() -> Page {
    page(Doctor::default())
}

pub(crate) async fn examine(visitor: Visitor, form: Multipart) -> Page {
    match examination::examine(&visitor.console.entrance.uploads, form).await {
        Ok(sheet) => {
            let report = Some(Html::of(Report { sheet: &sheet }));
            page(Doctor {
                report,
                error: None,
            })
        }
        Err(error) => {
            let error = Some(error.to_string());
            page(Doctor {
                error,
                report: None,
            })
            .with_status(StatusCode::UNPROCESSABLE_ENTITY)
        }
    }
}
