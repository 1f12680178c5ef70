//! What a ClusterTemplate may not ask for, beyond the flaws of its parts.

use windlass_api::Flaw;
use windlass_api::objects::{Admitted, ClusterTemplate, Object};

/// The fields that no cluster can change.
const FIXED: [&str; 7] = [
    "cni",
    "controlPlane.network",
    "controlPlane.port",
    "dnsDomain",
    "kubeProxy",
    "podCidrs",
    "serviceCidrs",
];

/// The first change that could not reach the clusters which follow a template.
pub(super) fn late_change(old: &ClusterTemplate, new: &ClusterTemplate) -> Option<Flaw> {
    let has_clusters = old.status.iter().any(|status| status.clusters > 0);
    if !has_clusters || !old.has_accepted_spec() {
        return None;
    }
    let [before, after] = [old, new].map(|template| {
        let cluster = template.spec.blueprint.cluster_for(template);
        serde_json::json!(cluster.ok())
    });
    let has_changed = |field: &&str| {
        let path = format!("/spec/{}", field.replace('.', "/"));
        before.pointer(&path) != after.pointer(&path)
    };
    let of_cluster = FIXED.into_iter().find(has_changed);
    let moved_policy = new.spec.blueprint.policies.iter().find(|(name, policy)| {
        let earlier = old.spec.blueprint.policies.get(*name);
        earlier.is_some_and(|earlier| earlier.get("pool") != policy.get("pool"))
    });
    let field = of_cluster
        .map(|field| format!("spec.cluster.{field}"))
        .or(moved_policy.map(|(name, _)| format!("spec.policies.{name}.pool")))?;
    let problem = "cannot change while clusters follow the template";
    Some(Flaw::new(
        field,
        problem,
        "put it back, or make a new template",
    ))
}

/// The first setting of a policy that the sandboxes of its pool cannot have.
pub(super) fn beyond_its_hosts(template: &ClusterTemplate) -> Option<Flaw> {
    let parts = template.spec.blueprint.parts_for(template);
    let is_on_sandboxes = |name: windlass_api::Name| {
        let mut all = parts.iter().filter_map(|(_, part)| part.as_ref().ok());
        all.any(|part| matches!(part, Object::NodePool(pool) if pool.spec.hosts.is_sandbox() && part.subject().key.name == name))
    };
    parts.iter().find_map(|(field, part)| match part {
        Ok(Object::NodePolicy(policy)) if is_on_sandboxes(policy.spec.pool.clone()) => {
            let mut flaw = policy.tuning().beyond_a_sandbox()?;
            flaw.field = flaw.field.replacen("spec", field, 1);
            Some(flaw)
        }
        _ => None,
    })
}
