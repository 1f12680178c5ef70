//! Handing a client certificate to a Kubernetes component, so that it takes up the next one without a restart.
//!
//! A certificate in a kubeconfig is read once. One in a file is read again, but an open connection goes on with the old
//! one for up to five minutes. One from a credential plugin is asked for again when it is said to expire, and then every
//! connection is replaced. The plugin is `cat`.

use std::{fmt::Display, path::Path};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde_json::json;
use windlass_api::protocol::{Component, Identity};
use windlass_system::{
    files::{self, PRIVATE},
    keys::{self, Claims},
};

use crate::supervisor::Supervisor;

const API_VERSION: &str = "client.authentication.k8s.io/v1";

/// Writes `COMPONENT.kubeconfig` in `folder`. The component may be left paused, for its caller to ensure again.
pub(crate) async fn hand_over(
    supervisor: &mut Supervisor,
    component: Component,
    folder: &Path,
    (server, authority): (impl Display, &str),
    user: &Identity,
) -> Result<()> {
    let (path, credential) = (folder.join(format!("{component}.kubeconfig")), folder.join(format!("{component}.json")));
    let life = Claims::of_pem(&user.certificate)?.life;
    let status = json!({
        "clientCertificateData": user.certificate,
        "clientKeyData": user.key,
        "expirationTimestamp": Timestamp::from_second(life.end - (life.end - life.start) / 5)?,
    });
    let answer = json!({"apiVersion": API_VERSION, "kind": "ExecCredential", "status": status});
    files::write(&credential, answer.to_string(), PRIVATE)?;

    // A process that an earlier Windlass started has its certificate for good, and restarts once that is renewed.
    let before = files::read(&path).unwrap_or_default();
    if before.contains("client-certificate-data") && supervisor.running(component)?.is_some() {
        if before.contains(&BASE64_STANDARD.encode(&user.certificate)) {
            return Ok(());
        }
        supervisor.pause(component).await?;
    }
    let mut kubeconfig = keys::kubeconfig("local", server, authority, user);
    kubeconfig["users"][0]["user"] = json!({"exec": {"apiVersion": API_VERSION, "command": "cat", "args": [credential], "interactiveMode": "Never"}});
    files::write(&path, kubeconfig.to_string(), PRIVATE)
}

#[cfg(test)]
mod tests {
    use windlass_system::keys::Bearer;

    use super::*;
    use crate::supervisor::Command;

    #[tokio::test]
    async fn process_with_an_embedded_certificate_restarts_only_when_that_is_renewed() {
        let (dir, part) = (tempfile::tempdir().unwrap(), Component::Scheduler);
        let (authority, path) = (keys::new_authority("test").unwrap(), dir.path().join("kube-scheduler.kubeconfig"));
        let issue = || keys::issue(&authority, &Bearer::user("someone")).unwrap();
        let first = issue();
        files::write(&path, keys::kubeconfig("local", "a:1", "", &first).to_string(), PRIVATE).unwrap();
        let (started, mut starts) = tokio::sync::mpsc::unbounded_channel();
        let mut supervisor = Supervisor::new(dir.path().into(), move |_, _| _ = started.send(()));
        let sleep = || Ok(Command { arguments: vec!["60".into()], ..Command::new("sleep") });

        let mut survived = Vec::new();
        for user in [first, issue(), issue()] {
            if supervisor.running(part).unwrap().is_none() {
                supervisor.ensure(part, 1, sleep).await.unwrap();
                starts.recv().await;
            }
            hand_over(&mut supervisor, part, dir.path(), ("a:1", ""), &user).await.unwrap();
            survived.push(supervisor.running(part).unwrap().is_some());
        }
        supervisor.kill(part).await.unwrap();
        assert_eq!(survived, [true, false, true]);
    }
}
