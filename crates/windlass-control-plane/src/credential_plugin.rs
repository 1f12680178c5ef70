//! Handing a client certificate to a Kubernetes component, so that it takes up the next one without a restart.
//!
//! A certificate in a kubeconfig is read once. One in a file is read again, but an open connection goes on with the old
//! one for up to five minutes. One from a credential plugin is asked for again when it is said to expire, and then every
//! connection is replaced. The plugin is `cat`.

use std::fmt::Display;
use std::path::Path;

use jiff::Timestamp;
use serde_json::json;
use windlass_api::protocol::{Component, Identity};
use windlass_linux::files::{self, PRIVATE};
use windlass_pki::keys::{self, Claims};

use crate::error::Result;

const API_VERSION: &str = "client.authentication.k8s.io/v1";

/// Writes `COMPONENT.kubeconfig` in `folder`.
pub fn write_kubeconfig(
    component: Component,
    folder: &Path,
    server: impl Display,
    authority: &str,
    user: &Identity,
) -> Result<()> {
    let path = folder.join(format!("{component}.kubeconfig"));
    let credential = folder.join(format!("{component}.json"));
    let life = Claims::of_pem(&user.certificate)?.life;
    let renew_at = Timestamp::from_second(life.end - (life.end - life.start) / 5);
    let status = json!({
        "clientCertificateData": user.certificate,
        "clientKeyData": user.key,
        "expirationTimestamp": renew_at.map_err(anyhow::Error::from)?,
    });
    let answer = json!({"apiVersion": API_VERSION, "kind": "ExecCredential", "status": status});
    files::write(&credential, answer.to_string(), PRIVATE)?;

    let mut kubeconfig = keys::kubeconfig("local", server, authority, user);
    kubeconfig["users"][0]["user"] = json!({"exec": {"apiVersion": API_VERSION, "command": "cat", "args": [credential], "interactiveMode": "Never"}});
    Ok(files::write(&path, kubeconfig.to_string(), PRIVATE)?)
}
