//! Tanzu's releases. Some that are not Compatible are normal; none at all is not.

use crate::Diagnosis;
use crate::cluster::Cluster;
use crate::object::{CLUSTER, Object, TANZU_CLUSTER, TANZU_RELEASE, condition, text};

const CODE: &str = "NoCompatibleRelease";
const FIX: &str = "Check that the content library has synchronised, and read the log of the controller that makes releases. They can come 20 minutes late.";
const COLLECT: &str = "`kubectl get tanzukubernetesreleases -o yaml`, for all of them.";

/// Why a release cannot be used.
fn trouble(release: &Object) -> Option<String> {
    let value = release.value();
    let (name, unmet) = ["Compatible", "Ready"]
        .map(|name| (name, condition(&value, name)))
        .into_iter()
        .find(|(_, it)| it["status"] != "True")?;
    let why = [&unmet["message"], &unmet["reason"]]
        .map(text)
        .into_iter()
        .find(|words| !words.is_empty());
    Some(release.says(format_args!(
        "{release} is not {name}: {}",
        why.unwrap_or("it gives no reason")
    )))
}

pub(super) fn unusable(cluster: &Cluster) -> Vec<Diagnosis> {
    let releases = cluster.all(TANZU_RELEASE);
    let troubles: Vec<_> = releases.iter().filter_map(trouble).collect();
    if releases.is_empty() {
        return Vec::new();
    } else if troubles.len() == releases.len() {
        let cause = format!(
            "none of the {} TanzuKubernetesReleases is Ready and Compatible",
            releases.len()
        );
        let is_judged = |release: &Object| release.value()["status"].is_object();
        let is_sure =
            (cluster.scope.is_whole || releases.len() > 1) && releases.iter().any(is_judged);
        return vec![
            Diagnosis::confirmed(CODE, "tanzukubernetesreleases", cause, FIX)
                .showing(troubles)
                .unless((!is_sure).then_some(COLLECT)),
        ];
    }
    let found = [TANZU_CLUSTER, CLUSTER]
        .into_iter()
        .flat_map(|kind| cluster.all(kind))
        .filter_map(|user| {
            let value = user.value();
            let topology = &value["spec"]["topology"];
            let asked = [
                &topology["controlPlane"]["tkr"]["reference"]["name"],
                &value["metadata"]["labels"]["run.tanzu.vmware.com/tkr"],
                &topology["version"],
            ];
            let asked = asked
                .map(text)
                .into_iter()
                .find(|name| !name.is_empty())?
                .replace('+', "---");
            // A cluster may name only the start of a version.
            let is_meant = |release: &&Object| {
                release
                    .id
                    .name
                    .strip_prefix(&asked)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '-']))
            };
            let evidence: Vec<_> = releases
                .iter()
                .filter(is_meant)
                .map(trouble)
                .collect::<Option<_>>()?;
            let cause = format!(
                "{user} names the release {asked}, which is {}",
                if evidence.is_empty() {
                    "not in the input"
                } else {
                    "not usable"
                }
            );
            let collect = (evidence.is_empty() && !cluster.scope.is_whole).then_some(COLLECT);
            Some(
                Diagnosis::confirmed(CODE, user, cause, FIX)
                    .showing(
                        [user.says(format_args!("it names {asked}"))]
                            .into_iter()
                            .chain(evidence),
                    )
                    .unless(collect),
            )
        });
    found.collect()
}
