//! Downloading a Helm chart from a repository or an OCI registry.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use url::Url;
use windlass_api::objects::{Chart, PinnedChart};
use windlass_linux::{Context, files};
use windlass_pki::keys::sha256;

use crate::error::fail;
use crate::{Cache, Error, Result, Upstream, registry};

/// The largest archive of a chart, in bytes.
const LARGEST: usize = 32 << 20;
const LARGEST_INDEX: usize = 256 << 20;

/// Where requests for a chart go.
pub fn address(chart: &Chart) -> Result<Url> {
    let text = chart.repository.as_str().trim_end_matches('/');
    let scheme = if chart.plain_http { "http" } else { "https" };
    Ok(match text.strip_prefix("oci:") {
        Some(rest) => format!("{scheme}:{rest}/").parse()?,
        None => format!("{text}/").parse()?,
    })
}

/// The chart's archive, and what it is pinned by from now on.
pub async fn download(upstream: &Upstream, chart: &Chart) -> Result<(PinnedChart, Vec<u8>)> {
    let located = match chart.repository.scheme() {
        "oci" => registry::chart(upstream, &address(chart)?, &chart.name, &chart.version).await,
        _ => in_index(upstream, chart).await,
    };
    let (url, published) = match located {
        Err(error) if let Some(hint) = hint(chart, &error) => Err(error).context(hint)?,
        other => other?,
    };
    let archive = upstream.read_up_to(&url, "*/*", LARGEST).await?;
    let found = sha256(&archive);
    if let Some(wanted) = published
        .into_iter()
        .chain(chart.sha256)
        .find(|wanted| *wanted != found)
    {
        return fail(format!("its archive has the digest {found}, not {wanted}"));
    }
    let pinned = PinnedChart {
        reference: chart.reference(),
        sha256: found,
    };
    Ok((pinned, archive))
}

/// The usual slip behind an error.
fn hint(chart: &Chart, error: &Error) -> Option<&'static str> {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |cause| {
        cause.source()
    });
    let says = |word| causes.clone().any(|cause| cause.to_string().contains(word));
    Some(match error {
        Error::NotFound(_) if chart.repository.scheme() != "oci" => {
            "it is no Helm repository; write an OCI registry with oci://"
        }
        Error::NotFound(_)
            if chart
                .repository
                .path()
                .ends_with(&format!("/{}", chart.name)) =>
        {
            "there is no such chart; leave its name out of `repository`"
        }
        Error::NotFound(_) => "there is no such chart or version; `version` must be one exact tag",
        _ if says("UnknownIssuer") => "its certificate is not trusted; put its authority in `ca`",
        _ if says("CaUsedAsEndEntity") => {
            "it shows an authority's own certificate; give it one with `basicConstraints=CA:FALSE`"
        }
        _ => return None,
    })
}

#[derive(Deserialize)]
struct Index {
    entries: BTreeMap<String, Option<Vec<Entry>>>,
    #[serde(rename = "apiVersion")]
    _is_an_index: IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    version: String,
    urls: Vec<String>,
    digest: Option<String>,
}

async fn in_index(upstream: &Upstream, chart: &Chart) -> Result<registry::Located> {
    let repository = address(chart)?;
    let url = repository.join("index.yaml")?;
    let text = upstream.read_up_to(&url, "*/*", LARGEST_INDEX).await?;
    let parse = move || {
        let options = serde_saphyr::options! { with_snippet: false, budget: serde_saphyr::budget! {
            max_events: LARGEST_INDEX, max_nodes: LARGEST_INDEX, max_total_scalar_bytes: LARGEST_INDEX,
        }};
        serde_saphyr::from_slice_with_options::<Index>(&text, options).ok()
    };
    // The server may be anything that the hub can reach, so nothing of its answer is quoted.
    let index = tokio::task::spawn_blocking(parse).await?;
    let mut index =
        index.with_context(|| format!("{url} is not the index of a Helm repository"))?;

    let Chart { name, version, .. } = chart;
    let entries = index.entries.remove(name).flatten();
    let entries = entries.with_context(|| format!("{repository} has no chart {name}"))?;
    let is_it =
        |entry: &&Entry| entry.version.trim_start_matches('v') == version.trim_start_matches('v');
    let Some(entry) = entries.iter().find(is_it) else {
        let newest = Vec::from_iter(entries.iter().take(5).map(|entry| entry.version.as_str()));
        return fail(format!(
            "{name} has no version {version}; the newest are {}",
            newest.join(", ")
        ));
    };
    let file = repository.join(
        entry
            .urls
            .first()
            .context("the index gives no address for it")?,
    )?;
    if file.scheme() == "oci" {
        return fail(format!(
            "it has moved to {file}; write that registry as its repository"
        ));
    }
    Ok((
        file,
        entry.digest.as_ref().and_then(|digest| digest.parse().ok()),
    ))
}

impl Cache {
    fn chart_record(&self, reference: &str) -> std::path::PathBuf {
        self.contents()
            .join(format!("charts/{}.json", sha256(reference.as_bytes())))
    }

    /// Notes a chart that a bundle has brought. Its archive is among the blobs.
    pub fn note_chart(&self, pinned: &PinnedChart) -> Result<()> {
        Ok(files::write(
            &self.chart_record(&pinned.reference),
            files::encode(pinned)?,
            files::PUBLIC,
        )?)
    }

    /// Every chart that a bundle has brought.
    pub fn imported_charts(&self) -> Vec<PinnedChart> {
        let records = files::entries(&self.contents().join("charts"));
        let read = |record: &std::path::PathBuf| files::load(record).ok()?;
        records.iter().filter_map(read).collect()
    }

    /// The chart, if a bundle has brought it.
    pub fn imported_chart(&self, chart: &Chart) -> Option<(PinnedChart, Vec<u8>)> {
        let pinned: PinnedChart = files::load(&self.chart_record(&chart.reference())).ok()??;
        let archive = std::fs::read(self.blobs().path(pinned.sha256)).ok()?;
        chart.is(&pinned).then_some((pinned, archive))
    }
}
