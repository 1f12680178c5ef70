//! What the store refuses, whoever asks. A delete cannot be taken back, so it is not left to the hub to judge.

use anyhow::Result;
use serde_json::{Value, json};
use windlass_api::{ABANDON, NO};

/// Each policy, with the binding that turns it on.
pub(super) fn policies() -> Result<Vec<Value>> {
    let abandoned = format!(
        "!(oldObject.metadata.?annotations[?'{ABANDON}'].orValue('no').lowerAscii() in {NO:?})"
    );
    let text = include_str!("protection.yaml").replace("IS_ABANDONED", &abandoned);
    let mut objects = Vec::new();
    for policy in serde_saphyr::from_multiple::<Value>(&text)? {
        let binding = json!({
            "apiVersion": policy["apiVersion"],
            "kind": "ValidatingAdmissionPolicyBinding",
            "metadata": policy["metadata"],
            "spec": {"policyName": policy["metadata"]["name"], "validationActions": ["Deny"]},
        });
        objects.extend([policy, binding]);
    }
    Ok(objects)
}
