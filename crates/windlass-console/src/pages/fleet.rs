//! Every cluster, those that need a person first. The search, the filters and the order are in the address.

use std::collections::BTreeSet;

use askama::Template;
use axum::extract::Query;
use serde::{Deserialize, Serialize};
use windlass_api::objects::answers_to;
use windlass_api::{Kind, Name};
use windlass_explain::fleet::{Count, Summary};
use windlass_explain::why::Standing;

use super::heading::{Heading, list_page};
use super::search::{Search, text_of};
use crate::actions::{Action, Create};
use crate::html::parts::{self, Tone, stacked, text};
use crate::html::{Answer, Column, Html, Paged, Section, Table, address};
use crate::visit::Visitor;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Health {
    Attention,
    Progress,
    Ready,
}

impl Health {
    fn of(standing: Standing) -> Self {
        match standing {
            Standing::NeedsAttention => Self::Attention,
            Standing::InProgress | Standing::OnHold | Standing::Deleting => Self::Progress,
            Standing::Ready => Self::Ready,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Sort {
    Name,
    Health,
    Release,
    Workers,
    Backup,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Filter {
    q: String,
    namespace: String,
    release: String,
    health: Option<Health>,
    sort: Option<Sort>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    reverse: bool,
    page: Option<usize>,
}

/// A count that leads to the clusters that it counts.
struct Tile {
    label: &'static str,
    tone: Tone,
    count: usize,
    address: String,
    is_current: bool,
}

#[derive(Template)]
#[template(path = "fleet_filters.html")]
struct Filters<'a> {
    filter: &'a Filter,
    tiles: Vec<Tile>,
    namespaces: &'a BTreeSet<Name>,
    releases: &'a BTreeSet<Name>,
}

impl Filter {
    /// The first page of the same, with one change.
    fn address(&self, change: impl FnOnce(&mut Self)) -> String {
        let mut changed = Self {
            page: None,
            ..self.clone()
        };
        change(&mut changed);
        address::with_query("/", &changed)
    }

    /// The parameters that the form has no control for.
    fn kept(&self) -> Vec<(String, String)> {
        let Self {
            health,
            sort,
            reverse,
            ..
        } = *self;
        let query = serde_urlencoded::to_string(Self {
            health,
            sort,
            reverse,
            ..Self::default()
        });
        let pairs = url::form_urlencoded::parse(query.as_deref().unwrap_or_default().as_bytes());
        pairs
            .into_owned()
            .filter(|(_, value)| !value.is_empty())
            .collect()
    }

    /// All but the filter by health, which the tiles count.
    fn select<'v>(&self, visitor: &'v Visitor) -> Vec<&'v Summary> {
        let search = Search::new(&self.q);
        let release = self.release.parse::<Name>().ok();
        let runs_it = |summary: &Summary| {
            summary
                .release
                .as_ref()
                .zip(release.as_ref())
                .is_some_and(|(its, asked)| answers_to(its, asked))
        };
        let is_selected = |summary: &&Summary| {
            let key = &summary.subject.key;
            let texts = || {
                let mut texts = vec![format!("{}/{}", key.namespace_or_default(), key.name)];
                texts.extend(summary.release.iter().map(Name::to_string));
                texts.extend(summary.findings.iter().map(text_of));
                texts
            };
            let labels = || {
                let cluster = visitor.objects().clusters.get(key)?;
                cluster.metadata.labels.as_ref()
            };
            (self.namespace.is_empty() || self.namespace == key.namespace_or_default())
                && (self.release.is_empty() || runs_it(summary))
                && (self.q.is_empty() || search.finds(labels(), texts))
        };
        visitor.view.fleet().iter().filter(is_selected).collect()
    }

    fn order(&self, visitor: &Visitor, summaries: &mut [&Summary]) {
        let version = |summary: &&Summary| {
            let release = windlass_api::Key::global(summary.release.as_ref()?);
            Some(visitor.objects().releases.get(&release)?.spec.kubernetes)
        };
        match self.sort.unwrap_or(Sort::Health) {
            Sort::Name => summaries.sort_by_key(|summary| &summary.subject.key.name),
            Sort::Health => {
                summaries.sort_by_key(|summary| (summary.standing, summary.findings.is_empty()))
            }
            Sort::Release => summaries.sort_by_cached_key(version),
            Sort::Workers => summaries.sort_by_key(|summary| summary.workers.wanted),
            Sort::Backup => summaries.sort_by_key(|summary| summary.last_backup),
        }
        if self.reverse {
            summaries.reverse();
        }
    }

    fn column(&self, label: &'static str, sort: Sort) -> Column {
        let is_sorted = self.sort.unwrap_or(Sort::Health) == sort;
        let resort = |filter: &mut Self| {
            filter.sort = Some(sort);
            filter.reverse = is_sorted && !self.reverse;
        };
        Column {
            label,
            sorted: Some(self.address(resort)),
            order: is_sorted.then_some(if self.reverse {
                "descending"
            } else {
                "ascending"
            }),
        }
    }

    fn tiles(&self, selected: &[&Summary]) -> Vec<Tile> {
        let tile = |(label, tone, health): (_, _, Option<Health>)| Tile {
            label,
            tone,
            count: selected
                .iter()
                .filter(|summary| has_health(summary, health))
                .count(),
            address: self.address(|filter| filter.health = health),
            is_current: self.health == health,
        };
        let all = [
            ("All clusters", Tone::Plain, None),
            ("Need attention", Tone::Bad, Some(Health::Attention)),
            ("In progress", Tone::Busy, Some(Health::Progress)),
            ("Ready", Tone::Good, Some(Health::Ready)),
        ];
        all.map(tile).into()
    }
}

fn has_health(summary: &Summary, wanted: Option<Health>) -> bool {
    wanted.is_none_or(|wanted| wanted == Health::of(summary.standing))
}

pub(crate) async fn show(visitor: Visitor, Query(filter): Query<Filter>) -> Answer {
    let may_create = !visitor.namespaces_for("create").await?.is_empty();
    let mut heading = Heading::of(
        Section::Fleet,
        "Every cluster that you may see, and what each waits for.",
    );
    heading
        .offers
        .extend(may_create.then(|| Create::FromForm.offer()));
    if visitor.view.fleet().is_empty() {
        let nothing = nothing_to_show(&visitor, may_create).await?;
        return Ok(list_page(Section::Fleet, heading, Html::default(), nothing));
    }

    let mut selected = filter.select(&visitor);
    let filters = Filters {
        filter: &filter,
        tiles: filter.tiles(&selected),
        namespaces: visitor.view.namespaces(),
        releases: visitor.view.releases(),
    };
    selected.retain(|summary| has_health(summary, filter.health));
    filter.order(&visitor, &mut selected);
    let paged = Paged::of(selected, filter.page, |page| {
        filter.address(|filter| filter.page = page)
    });
    let columns = [
        filter.column("Cluster", Sort::Name),
        filter.column("Health", Sort::Health),
        filter.column("Release", Sort::Release),
        filter.column("Workers", Sort::Workers),
        filter.column("Last backup", Sort::Backup),
        "Waiting for".into(),
    ];
    let mut table = Table::new("fleet", columns);
    for summary in paged.rows {
        table.add(address::of(&summary.subject), row(summary));
    }
    table.pager = paged.pager;
    let list = table.or(parts::empty(
        "No cluster matches",
        "Search by name, namespace, release, label or cause.",
    ));
    Ok(list_page(Section::Fleet, heading, Html::of(filters), list))
}

async fn nothing_to_show(visitor: &Visitor, may_create: bool) -> Answer<Html> {
    if may_create {
        return Ok(parts::empty(
            "No clusters yet",
            "Choose New cluster, or run `windlass apply -f FILE`.",
        ));
    }
    if visitor.sees_all(Kind::Cluster) || !visitor.namespaces_for("list").await?.is_empty() {
        return Ok(parts::empty(
            "No clusters yet",
            "Those that your team creates will show here.",
        ));
    }
    let user = &visitor.session.user.name;
    let advice = format!(
        "The hub's administrator can give the user {user}, or one of your groups, a role in a namespace."
    );
    Ok(parts::empty("You have no role yet", &advice))
}

pub(super) fn ready_of(Count { ready, wanted }: Count) -> String {
    format!("{ready} of {wanted}")
}

fn row(summary: &Summary) -> [Html; 6] {
    let Summary {
        subject,
        release,
        next_release,
        ..
    } = summary;
    let next_release = next_release.as_ref().map(|next| format!("going to {next}"));
    let replicas = format!("control plane {}", ready_of(summary.replicas));
    [
        stacked(
            parts::link(subject, &subject.key.name),
            subject.key.namespace_or_default(),
        ),
        parts::standing(&summary.standing),
        stacked(
            release.as_ref().map(text).unwrap_or_default(),
            next_release.unwrap_or_default(),
        ),
        stacked(text(ready_of(summary.workers)), replicas),
        summary
            .last_backup
            .as_ref()
            .map_or_else(|| text("None"), parts::when),
        parts::brief(summary.findings.first()),
    ]
}
