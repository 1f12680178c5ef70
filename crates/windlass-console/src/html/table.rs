//! Tables. On a phone, each row becomes a card.

use askama::Template;

use super::page::Html;

pub(crate) struct Column {
    pub label: &'static str,
    /// The address of the same table, sorted by this column.
    pub sorted: Option<String>,
    /// `ascending` or `descending`, if it is sorted so now.
    pub order: Option<&'static str>,
}

impl From<&'static str> for Column {
    fn from(label: &'static str) -> Self {
        Self {
            label,
            sorted: None,
            order: None,
        }
    }
}

#[derive(Template)]
#[template(path = "parts/table.html")]
pub(crate) struct Table {
    /// Its ID, and the class of its styles.
    name: &'static str,
    columns: Vec<Column>,
    /// Each with its ID, by which the script keeps a row while others come and go.
    rows: Vec<(String, Vec<Html>)>,
    pub pager: Html,
}

impl Table {
    pub fn new(name: &'static str, columns: impl IntoIterator<Item = impl Into<Column>>) -> Self {
        Self {
            name,
            columns: columns.into_iter().map(Into::into).collect(),
            rows: Vec::new(),
            pager: Html::default(),
        }
    }

    pub fn add(&mut self, id: impl std::fmt::Display, cells: impl Into<Vec<Html>>) {
        self.rows
            .push((format!("{}:{id}", self.name), cells.into()));
    }

    /// `instead`, if it has no rows.
    pub fn or(self, instead: Html) -> Html {
        if self.rows.is_empty() {
            instead
        } else {
            Html::of(self)
        }
    }
}
