//! Forms: their fields, what has been entered, and which field each error stands beside.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use anyhow::Result;
use askama::Template;
use windlass_actions::edit::Overtaken;
use windlass_actions::words;
use windlass_api::manifest::{Problem, Refusal};

use crate::html::{Section, parts};

/// What a browser has sent, by the names of the fields.
#[derive(Clone, Default, serde::Deserialize)]
#[serde(transparent)]
pub(crate) struct Values(pub BTreeMap<String, String>);

impl Values {
    /// As it was typed.
    pub fn raw(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn text(&self, name: &str) -> &str {
        self.raw(name).trim()
    }

    pub fn is_ticked(&self, name: &str) -> bool {
        !self.text(name).is_empty()
    }

    pub fn read<T, E: Display>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<T> {
        parse(self.text(name)).map_err(|why| Mistake::at(name, why))
    }

    pub fn parse<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        self.read(name, str::parse)
    }

    pub fn optional<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        self.is_ticked(name).then(|| self.parse(name)).transpose()
    }
}

fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', ' ']).filter(|item| !item.is_empty())
}

/// Labels, with commas or spaces between them.
pub(super) fn labels(text: &str) -> Result<BTreeMap<String, String>, &'static str> {
    items(text).map(words::label).collect()
}

/// Names, in the same way.
pub(super) fn names(text: &str) -> Result<Vec<windlass_api::Name>, windlass_api::ParseError> {
    items(text).map(str::parse).collect()
}

/// Something wrong with one field.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct Mistake {
    field: String,
    message: String,
}

impl Mistake {
    pub fn at(field: &str, why: impl Display) -> anyhow::Error {
        let (field, message) = (field.into(), why.to_string());
        Self { field, message }.into()
    }
}

#[derive(PartialEq)]
pub(crate) enum Control {
    Line,
    Number(RangeInclusive<u32>),
    /// Each choice with its label.
    Choice(Vec<(String, String)>),
    Tick,
    Yaml,
    Hidden,
}

type Check = Box<dyn Fn(&str) -> Result<(), String> + Send + Sync>;

#[derive(Template)]
#[template(path = "parts/field.html")]
pub(crate) struct Field {
    pub name: String,
    label: String,
    hint: String,
    pub control: Control,
    pub value: String,
    is_required: bool,
    /// Whether it is folded away until it is needed.
    is_rare: bool,
    /// The fields of a manifest that it fills, so that their flaws are its own.
    fills: &'static [&'static str],
    check: Option<Check>,
    errors: Vec<String>,
    /// The value that the form started with, or would start with now.
    start: String,
    /// Whether to show that, because someone else has changed the object.
    is_overtaken: bool,
}

impl Field {
    pub fn new(name: impl ToString, label: impl ToString, control: Control) -> Self {
        Self {
            name: name.to_string(),
            label: label.to_string(),
            hint: String::new(),
            is_required: !matches!(control, Control::Line | Control::Tick),
            control,
            value: String::new(),
            is_rare: false,
            fills: &[],
            check: None,
            errors: Vec::new(),
            start: String::new(),
            is_overtaken: false,
        }
    }

    pub fn hidden(name: &str, value: impl ToString) -> Self {
        Self::new(name, "", Control::Hidden).starting_with(value)
    }

    /// It starts with the first choice.
    pub fn choice(
        name: &str,
        label: &str,
        choices: impl IntoIterator<Item = (impl ToString, impl ToString)>,
    ) -> Self {
        let choices = choices
            .into_iter()
            .map(|(value, label)| (value.to_string(), label.to_string()));
        let choices = Vec::from_iter(choices);
        let first = choices.first().cloned().unwrap_or_default().0;
        Self::new(name, label, Control::Choice(choices)).starting_with(first)
    }

    pub fn starting_with(self, value: impl ToString) -> Self {
        let (start, value) = (value.to_string(), value.to_string());
        Self {
            value,
            start,
            ..self
        }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self {
            hint: hint.into(),
            ..self
        }
    }

    pub fn required(self) -> Self {
        Self {
            is_required: true,
            ..self
        }
    }

    pub fn rare(self) -> Self {
        Self {
            is_rare: true,
            ..self
        }
    }

    pub fn filling(self, fills: &'static [&'static str]) -> Self {
        Self { fills, ..self }
    }

    /// What is entered must be something that `parse` takes.
    pub fn read_by<T, E: Display>(
        self,
        parse: impl Fn(&str) -> Result<T, E> + Send + Sync + 'static,
    ) -> Self {
        let check = move |text: &str| parse(text).map(drop).map_err(|why| why.to_string());
        Self {
            check: Some(Box::new(check)),
            ..self
        }
    }

    fn mistake(&self) -> Option<String> {
        let value = self.value.trim();
        match &self.control {
            Control::Hidden => None,
            _ if value.is_empty() => self.is_required.then(|| "Fill this in.".into()),
            Control::Number(range)
                if !value.parse().is_ok_and(|number| range.contains(&number)) =>
            {
                Some(format!(
                    "Write a whole number from {} to {}.",
                    range.start(),
                    range.end()
                ))
            }
            Control::Choice(choices) if choices.iter().all(|(choice, _)| choice != value) => {
                Some(format!("{value} is no longer a choice."))
            }
            _ => self.check.as_ref()?(value).err(),
        }
    }

    fn describe(&self, Problem { line, flaw }: &Problem) -> Option<String> {
        let (field, problem, fix) = (&flaw.field, &flaw.problem, &flaw.fix);
        if self.control == Control::Yaml {
            let line = line
                .map(|line| format!("Line {line}: "))
                .unwrap_or_default();
            let colon = if field.is_empty() { "" } else { ": " };
            return Some(format!("{line}{field}{colon}{problem}. Fix: {fix}"));
        }
        let is_own = self.fills.iter().any(|filled| field.starts_with(filled));
        is_own.then(|| format!("{problem}; {fix}"))
    }
}

#[derive(Template)]
#[template(path = "form.html")]
pub(crate) struct Form {
    pub title: String,
    pub section: Section,
    /// Where Cancel leads.
    pub back: String,
    intro: String,
    /// A link to another way of getting there.
    pub alternative: Option<(&'static str, String)>,
    pub fields: Vec<Field>,
    /// What is wrong, and belongs to no field.
    errors: Vec<String>,
}

impl Form {
    pub fn new(title: impl Into<String>, section: Section, back: String) -> Self {
        Self {
            title: title.into(),
            section,
            back,
            intro: String::new(),
            alternative: None,
            fields: Vec::new(),
            errors: Vec::new(),
        }
    }

    /// One that is about an object, and leads back to its page.
    pub fn about(subject: &windlass_api::Subject, verb: &str) -> Self {
        let back = crate::html::address::of(subject);
        Self::new(format!("{verb} {subject}"), Section::of(subject.kind), back)
    }

    pub fn intro(self, intro: impl Into<String>) -> Self {
        Self {
            intro: intro.into(),
            ..self
        }
    }

    pub fn with(mut self, field: Field) -> Self {
        self.fields.push(field);
        self
    }

    pub fn values(&self) -> Values {
        Values(
            self.fields
                .iter()
                .map(|field| (field.name.clone(), field.value.clone()))
                .collect(),
        )
    }

    /// Takes what has been entered, and says whether each field by itself is in order.
    pub fn fill(&mut self, values: &Values) -> bool {
        for field in &mut self.fields {
            field.value = values.raw(&field.name).replace("\r\n", "\n");
            field.errors.extend(field.mistake());
        }
        !self.has_errors()
    }

    /// Whether it can go straight to its plan.
    pub fn needs_nothing(&self) -> bool {
        self.fields
            .iter()
            .all(|field| field.is_rare || field.control == Control::Hidden)
    }

    pub fn has_rare_fields(&self) -> bool {
        self.fields.iter().any(|field| field.is_rare)
    }

    fn are_rare_fields_open(&self) -> bool {
        let is_in_use = |field: &Field| field.value != field.start || !field.errors.is_empty();
        self.needs_nothing()
            || self
                .fields
                .iter()
                .any(|field| field.is_rare && is_in_use(field))
    }

    fn has_errors(&self) -> bool {
        !self.errors.is_empty() || self.fields.iter().any(|field| !field.errors.is_empty())
    }

    /// Puts an error beside the field that it is about, or else above all.
    pub fn blame(&mut self, error: &anyhow::Error) {
        if let Some(mistake) = error.downcast_ref::<Mistake>()
            && let Some(field) = self
                .fields
                .iter_mut()
                .find(|field| field.name == mistake.field)
        {
            field.errors.push(mistake.message.clone());
        } else if let Some(refusal) = error.downcast_ref::<Refusal>() {
            for problem in refusal.problems().iter().take(20) {
                self.place(problem);
            }
        } else if error.is::<Overtaken>() {
            self.overtake(error);
        } else {
            // The store puts the names of a policy and its binding before that policy's own words.
            let whole = format!("{error:#}");
            self.errors.push(
                whole
                    .split_once("denied request: ")
                    .map_or(whole.as_str(), |(_, words)| words)
                    .into(),
            );
        }
    }

    fn place(&mut self, problem: &Problem) {
        for field in &mut self.fields {
            if let Some(message) = field.describe(problem) {
                // A cluster and its pool may have the same flaw from the same field.
                if field.errors.is_empty() || field.control == Control::Yaml {
                    field.errors.push(message);
                }
                return;
            }
        }
        let flaw = &problem.flaw;
        self.errors
            .push(format!("{}: {}; {}", flaw.field, flaw.problem, flaw.fix));
    }

    /// Once the user has been shown the other change, the form is about the object as it is now.
    fn overtake(&mut self, error: &anyhow::Error) {
        self.errors.push(format!(
            "{error}. What you entered is kept, with the present state below it. If you go on, yours replaces that."
        ));
        for field in &mut self.fields {
            match field.control {
                Control::Hidden => field.value = field.start.clone(),
                _ => field.is_overtaken = true,
            }
        }
    }
}
