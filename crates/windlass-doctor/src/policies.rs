//! Telco Cloud Automation's node policies whose clusters are gone, from a user's own exports of both. The vendor's
//! schema is not public, so columns are found by their headings.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::Diagnosis;

const LARGEST_EXPORT: u64 = 32 << 20;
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
    /// Its cells under headings that hold names and IDs, each after its heading. Others could hold anything.
    names: Vec<(String, String)>,
}

/// A small file as text, whatever mark of its encoding it starts with.
pub(crate) fn read_text(path: &Path, largest: u64) -> Result<String> {
    let (file, mut bytes) = (std::fs::File::open(path)?.take(largest + 1), Vec::new());
    encoding_rs_io::DecodeReaderBytesBuilder::new()
        .strip_bom(true)
        .build(file)
        .read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= largest / 2,
        "it is larger than {} KiB; check that it is the right file",
        largest >> 11
    );
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn plain(heading: &str) -> String {
    heading
        .chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

impl Export {
    /// `usual` are the headings to look for, the best first. `flag` is how a user names another.
    fn rows(&self, usual: &[&str], flag: &str) -> Result<Vec<Row>> {
        let text = read_text(&self.path, LARGEST_EXPORT)?.replace("\r\n", "\n");
        let wanted = self
            .column
            .as_deref()
            .map_or(usual.iter().map(|it| it.to_string()).collect(), |it| {
                vec![plain(it)]
            });
        let tables = b",;\t|".map(|delimiter| {
            let mut reader = csv::ReaderBuilder::new();
            let reader = reader
                .delimiter(delimiter)
                .has_headers(false)
                .flexible(true)
                .trim(csv::Trim::All)
                .from_reader(text.as_bytes());
            let mut records = reader.into_records().flatten();
            let find = |record: &csv::StringRecord| {
                wanted
                    .iter()
                    .find_map(|name| record.iter().position(|it| plain(it) == *name))
            };
            let (column, headings) = records
                .by_ref()
                .take(20)
                .find_map(|record| Some((find(&record)?, record)))?;
            Some((column, headings, records))
        });
        let Some((column, headings, records)) = tables
            .into_iter()
            .flatten()
            .max_by_key(|(_, headings, _)| headings.len())
        else {
            bail!(
                "it has no column {}; name the one with cluster IDs by {flag}",
                self.column.as_deref().unwrap_or("cluster_id")
            );
        };
        let mut rows = Vec::new();
        for record in records {
            let line = record.position().map_or(0, csv::Position::line);
            let filled: Vec<_> = record.iter().filter(|cell| !cell.is_empty()).collect();
            // psql draws a rule under the headings, and counts the rows at the end.
            let is_decoration = filled
                .iter()
                .all(|it| it.chars().all(|c| "-+= ".contains(c)))
                || (filled.len() == 1 && filled[0].starts_with(['(', '#']));
            if is_decoration || record == headings {
                continue;
            }
            let is_ragged = record.len() <= column
                || record
                    .iter()
                    .skip(headings.len())
                    .any(|cell| !cell.is_empty());
            ensure!(
                !is_ragged,
                "line {line} has {} cells, and the headings are {}; export it again with quotes",
                record.len(),
                headings.len()
            );
            let is_name = |(heading, _): &(&str, &str)| {
                plain(heading).ends_with("name") || OWN_ID.contains(&&*plain(heading))
            };
            let names = headings
                .iter()
                .zip(&record)
                .filter(is_name)
                .map(|(heading, cell)| (heading.into(), cell.into()))
                .collect();
            rows.push(Row {
                line,
                cluster: record[column]
                    .trim_matches(['"', '\'', '{', '}', ' '])
                    .to_lowercase(),
                names,
            });
        }
        Ok(rows)
    }
}

/// The policies of one cluster that is gone make one finding.
pub(crate) fn stale(policies: &Export, clusters: &Export) -> Result<Vec<Diagnosis>> {
    let named = |export: &Export| export.path.display().to_string();
    let policy_rows = policies
        .rows(&CLUSTER_ID, "--policies-column")
        .with_context(|| named(policies))?;
    let cluster_rows = clusters
        .rows(&[CLUSTER_ID, OWN_ID].concat(), "--clusters-column")
        .with_context(|| named(clusters))?;
    ensure!(
        !cluster_rows.is_empty(),
        "{}: it lists no cluster, so every policy would look stale; export them all",
        named(clusters)
    );
    let present: BTreeSet<_> = cluster_rows.iter().map(|row| &row.cluster).collect();
    let ids: BTreeSet<_> = policy_rows
        .iter()
        .map(|row| &row.cluster)
        .filter(|id| !matches!(id.as_str(), "" | "null" | "\\n"))
        .collect();
    let collect = "An export of clusters with the IDs that policies use. No policy has any of these, so it may be the wrong column.";
    let found = ids.difference(&present).map(|id| {
        let rows: Vec<_> = policy_rows
            .iter()
            .filter(|row| row.cluster == **id)
            .collect();
        let is_cluster_name =
            |(heading, _): &&(String, String)| plain(heading).starts_with("cluster");
        let name = rows[0]
            .names
            .iter()
            .find(is_cluster_name)
            .map(|(_, name)| name)
            .filter(|name| !name.is_empty());
        let heir = cluster_rows
            .iter()
            .find(|row| row.names.iter().any(|(_, cell)| Some(cell) == name));
        let heir = heir.map(|row| {
            format!(
                "{}:{}: a cluster of the same name has the ID {}, and gets these policies too",
                named(clusters),
                row.line,
                row.cluster
            )
        });
        let cause = format!("the cluster {id} no longer exists, but its node policies remain");
        let fix = "Delete these policies from the databases of both hub and spoke.";
        let mut diagnosis =
            Diagnosis::confirmed("PolicyOutlivesCluster", format!("cluster/{id}"), cause, fix)
                .showing(heir);
        // All of them, since this is the list to delete.
        diagnosis.finding.evidence.extend(rows.iter().map(|row| {
            let cells = Vec::from_iter(
                row.names
                    .iter()
                    .map(|(heading, cell)| format!("{heading} {cell}")),
            );
            crate::diagnosis::tidy(
                &format!("{}:{}: {}", named(policies), row.line, cells.join(", ")),
                900,
            )
        }));
        diagnosis.unless(ids.is_disjoint(&present).then_some(collect))
    });
    Ok(found.collect())
}
