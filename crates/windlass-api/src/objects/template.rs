//! `ClusterTemplate`, and a Cluster's part in one.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Cluster, Flaw, Health, LONGEST_OWNER_NAME, Object};
use crate::{ClusterId, Kind, Meta, Name, Reference, TemplateId};

/// On a Cluster or an Addon: the ClusterTemplate that it is from.
pub const TEMPLATE: &str = "windlass.dev/template";
/// On a pool or a policy from a template: the UID of the Cluster that it was made for.
pub const MADE_FOR: &str = "windlass.dev/made-for";

/// The spec of an object, without the field that names its owner.
pub type PartialSpec = Map<String, Value>;

/// A cluster with its pools, policies and add-ons, for many Clusters to follow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "windlass.dev",
    version = "v1alpha1",
    kind = "ClusterTemplate",
    namespaced,
    shortname = "template"
)]
#[kube(
    status = "ClusterTemplateStatus",
    derive = "PartialEq",
    doc = "A cluster with its pools, policies and add-ons, for many Clusters to follow."
)]
#[serde(rename_all = "camelCase")]
pub struct ClusterTemplateSpec {
    #[serde(flatten)]
    pub blueprint: Blueprint,
    /// The specs of Addons by name, without `cluster`. Each becomes one Addon, TEMPLATE-NAME, for all its clusters.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub addons: BTreeMap<Name, PartialSpec>,
    /// How many clusters to keep running, for new Clusters to take.
    #[serde(default)]
    #[schemars(range(max = 100))]
    pub spares: u32,
    /// How many clusters get a change at once, after the first has had it alone; by default, 3.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_concurrent: Option<u32>,
}

/// What each cluster of a template has for itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Blueprint {
    /// The spec of each Cluster.
    pub cluster: PartialSpec,
    /// The specs of NodePools by name, without `cluster`. Each cluster gets each, as CLUSTER-NAME.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pools: BTreeMap<Name, PartialSpec>,
    /// The specs of NodePolicies by name, where `pool` is a name in `pools`. Each cluster gets each, as CLUSTER-NAME.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub policies: BTreeMap<Name, PartialSpec>,
}

/// How a template's clusters and spares are doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterTemplateStatus {
    #[serde(flatten)]
    pub health: Health,
    /// The last spec that the hub has accepted. It stays in force while a newer one is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "super::fields::any_object")]
    pub accepted: Option<Box<ClusterTemplateSpec>>,
    /// How many Clusters follow it, without its spares.
    pub clusters: u32,
    /// How many spares could be taken now.
    pub ready_spares: u32,
    /// How many spares have been named.
    pub spares_named: u32,
}

/// How far a Cluster is with its template.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Following {
    /// The template that it is bound to.
    pub template: Reference<TemplateId>,
    /// What the template has given it. The last is what it is to have, and any others may still be in its objects.
    #[schemars(schema_with = "super::fields::any_objects")]
    pub given: Vec<Blueprint>,
    /// How far that is.
    pub stage: FollowingStage,
    /// Since when it has been at rest with a change that is on trial.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub healthy_since: Option<Timestamp>,
    /// Whether it has passed a trial of what it has, which shows that a running cluster can go there.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub vouches: bool,
}

/// A `New` Cluster has its spec filled in. It is then `Taking` over a spare, or else `Applying` its pools and policies. It
/// is also `Applying` each later change, and then `Trying` it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FollowingStage {
    New,
    Taking,
    Applying,
    Trying,
    Done,
}

/// A spare's name is its template's, with a dash and five characters.
const SPARE_SUFFIX: usize = 6;

/// The name that a cluster's own pool or policy has, or a template's Addon.
pub fn part_name(owner: &Name, part: &Name) -> String {
    format!("{owner}-{part}")
}

/// An object of a template's, or the field of its spec that cannot be read.
fn object(kind: Kind, owner: &impl Meta, name: &str, spec: PartialSpec) -> Result<Object, Flaw> {
    let metadata = json!({"name": name, "namespace": owner.meta().namespace});
    Object::from_json(kind, &json!({"metadata": metadata, "spec": spec})).map_err(|error| {
        let problem = error.inner().to_string();
        Flaw::new(error.path().to_string(), problem, "write it in that form")
    })
}

impl Blueprint {
    /// The Cluster that `place` would be with nothing of its own.
    pub fn cluster_for(&self, place: &impl Meta) -> Result<Object, Flaw> {
        object(
            Kind::Cluster,
            place,
            place.name().as_str(),
            self.cluster.clone(),
        )
    }

    /// The pools and policies of a cluster, each with the field that it is from.
    pub fn parts_for(&self, cluster: &impl Meta) -> Vec<(String, Result<Object, Flaw>)> {
        let owner = cluster.name();
        let mut parts = Vec::new();
        for (name, spec) in &self.policies {
            let mut spec = spec.clone();
            if let Some(Value::String(pool)) = spec.get_mut("pool") {
                *pool = format!("{owner}-{pool}");
            }
            let policy = object(Kind::NodePolicy, cluster, &part_name(&owner, name), spec);
            parts.push((format!("spec.policies.{name}"), policy));
        }
        for (name, spec) in &self.pools {
            let mut spec = spec.clone();
            spec.insert("cluster".into(), json!(owner));
            let pool = object(Kind::NodePool, cluster, &part_name(&owner, name), spec);
            parts.push((format!("spec.pools.{name}"), pool));
        }
        parts
    }

    /// How long the name of a cluster may be, so that those of its pools are not too long.
    pub fn longest_cluster_name(&self) -> usize {
        let suffixes = self.pools.keys().map(|name| name.as_str().len() + 1);
        LONGEST_OWNER_NAME.saturating_sub(suffixes.max().unwrap_or(0))
    }
}

impl ClusterTemplate {
    /// Its Addons, each with the field that it is from.
    pub fn addons(&self) -> Vec<(String, Result<Object, Flaw>)> {
        let own = self.name();
        let addon = |(name, spec): (&Name, &PartialSpec)| {
            let mut spec = spec.clone();
            let selector = json!({"matchLabels": {TEMPLATE: own}});
            spec.insert("clusterSelector".into(), selector);
            let at_once = spec.entry("maxConcurrent");
            at_once.or_insert(json!(self.spec.max_concurrent));
            let addon = object(Kind::Addon, self, &part_name(&own, name), spec);
            (format!("spec.addons.{name}"), addon)
        };
        self.spec.addons.iter().map(addon).collect()
    }

    pub fn flaws(&self) -> Vec<Flaw> {
        let blueprint = &self.spec.blueprint;
        let longest = blueprint
            .longest_cluster_name()
            .saturating_sub(SPARE_SUFFIX);
        let name = self.name();
        if name.as_str().len() > longest || name.as_str().contains('.') {
            let fix = format!(
                "use at most {longest} characters and no dots, or shorter names in `pools`"
            );
            let problem = "cannot be the start of a node's name";
            return vec![Flaw::new("metadata.name", problem, fix)];
        }
        let cluster = ("spec.cluster".into(), blueprint.cluster_for(self));
        let mut flaws = Vec::new();
        for (field, object) in [vec![cluster], blueprint.parts_for(self), self.addons()].concat() {
            for mut flaw in object.map_or_else(|flaw| vec![flaw], |object| object.flaws()) {
                let below = flaw.field.strip_prefix("spec").unwrap_or_default();
                flaw.field = format!("{field}{below}");
                flaws.push(flaw);
            }
        }
        for (name, policy) in &blueprint.policies {
            let pool = policy.get("pool").and_then(Value::as_str);
            if blueprint.pools.keys().all(|own| Some(own.as_str()) != pool) {
                let field = format!("spec.policies.{name}.pool");
                let names = Vec::from_iter(blueprint.pools.keys().map(Name::as_str));
                let fix = format!("write one of the names in `pools`: {}", names.join(", "));
                flaws.push(Flaw::new(field, "must name a pool of this template", fix));
            }
        }
        if self.spec.spares > 0 && blueprint.cluster.contains_key("vsphereCsi") {
            let problem =
                "cannot go with `vsphereCsi`, since vCenter would know each volume by its spare";
            flaws.push(Flaw::new("spec.spares", problem, "write 0"));
        }
        flaws
    }
}

impl Cluster {
    /// How far it is with its template.
    pub fn following(&self) -> Option<&Following> {
        self.status.as_ref()?.template.as_ref()
    }

    /// Whether its template has yet to fill in the fields that every other Cluster must have.
    pub fn awaits_template(&self) -> bool {
        let spec = &self.spec;
        spec.template.is_some() && (spec.release.is_empty() || spec.control_plane.is_blank())
    }

    /// The spare whose Machines it has taken, or is taking.
    pub fn spare(&self) -> Option<&Reference<ClusterId>> {
        self.status.as_ref()?.spare.as_ref()
    }

    /// Whether it is in the middle of taking those.
    pub fn is_taking_a_spare(&self) -> bool {
        let stage = self.following().map(|following| following.stage);
        stage == Some(FollowingStage::Taking) && !self.is_deleting()
    }

    /// The UID by which hosts and vCenter know it. That is its spare's, if it has taken one.
    pub fn first_id(&self) -> ClusterId {
        self.spare().map_or(self.id(), |spare| spare.uid)
    }
}
