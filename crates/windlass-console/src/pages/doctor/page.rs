//! The doctor's form, and its report.

use askama::Template;
use axum::extract::Request;
use axum::http::StatusCode;

use super::examination;
use super::upload::{LARGEST, MOST_FILES};
use crate::html::{Answer, Failure, Html, Page, Section, parts};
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

/// Anyone whom an identity provider knows can sign in, and that alone is not to get the use of the hub's disk.
async fn require_role(visitor: &Visitor) -> Answer<()> {
    if visitor.namespaces_for("list").await?.is_empty() {
        let why = "The doctor here is for users who have a role. `windlass doctor` needs none.";
        return Err(Failure::forbidden(why));
    }
    Ok(())
}

pub(crate) async fn show(visitor: Visitor) -> Answer {
    require_role(&visitor).await?;
    Ok(page(Doctor::default()))
}

pub(crate) async fn examine(visitor: Visitor, request: Request) -> Answer {
    require_role(&visitor).await?;
    Ok(
        match examination::examine(&visitor.console.entrance.uploads, request).await {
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
        },
    )
}
