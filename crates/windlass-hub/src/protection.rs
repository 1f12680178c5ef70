//! What the store refuses, whoever asks. A delete cannot be taken back, so it is not left to the hub to judge.

use anyhow::Result;
use kube::api::DynamicObject;
use windlass_api::{ABANDON, NO};

/// Each policy, with the binding that turns it on.
pub(crate) fn policies() -> Result<Vec<DynamicObject>> {
    let abandoned = format!(
        "!(oldObject.metadata.?annotations[?'{ABANDON}'].orValue('no').lowerAscii() in {NO:?})"
    );
    let text = include_str!("protection.yaml").replace("IS_ABANDONED", &abandoned);
    let mut objects = Vec::new();
    for policy in serde_saphyr::from_multiple::<serde_json::Value>(&text)? {
        let binding = serde_json::json!({
            "apiVersion": policy["apiVersion"],
            "kind": "ValidatingAdmissionPolicyBinding",
            "metadata": policy["metadata"],
            "spec": {"policyName": policy["metadata"]["name"], "validationActions": ["Deny"]},
        });
        objects.extend([
            serde_json::from_value(policy)?,
            serde_json::from_value(binding)?,
        ]);
    }
    Ok(objects)
}
