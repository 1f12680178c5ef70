//! What a handler answers with. The frame goes around it later.

use std::fmt;

use askama::Template;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use windlass_api::Kind;

/// Markup that a template has rendered.
#[derive(Clone, Default)]
pub(crate) struct Html(String);

impl Html {
    pub fn of(template: impl Template) -> Self {
        Self(template.to_string())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Html {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl askama::filters::HtmlSafe for Html {}

/// An entry of the navigation.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Section {
    Fleet,
    Backups,
    Hosts,
    Networks,
    Releases,
    Doctor,
    Sessions,
}

impl Section {
    /// The one in which objects of that kind are found.
    pub fn of(kind: Kind) -> Self {
        match kind {
            Kind::Backup => Self::Backups,
            Kind::Host => Self::Hosts,
            Kind::Network | Kind::AddressClaim => Self::Networks,
            Kind::Release => Self::Releases,
            _ => Self::Fleet,
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Fleet => "Fleet",
            Self::Backups => "Backups",
            Self::Hosts => "Hosts",
            Self::Networks => "Networks",
            Self::Releases => "Releases",
            Self::Doctor => "Doctor",
            Self::Sessions => "Sessions",
        }
    }

    pub fn address(self) -> String {
        match self {
            Self::Fleet => "/".into(),
            other => format!("/{}", other.label().to_lowercase()),
        }
    }
}

/// How a page that is open keeps up.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Follow {
    /// It stays as it is.
    Not,
    /// It follows from stored objects alone, so its next request waits until it would differ.
    Changes,
    /// It is asked for again after this many seconds.
    Every(u32),
}

#[derive(Clone)]
pub(crate) struct Page {
    pub status: StatusCode,
    pub title: String,
    pub section: Option<Section>,
    pub body: Html,
    pub follow: Follow,
    /// The script shows it within another page.
    pub is_part: bool,
}

impl Page {
    pub fn new(title: impl ToString, section: Section, body: impl Template) -> Self {
        Self {
            status: StatusCode::OK,
            title: title.to_string(),
            section: Some(section),
            body: Html::of(body),
            follow: Follow::Not,
            is_part: false,
        }
    }

    pub fn following(self, follow: Follow) -> Self {
        Self { follow, ..self }
    }

    pub fn within_another(self) -> Self {
        Self {
            is_part: true,
            ..self
        }
    }

    pub fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        (self.status, axum::Extension(self)).into_response()
    }
}
