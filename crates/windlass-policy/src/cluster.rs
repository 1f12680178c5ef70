//! The objects of one cluster that decide what is allowed.

use std::collections::BTreeMap;

use kube::core::SelectorExt;

use crate::own_pods;
use crate::pod::Pod;
use crate::policy::{Direction, Namespaces, Policy, Rule, Selection};

/// An object's labels.
pub type Labels = BTreeMap<String, String>;
/// An object's namespace and name. A Namespace itself is in the namespace `""`.
pub type Place = (String, String);

/// A cluster, as far as policies go.
#[derive(Clone, Debug, Default)]
pub struct Cluster {
    /// Its pods.
    pub pods: BTreeMap<Place, Pod>,
    /// The labels of its namespaces.
    pub namespaces: BTreeMap<Place, Labels>,
    /// Its policies.
    pub policies: BTreeMap<Place, Policy>,
}

impl Cluster {
    /// The name and the rules of each policy that isolates `pod` in this direction.
    pub(crate) fn isolating<'c>(
        &'c self,
        pod: &Pod,
        direction: Direction,
    ) -> impl Iterator<Item = (&'c str, &'c [Rule])> {
        let from_its_first = self
            .policies
            .range((pod.namespace.clone(), String::new())..);
        let is_exempt = own_pods::is_trial(pod);
        let own = from_its_first
            .take_while(move |((namespace, _), _)| *namespace == pod.namespace && !is_exempt);
        own.filter_map(move |((_, name), policy)| {
            Some((name.as_str(), policy.rules_for(pod, direction)?))
        })
    }

    /// Whether policies let only some callers through to `pod`, rather than all or none.
    pub fn is_selective(&self, pod: &Pod) -> bool {
        self.isolating(pod, Direction::Ingress)
            .any(|(_, rules)| !rules.is_empty())
    }

    pub(crate) fn selects(&self, selection: &Selection, pod: &Pod) -> bool {
        selection.pods.matches(&pod.labels)
            && match &selection.namespaces {
                Namespaces::Named(name) => *name == pod.namespace,
                Namespaces::Matching(selector) if selector.selects_all() => true,
                Namespaces::Matching(selector) => {
                    let labels = self.namespaces.get(&(String::new(), pod.namespace.clone()));
                    labels.is_some_and(|labels| selector.matches(labels))
                }
            }
    }
}
