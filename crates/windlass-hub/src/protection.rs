//! Deletion protection. A delete cannot be taken back, so the store itself refuses it, whoever asks.

use anyhow::{Context, Result};
use k8s_openapi::api::admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding};
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};
use windlass_api::GROUP;

use crate::{authority::LABEL, credentials::IN_USE, setup::MANAGER};

pub(crate) async fn install(client: &Client) -> Result<()> {
    enforce(client, "deletion-protection.windlass.dev", protected_objects()).await?;
    enforce(client, "owned-objects.windlass.dev", owned_objects()).await
}

fn protected_objects() -> Value {
    let deletes = json!({"apiGroups": [GROUP], "apiVersions": ["*"], "operations": ["DELETE"], "resources": ["clusters", "nodepools"]});
    json!({
        "matchConstraints": {"resourceRules": [deletes]},
        "variables": [
            {"name": "spec", "expression": "dyn(oldObject.spec)"},
            {"name": "hosts", "expression": "has(variables.spec.hosts) ? variables.spec.hosts : variables.spec.controlPlane.hosts"},
        ],
        "validations": [{
            "expression": "has(oldObject.metadata.deletionTimestamp) || \
                !(has(variables.spec.deletionProtection) ? variables.spec.deletionProtection : !has(variables.hosts.sandbox))",
            "message": "it is protected from deletion; first set spec.deletionProtection to false",
            "reason": "Forbidden",
        }],
    })
}

/// Deleting a namespace would take a protected cluster's Machines and keys, the way to its VMs, and its backups.
fn owned_objects() -> Value {
    let deletes = |group: &str, resource: &str| json!({"apiGroups": [group], "apiVersions": ["*"], "operations": ["DELETE"], "resources": [resource]});
    let sweeper = "request.userInfo.username == 'system:serviceaccount:kube-system:namespace-controller'";
    json!({
        "matchConstraints": {"resourceRules": [deletes(GROUP, "machines"), deletes(GROUP, "backups"), deletes("", "secrets")]},
        "matchConditions": [{"name": "namespace-controller", "expression": sweeper}],
        "validations": [{
            "expression": format!("request.resource.resource == 'secrets' && !(has(oldObject.metadata.labels) && ('{LABEL}' in oldObject.metadata.labels || '{IN_USE}' in oldObject.metadata.labels))"),
            "message": "Windlass needs this until the namespace's clusters and backups have been deleted",
            "reason": "Forbidden",
        }],
    })
}

async fn enforce(client: &Client, name: &str, policy: Value) -> Result<()> {
    let object = |kind: &str, spec| {
        Patch::Apply(
            json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}),
        )
    };
    let parameters = PatchParams::apply(MANAGER).force();
    let policies = Api::<ValidatingAdmissionPolicy>::all(client.clone());
    policies
        .patch(name, &parameters, &object("ValidatingAdmissionPolicy", policy))
        .await
        .context("cannot set up deletion protection")?;
    let binding =
        object("ValidatingAdmissionPolicyBinding", json!({"policyName": name, "validationActions": ["Deny"]}));
    let bindings = Api::<ValidatingAdmissionPolicyBinding>::all(client.clone());
    bindings.patch(name, &parameters, &binding).await.map(drop).context("cannot set up deletion protection")
}
