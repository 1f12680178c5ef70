//! Matching labels and taints.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, PodSpec, Taint, Toleration,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};

pub(super) type Labels = BTreeMap<String, String>;

/// A selector that is absent, or is not valid, selects nothing.
pub(super) fn matcher(selector: Option<&LabelSelector>) -> impl Fn(&Labels) -> bool + use<> {
    let selector = selector.and_then(|selector| Selector::try_from(selector.clone()).ok());
    move |labels| selector.as_ref().is_some_and(|it| it.matches(labels))
}

fn holds(rule: &NodeSelectorRequirement, value: Option<&str>) -> bool {
    let listed = rule.values.as_deref().unwrap_or_default();
    let is_listed = listed.iter().any(|it| Some(it.as_str()) == value);
    let numbers = || Some((value?.parse::<i64>().ok()?, listed.first()?.parse().ok()?));
    match rule.operator.as_str() {
        "In" => is_listed,
        "NotIn" => !is_listed,
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers().is_some_and(|(own, bound)| own > bound),
        "Lt" => numbers().is_some_and(|(own, bound)| own < bound),
        _ => false,
    }
}

pub(super) fn selects_node(selector: &NodeSelector, name: &str, labels: &Labels) -> bool {
    let is_met = |term: &NodeSelectorTerm| {
        let of_labels = term.match_expressions.iter().flatten();
        let of_labels =
            of_labels.map(|rule| holds(rule, labels.get(&rule.key).map(String::as_str)));
        let of_name = term
            .match_fields
            .iter()
            .flatten()
            .map(|rule| holds(rule, Some(name)));
        let mut all = of_labels.chain(of_name).peekable();
        all.peek().is_some() && all.all(|holds| holds)
    };
    selector.node_selector_terms.iter().any(is_met)
}

/// Why a pod's `nodeSelector` or its node affinity rules a node out.
pub(super) fn unselected(pod: &PodSpec, name: &str, labels: &Labels) -> Option<String> {
    let mut wanted = pod.node_selector.iter().flatten();
    if let Some((key, value)) = wanted.find(|(key, value)| labels.get(*key) != Some(value)) {
        return Some(format!("lacks the label {key}={value}"));
    }
    let affinity = pod.affinity.as_ref()?.node_affinity.as_ref()?;
    let required = affinity
        .required_during_scheduling_ignored_during_execution
        .as_ref()?;
    (!selects_node(required, name, labels)).then(|| "does not match its node affinity".into())
}

/// The first taint that keeps a pod off a node.
pub(super) fn repelling<'t>(pod: &PodSpec, taints: &'t [Taint]) -> Option<&'t Taint> {
    let tolerates = |toleration: &Toleration, taint: &Taint| {
        let text = |field: &Option<String>| field.clone().unwrap_or_default();
        let is_any_or = |field, own: &str| ["", own].contains(&text(field).as_str());
        is_any_or(&toleration.key, &taint.key)
            && is_any_or(&toleration.effect, &taint.effect)
            && (text(&toleration.operator) == "Exists"
                || text(&toleration.value) == text(&taint.value))
    };
    taints.iter().find(|taint| {
        let mut tolerations = pod.tolerations.iter().flatten();
        taint.effect != "PreferNoSchedule" && !tolerations.any(|it| tolerates(it, taint))
    })
}
