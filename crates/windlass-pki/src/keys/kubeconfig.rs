//! Writing a kubeconfig.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use windlass_api::protocol::Identity;

/// A kubeconfig that needs no other file.
pub fn kubeconfig(
    name: &str,
    server: impl std::fmt::Display,
    authority: &str,
    user: &Identity,
) -> Value {
    let data = |pem: &str| BASE64_STANDARD.encode(pem);
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {
            "server": format!("https://{server}"),
            "certificate-authority-data": data(authority),
        }}],
        "users": [{"name": name, "user": {
            "client-certificate-data": data(&user.certificate),
            "client-key-data": data(&user.key.0),
        }}],
    })
}
