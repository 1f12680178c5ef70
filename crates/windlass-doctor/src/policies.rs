//! Telco Cloud Automation's node policies whose clusters are gone, from a user's own exports of
//! both. The vendor's schema is not public, so columns are found by their headings.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{bail, ensure};
use csv::StringRecord;

use crate::diagnosis::{Code, Diagnosis, Subject};
use crate::error::{Error, Result};
use crate::text::{one_line, read_text};

const LARGEST_EXPORT: u64 = 16 << 20;
const COLLECT: &str = "An export of clusters with the IDs that policies use. No policy has any of these, so it may be the wrong column.";
const CLUSTER_ID: [&str; 3] = ["clusterid", "clusteruuid", "clusteruid"];
const OWN_ID: [&str; 3] = ["id", "uuid", "uid"];

/// A table as CSV.
pub struct Export {
    /// Its file.
    pub path: PathBuf,
    /// The heading of its column of cluster IDs, unless that is a usual one.
    pub column: Option<String>,
}

struct Row {
    line: u64,
    cluster: String,
    /// Its cells under headings that hold names and IDs, each after its heading. Others could hold
    /// anything.
    names: Vec<(String, String)>,
}

fn normalized(heading: &str) -> String {
    let letters = heading.chars().filter(|c| c.is_alphanumeric());
    letters.flat_map(char::to_lowercase).collect()
}

/// The column with one of the `wanted` headings, the headings, and the records below them.
fn table(
    text: &str,
    delimiter: u8,
    wanted: &[String],
) -> Option<(usize, StringRecord, impl Iterator<Item = StringRecord>)> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());
    let mut records = reader.into_records().flatten();
    for record in records.by_ref().take(20) {
        let find = |name: &String| record.iter().position(|cell| normalized(cell) == *name);
        if let Some(column) = wanted.iter().find_map(find) {
            return Some((column, record, records));
        }
    }
    None
}

/// psql draws a rule under the headings, and counts the rows at the end.
fn is_decoration(record: &StringRecord) -> bool {
    let filled: Vec<_> = record.iter().filter(|cell| !cell.is_empty()).collect();
    let is_rule = filled.concat().chars().all(|c| "-+= ".contains(c));
    is_rule || (filled.len() == 1 && filled[0].starts_with(['(', '#']))
}

impl Export {
    /// `usual` are the headings to look for, the best first. `flag` is how a user names another.
    fn rows(&self, usual: &[&str], flag: &str) -> anyhow::Result<Vec<Row>> {
        let text = read_text(&self.path, LARGEST_EXPORT)?.replace("\r\n", "\n");
        let wanted = match &self.column {
            Some(heading) => vec![normalized(heading)],
            None => usual.iter().map(ToString::to_string).collect(),
        };
        let tables = b",;\t|".map(|delimiter| table(&text, delimiter, &wanted));
        let widest = tables
            .into_iter()
            .flatten()
            .max_by_key(|(_, headings, _)| headings.len());
        let Some((column, headings, records)) = widest else {
            let heading = self.column.as_deref().unwrap_or("cluster_id");
            bail!("it has no column {heading}; name the one with cluster IDs by {flag}");
        };
        let mut rows = Vec::new();
        for record in records {
            if is_decoration(&record) || record == headings {
                continue;
            }
            let line = record.position().map_or(0, csv::Position::line);
            let mut surplus = record.iter().skip(headings.len());
            ensure!(
                record.len() > column && surplus.all(str::is_empty),
                "line {line} has {} cells, and the headings are {}; export it again with quotes",
                record.len(),
                headings.len()
            );
            let mut names = Vec::new();
            for (heading, cell) in headings.iter().zip(&record) {
                let word = normalized(heading);
                if word.ends_with("name") || OWN_ID.contains(&word.as_str()) {
                    names.push((heading.into(), cell.into()));
                }
            }
            let id = record[column].trim_matches(['"', '\'', '{', '}', ' ']);
            rows.push(Row {
                line,
                cluster: id.to_lowercase(),
                names,
            });
        }
        Ok(rows)
    }

    fn evidence(&self, row: &Row, words: &str) -> String {
        let line = format!("{}:{}: {words}", self.path.display(), row.line);
        one_line(&line, 900)
    }
}

/// The cluster that now has the name which this policy gives for its own.
fn namesake<'r>(policy: &Row, clusters: &'r [Row]) -> Option<&'r Row> {
    let mut names = policy.names.iter();
    let (_, name) = names.find(|(heading, _)| normalized(heading).starts_with("cluster"))?;
    let has_name = |row: &&Row| !name.is_empty() && row.names.iter().any(|(_, cell)| cell == name);
    clusters.iter().find(has_name)
}

/// The policies of one cluster that is gone make one finding.
pub(crate) fn stale(policies: &Export, clusters: &Export) -> Result<Vec<Diagnosis>> {
    let read = |export: &Export, usual: &[&str], flag| {
        let rows = export.rows(usual, flag);
        rows.map_err(|error| Error::InvalidExport(export.path.clone(), error))
    };
    let policy_rows = read(policies, &CLUSTER_ID, "--policies-column")?;
    let any_id = [CLUSTER_ID, OWN_ID].concat();
    let cluster_rows = read(clusters, &any_id, "--clusters-column")?;
    if cluster_rows.is_empty() {
        return Err(Error::NoClusters(clusters.path.clone()));
    }
    let present: BTreeSet<_> = cluster_rows.iter().map(|row| &row.cluster).collect();
    let mut ids: BTreeSet<_> = policy_rows.iter().map(|row| &row.cluster).collect();
    ids.retain(|id| !matches!(id.as_str(), "" | "null" | "\\n"));
    let mut found = Vec::new();
    for &id in ids.difference(&present) {
        let subject = Subject::Object {
            kind: "cluster".into(),
            namespace: String::new(),
            name: id.clone(),
        };
        let cause = format!("the cluster {id} no longer exists, but its node policies remain");
        let fix = "Delete these policies from the databases of both hub and spoke.";
        let mut diagnosis = Diagnosis::new(Code::PolicyOutlivesCluster, subject, &cause, fix);
        let evidence = &mut diagnosis.finding.evidence;
        let mut rows = policy_rows
            .iter()
            .filter(|row| row.cluster == *id)
            .peekable();
        if let Some(row) = rows.peek().and_then(|first| namesake(first, &cluster_rows)) {
            let id = &row.cluster;
            let words =
                format!("a cluster of the same name has the ID {id}, and gets these policies too");
            evidence.push(clusters.evidence(row, &words));
        }
        // All of them, since this is the list to delete.
        for row in rows {
            let labelled = |(heading, cell): &(String, String)| format!("{heading} {cell}");
            let cells: Vec<_> = row.names.iter().map(labelled).collect();
            evidence.push(policies.evidence(row, &cells.join(", ")));
        }
        found.push(diagnosis.suspected_if(ids.is_disjoint(&present), COLLECT));
    }
    Ok(found)
}
