//! What other pods decide about a pod's place: affinity, anti-affinity and spread.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use k8s_openapi::api::core::v1::{Pod, PodAffinityTerm, PodSpec, TopologySpreadConstraint};
use kube::ResourceExt;

use super::selectors::{Labels, matcher, repelling, unselected};
use super::site::Site;

/// The labels of each namespace.
pub(super) type Namespaces = HashMap<String, Labels>;

/// One look at all pods, after which each node is quick to judge.
pub(super) struct Neighbours {
    /// For each term of its affinity: a label, and the values of it that will do. Without any, it need only be there.
    near: Vec<(String, Option<BTreeSet<String>>)>,
    /// The labels and values of the nodes that it must keep away from.
    apart: BTreeSet<(String, String)>,
    spreads: Vec<Spread>,
}

struct Spread {
    key: String,
    /// How many of the pods that count are in each domain.
    counts: BTreeMap<String, i32>,
    /// How far a domain may be ahead before the pod is added.
    slack: i32,
    least_domains: usize,
}

fn attractions(pod: &Pod) -> &[PodAffinityTerm] {
    let all = || {
        let affinity = pod
            .spec
            .as_ref()?
            .affinity
            .as_ref()?
            .pod_affinity
            .as_ref()?;
        affinity
            .required_during_scheduling_ignored_during_execution
            .as_deref()
    };
    all().unwrap_or_default()
}

fn aversions(pod: &Pod) -> &[PodAffinityTerm] {
    let all = || {
        let affinity = pod
            .spec
            .as_ref()?
            .affinity
            .as_ref()?
            .pod_anti_affinity
            .as_ref()?;
        affinity
            .required_during_scheduling_ignored_during_execution
            .as_deref()
    };
    all().unwrap_or_default()
}

/// Tells whether a term of `owner` is about a pod.
fn is_about<'t>(
    term: &'t PodAffinityTerm,
    owner: &'t Pod,
    namespaces: &'t Namespaces,
) -> impl Fn(&Pod) -> bool + 't {
    let selects_pod = matcher(term.label_selector.as_ref());
    let selects_namespace = matcher(term.namespace_selector.as_ref());
    let named = term.namespaces.as_deref().unwrap_or_default();
    move |pod| {
        let place = pod.metadata.namespace.as_ref();
        let is_in_reach = if named.is_empty() && term.namespace_selector.is_none() {
            place == owner.metadata.namespace.as_ref()
        } else {
            place.is_some_and(|it| {
                named.contains(it) || namespaces.get(it).is_some_and(&selects_namespace)
            })
        };
        is_in_reach && selects_pod(pod.labels())
    }
}

impl Spread {
    fn of(rule: &TopologySpreadConstraint, pod: &Pod, spec: &PodSpec, sites: &[Site]) -> Self {
        let selects = matcher(rule.label_selector.as_ref());
        let counts_for_it = |other: &Pod| {
            let mut keys = rule.match_label_keys.iter().flatten();
            other.metadata.namespace == pod.metadata.namespace
                && other.metadata.deletion_timestamp.is_none()
                && selects(other.labels())
                && keys.all(|key| {
                    pod.labels()
                        .get(key)
                        .is_none_or(|own| other.labels().get(key) == Some(own))
                })
        };
        let ignores_selector = rule.node_affinity_policy.as_deref() == Some("Ignore");
        let heeds_taints = rule.node_taints_policy.as_deref() == Some("Honor");
        let mut counts = BTreeMap::new();
        for site in sites {
            if let Some(domain) = site.labels.get(&rule.topology_key)
                && (ignores_selector || unselected(spec, &site.name, &site.labels).is_none())
                && !(heeds_taints && repelling(spec, &site.taints).is_some())
            {
                let own = site.pods.iter().filter(|other| counts_for_it(other));
                *counts.entry(domain.clone()).or_default() += own.count() as i32;
            }
        }
        Self {
            key: rule.topology_key.clone(),
            counts,
            slack: rule.max_skew - i32::from(selects(pod.labels())),
            least_domains: rule.min_domains.unwrap_or(1) as usize,
        }
    }

    /// A new node may be the first of its domain.
    fn allows(&self, labels: &Labels) -> bool {
        let Some(domain) = labels.get(&self.key) else {
            return false;
        };
        let count = self.counts.get(domain).copied().unwrap_or(0);
        let least = self.counts.values().copied().min().unwrap_or(0).min(count);
        let has_enough_domains = self.counts.len() >= self.least_domains;
        count - if has_enough_domains { least } else { 0 } <= self.slack
    }
}

impl Neighbours {
    pub fn of(pod: &Pod, spec: &PodSpec, sites: &[Site], namespaces: &Namespaces) -> Self {
        let domains_with = |term: &PodAffinityTerm| {
            let is_meant = is_about(term, pod, namespaces);
            let occupied = sites
                .iter()
                .filter(|site| site.pods.iter().any(|it| is_meant(it)));
            let domains = occupied.filter_map(|site| site.labels.get(&term.topology_key).cloned());
            BTreeSet::from_iter(domains)
        };
        let mut near = Vec::new();
        for term in attractions(pod) {
            let domains = domains_with(term);
            // The first of a group that keeps together may go anywhere.
            let is_first = domains.is_empty() && is_about(term, pod, namespaces)(pod);
            near.push((term.topology_key.clone(), (!is_first).then_some(domains)));
        }
        let mut apart = BTreeSet::new();
        for term in aversions(pod) {
            let domains = domains_with(term).into_iter();
            apart.extend(domains.map(|domain| (term.topology_key.clone(), domain)));
        }
        for site in sites {
            for other in &site.pods {
                for term in aversions(other) {
                    if let Some(domain) = site.labels.get(&term.topology_key)
                        && is_about(term, other, namespaces)(pod)
                    {
                        apart.insert((term.topology_key.clone(), domain.clone()));
                    }
                }
            }
        }
        let rules = spec.topology_spread_constraints.iter().flatten();
        let binding = rules.filter(|rule| rule.when_unsatisfiable == "DoNotSchedule");
        Self {
            near,
            apart,
            spreads: binding
                .map(|rule| Spread::of(rule, pod, spec, sites))
                .collect(),
        }
    }

    /// Why the pod may not go to a node with these labels.
    pub fn objection(&self, labels: &Labels) -> Option<String> {
        for (key, domains) in &self.near {
            let will_do = |own| domains.as_ref().is_none_or(|all| all.contains(own));
            if !labels.get(key).is_some_and(will_do) {
                return Some(format!(
                    "has no pod in its {key} that the pod's affinity asks for"
                ));
            }
        }
        if let Some((key, _)) = self
            .apart
            .iter()
            .find(|(key, it)| labels.get(key) == Some(it))
        {
            return Some(format!(
                "has a pod in its {key} that anti-affinity keeps it from"
            ));
        }
        let uneven = self.spreads.iter().find(|spread| !spread.allows(labels))?;
        Some(format!("does not satisfy its spread over {}", uneven.key))
    }
}
