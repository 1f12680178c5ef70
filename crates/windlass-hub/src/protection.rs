//! Deletion protection. A delete cannot be taken back, so the store itself refuses it, whoever asks.

use anyhow::{Context, Result};
use k8s_openapi::api::admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding};
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use serde_json::json;
use windlass_api::GROUP;

use crate::setup::MANAGER;

const NAME: &str = "deletion-protection.windlass.dev";

pub(crate) async fn install(client: &Client) -> Result<()> {
    let object = |kind: &str, spec| {
        Patch::Apply(
            json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": NAME}, "spec": spec}),
        )
    };
    let deletes = json!({"apiGroups": [GROUP], "apiVersions": ["*"], "operations": ["DELETE"], "resources": ["clusters", "nodepools"]});
    let policy = json!({
        "matchConstraints": {"resourceRules": [deletes]},
        "variables": [
            {"name": "spec", "expression": "dyn(oldObject.spec)"},
            {"name": "hosts", "expression": "has(variables.spec.hosts) ? variables.spec.hosts : variables.spec.controlPlane.hosts"},
        ],
        "validations": [{
            "expression": "has(oldObject.metadata.deletionTimestamp) || \
                !(has(variables.spec.deletionProtection) ? variables.spec.deletionProtection : has(variables.hosts.selector))",
            "message": "it is protected from deletion; first set spec.deletionProtection to false",
            "reason": "Forbidden",
        }],
    });
    let parameters = PatchParams::apply(MANAGER).force();
    let policies = Api::<ValidatingAdmissionPolicy>::all(client.clone());
    policies
        .patch(NAME, &parameters, &object("ValidatingAdmissionPolicy", policy))
        .await
        .context("cannot set up deletion protection")?;
    let binding =
        object("ValidatingAdmissionPolicyBinding", json!({"policyName": NAME, "validationActions": ["Deny"]}));
    let bindings = Api::<ValidatingAdmissionPolicyBinding>::all(client.clone());
    bindings.patch(NAME, &parameters, &binding).await.map(drop).context("cannot set up deletion protection")
}
