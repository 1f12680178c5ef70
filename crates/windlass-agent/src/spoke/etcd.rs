//! The few calls that Windlass makes to etcd, through its JSON gateway.

use std::{io::Write, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::{Value, json};
use windlass_api::protocol::Identity;
use windlass_checks::etcd::{Change, Listed, MemberId};
use windlass_system::{
    keys::{self, Bearer, Claims, Hasher},
    tls,
};

const PATIENCE: Duration = Duration::from_secs(3);

/// A client of this replica's etcd member, and through it of the others.
#[derive(Clone)]
pub struct Etcd {
    authority: Identity,
    local: String,
}

/// The same, with a certificate.
pub(super) struct Session<'a> {
    http: reqwest::Client,
    local: &'a str,
    pub certificate: Claims,
}

/// A member as the gateway writes it: numbers of 64 bits are text, and whatever is empty or false is left out.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    #[serde(rename = "ID")]
    id: String,
    #[serde(rename = "peerURLs")]
    peers: Vec<String>,
    #[serde(rename = "clientURLs")]
    clients: Vec<String>,
    #[serde(rename = "isLearner")]
    is_learner: bool,
}

impl Etcd {
    /// For the member whose client port on this host is `port`.
    pub fn new(port: u16, authority: &Identity) -> Self {
        Self { authority: authority.clone(), local: format!("https://127.0.0.1:{port}") }
    }

    /// Copies its database, by way of a certificate that lasts for `life`.
    pub async fn snapshot(&self, life: Duration, file: impl Write) -> Result<()> {
        self.session(life)?.snapshot(file).await
    }

    pub(super) fn session(&self, life: Duration) -> Result<Session<'_>> {
        let identity = keys::issue(&self.authority, &Bearer::user("windlass:spoke").lasting(life))?;
        let tls = tls::client(&self.authority.certificate, &identity)?;
        let http = reqwest::Client::builder().tls_backend_preconfigured(tls).no_proxy().timeout(PATIENCE).build()?;
        Ok(Session { http, local: &self.local, certificate: Claims::of_pem(&identity.certificate)? })
    }
}

impl Session<'_> {
    async fn call(&self, member: &str, path: &str, body: Value) -> Result<Value> {
        let response = match self.http.post(format!("{member}/v3/{path}")).json(&body).send().await {
            Err(error) if error.is_timeout() => bail!("etcd at {member} gives no answer in {PATIENCE:?}"),
            Err(error) => bail!("cannot reach etcd at {member}: {}", anyhow::Error::from(error).root_cause()),
            Ok(response) => response,
        };
        let (status, answer) = (response.status(), response.json::<Value>().await?);
        match answer["message"].as_str() {
            _ if status.is_success() => Ok(answer),
            message => bail!("{}", message.unwrap_or(status.as_str())),
        }
    }

    async fn entries(&self) -> Result<Vec<Entry>> {
        Ok(serde_json::from_value(self.call(self.local, "cluster/member/list", json!({})).await?["members"].take())?)
    }

    /// Every member, with each voter asked for itself.
    pub async fn members(&self) -> Result<Vec<Listed>> {
        let status = &self.call(self.local, "maintenance/status", json!({})).await?;
        let listed = self.entries().await?.into_iter().map(|entry| async move {
            let unhealthy = match entry.clients.first() {
                _ if entry.is_learner => None,
                Some(client) => {
                    self.call(client, "kv/range", json!({"key": "AA=="})).await.err().map(|it| it.to_string())
                }
                None => Some("it has never started".into()),
            };
            Ok(Listed {
                id: MemberId(entry.id.parse().context("etcd lists a member without an ID")?),
                peer: entry.peers.first().and_then(|url| url.strip_prefix("https://")?.parse().ok()),
                is_learner: entry.is_learner,
                is_leader: status["leader"] == entry.id,
                unhealthy,
            })
        });
        futures::future::try_join_all(listed).await
    }

    pub async fn alarms(&self) -> Result<Vec<String>> {
        let answer = self.call(self.local, "maintenance/alarm", json!({"action": "GET"})).await?;
        let alarms = answer["alarms"].as_array().into_iter().flatten().filter_map(|alarm| alarm["alarm"].as_str());
        Ok(alarms.map(|alarm| format!("etcd has raised the alarm {alarm}")).collect())
    }

    /// Copies this member's database, as `etcdctl snapshot save` does: its last piece is the digest of the others.
    async fn snapshot(&self, mut file: impl Write) -> Result<()> {
        let request = self.http.post(format!("{}/v3/maintenance/snapshot", self.local)).json(&json!({}));
        let mut response = request.timeout(Duration::from_secs(1800)).send().await?.error_for_status()?;
        let (mut text, mut last, mut hasher) = (Vec::new(), Vec::new(), Hasher::default());
        while let Some(chunk) = response.chunk().await? {
            text.extend(chunk);
            while let Some(end) = text.iter().position(|byte| *byte == b'\n') {
                let piece: Value = serde_json::from_slice(&text[..end])?;
                text.drain(..=end);
                let blob = piece["result"]["blob"].as_str().with_context(|| format!("etcd says {}", piece["error"]))?;
                hasher.update(&std::mem::replace(&mut last, BASE64_STANDARD.decode(blob)?));
                file.write_all(&last)?;
            }
        }
        ensure!(hasher.finish().0 == last[..], "what etcd sent does not have the digest that it sent");
        Ok(())
    }

    pub async fn make(&self, change: Change) -> Result<()> {
        let text = |MemberId(id)| id.to_string();
        let (member, path, body) = match change {
            Change::Add(peer) => {
                (None, "cluster/member/add", json!({"peerURLs": [format!("https://{peer}")], "isLearner": true}))
            }
            Change::Promote(learner) => (None, "cluster/member/promote", json!({"ID": text(learner)})),
            Change::Remove(member) => (None, "cluster/member/remove", json!({"ID": text(member)})),
            // Only the leader itself takes this call.
            Change::HandOver(leader, heir) => {
                let leader = self.entries().await?.into_iter().find(|entry| entry.id == text(leader));
                let client = leader.and_then(|mut leader| leader.clients.pop()).context("etcd's leader is gone")?;
                (Some(client), "maintenance/transfer-leadership", json!({"targetID": text(heir)}))
            }
        };
        self.call(member.as_deref().unwrap_or(self.local), path, body).await.map(drop)
    }
}
