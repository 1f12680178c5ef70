//! The few calls that Windlass makes to etcd, through its JSON gateway.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};
use windlass_api::protocol::Identity;
use windlass_checks::etcd::{Change, Listed, MemberId};
use windlass_system::keys::{
    Bearer, Claims, Hasher, {self},
};
use windlass_system::tls;

const PATIENCE: Duration = Duration::from_secs(3);
/// For the calls that go through a whole database.
const LONG_PATIENCE: Duration = Duration::from_secs(1800);
const NO_SPACE: &str = "NOSPACE";

/// A client of this replica's etcd member, and through it of the others.
#[derive(Clone)]
pub struct Etcd {
    authority: Identity,
    local: String,
}

/// The same, with a certificate.
pub(crate) struct Session<'a> {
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

/// How much room one member takes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Usage {
    /// Where its clients reach it.
    pub url: String,
    /// The size of its database in bytes.
    pub size: u64,
    /// How much of that holds data.
    pub in_use: u64,
    pub is_leader: bool,
    /// Whether it knows of an alarm for want of room, with which no member takes writes.
    pub is_full: bool,
}

/// The gateway writes a number of 64 bits as text, and leaves out a zero.
fn number(value: &Value) -> u64 {
    value
        .as_str()
        .and_then(|text| text.parse().ok())
        .unwrap_or(0)
}

impl Etcd {
    /// For the member whose client port on this host is `port`.
    pub fn new(port: u16, authority: &Identity) -> Self {
        Self {
            authority: authority.clone(),
            local: format!("https://127.0.0.1:{port}"),
        }
    }

    /// Copies its database, by way of a certificate that lasts for `life`.
    pub async fn snapshot(&self, life: Duration, file: impl Write) -> Result<()> {
        self.session(life)?.snapshot(file).await
    }

    /// Sets keys, and deletes those that have no value.
    pub async fn write(
        &self,
        life: Duration,
        changes: impl IntoIterator<Item = (String, Option<Vec<u8>>)>,
    ) -> Result<()> {
        let session = self.session(life)?;
        for (key, value) in changes {
            let key = BASE64_STANDARD.encode(key);
            let (path, body) = match value {
                Some(value) => (
                    "kv/put",
                    json!({"key": key, "value": BASE64_STANDARD.encode(value)}),
                ),
                None => ("kv/deleterange", json!({"key": key})),
            };
            session.call(session.local, path, body).await?;
        }
        Ok(())
    }

    /// `held`, unless there is none or its certificate is due.
    pub(crate) fn young<'e, 's>(
        &'e self,
        held: &'s mut Option<Session<'e>>,
        life: Duration,
    ) -> Result<&'s Session<'e>> {
        let young = held.take().filter(|session| session.certificate.is_young());
        Ok(held.insert(young.map_or_else(|| self.session(life), Ok)?))
    }

    pub(crate) fn session(&self, life: Duration) -> Result<Session<'_>> {
        let identity = keys::issue(
            &self.authority,
            &Bearer::user("windlass:spoke").lasting(life),
        )?;
        let tls = tls::client(&self.authority.certificate, &identity)?;
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .no_proxy()
            .timeout(PATIENCE)
            .build()?;
        Ok(Session {
            http,
            local: &self.local,
            certificate: Claims::of_pem(&identity.certificate)?,
        })
    }
}

impl Session<'_> {
    async fn call(&self, member: &str, path: &str, body: Value) -> Result<Value> {
        self.call_within(PATIENCE, member, path, body).await
    }

    async fn call_within(
        &self,
        patience: Duration,
        member: &str,
        path: &str,
        body: Value,
    ) -> Result<Value> {
        let response = match self
            .http
            .post(format!("{member}/v3/{path}"))
            .json(&body)
            .timeout(patience)
            .send()
            .await
        {
            Err(error) if error.is_timeout() => {
                bail!("etcd at {member} gives no answer in {patience:?}")
            }
            Err(error) => bail!(
                "cannot reach etcd at {member}: {}",
                anyhow::Error::from(error).root_cause()
            ),
            Ok(response) => response,
        };
        let (status, answer) = (response.status(), response.json::<Value>().await?);
        match answer["message"].as_str() {
            _ if status.is_success() => Ok(answer),
            message => bail!("{}", message.unwrap_or(status.as_str())),
        }
    }

    async fn entries(&self) -> Result<Vec<Entry>> {
        Ok(serde_json::from_value(
            self.call(self.local, "cluster/member/list", json!({}))
                .await?["members"]
                .take(),
        )?)
    }

    /// Every member, with each voter asked for itself.
    pub async fn members(&self) -> Result<Vec<Listed>> {
        let status = &self
            .call(self.local, "maintenance/status", json!({}))
            .await?;
        let listed = self.entries().await?.into_iter().map(|entry| async move {
            let unhealthy = match entry.clients.first() {
                _ if entry.is_learner => None,
                Some(client) => self
                    .call(client, "kv/range", json!({"key": "AA=="}))
                    .await
                    .err()
                    .map(|it| it.to_string()),
                None => Some("it has never started".into()),
            };
            Ok(Listed {
                id: MemberId(
                    entry
                        .id
                        .parse()
                        .context("etcd lists a member without an ID")?,
                ),
                peer: entry
                    .peers
                    .first()
                    .and_then(|url| url.strip_prefix("https://")?.parse().ok()),
                is_learner: entry.is_learner,
                is_leader: status["leader"] == entry.id,
                unhealthy,
            })
        });
        futures::future::try_join_all(listed).await
    }

    /// Asking takes a quorum.
    async fn raised(&self) -> Result<Vec<Value>> {
        let answer = self
            .call(self.local, "maintenance/alarm", json!({"action": "GET"}))
            .await?;
        Ok(answer["alarms"].as_array().cloned().unwrap_or_default())
    }

    pub async fn alarms(&self) -> Result<Vec<String>> {
        let raised = self.raised().await?;
        let names = raised.iter().filter_map(|alarm| alarm["alarm"].as_str());
        Ok(names
            .map(|alarm| format!("etcd has raised the alarm {alarm}"))
            .collect())
    }

    /// Whether a quorum agrees that no member takes writes, for want of room.
    pub async fn is_full(&self) -> Result<bool> {
        Ok(self
            .raised()
            .await?
            .iter()
            .any(|alarm| alarm["alarm"] == NO_SPACE))
    }

    /// Lets every member take writes again.
    pub async fn disarm(&self) -> Result<()> {
        for alarm in self
            .raised()
            .await?
            .iter()
            .filter(|alarm| alarm["alarm"] == NO_SPACE)
        {
            let order =
                json!({"action": "DEACTIVATE", "alarm": NO_SPACE, "memberID": alarm["memberID"]});
            self.call(self.local, "maintenance/alarm", order).await?;
        }
        Ok(())
    }

    async fn usage_of(&self, url: &str) -> Result<Usage> {
        let status = self.call(url, "maintenance/status", json!({})).await?;
        let mut errors = status["errors"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        Ok(Usage {
            url: url.into(),
            size: number(&status["dbSize"]),
            in_use: number(&status["dbSizeInUse"]),
            is_leader: status["leader"] == status["header"]["member_id"],
            is_full: errors.any(|error| error.contains(NO_SPACE)),
        })
    }

    /// That of this member.
    pub async fn usage(&self) -> Result<Usage> {
        self.usage_of(self.local).await
    }

    /// That of each member. One that does not answer, or has yet to start, has none.
    pub async fn usages(&self) -> Result<Vec<Option<Usage>>> {
        let ask = async |entry: Entry| {
            self.usage_of(entry.clients.first().filter(|_| !entry.is_learner)?)
                .await
                .ok()
        };
        Ok(futures::future::join_all(self.entries().await?.into_iter().map(ask)).await)
    }

    /// The present revision, and whether there is such a key. Asking takes a quorum.
    pub async fn look_for(&self, key: &str) -> Result<(u64, bool)> {
        let query = json!({"key": BASE64_STANDARD.encode(key), "count_only": true});
        let answer = self.call(self.local, "kv/range", query).await?;
        Ok((
            number(&answer["header"]["revision"]),
            number(&answer["count"]) > 0,
        ))
    }

    /// Drops all history, and returns the revision that is left.
    pub async fn compact(&self) -> Result<u64> {
        let (revision, _) = self.look_for("/").await?;
        let order = json!({"revision": revision.to_string(), "physical": true});
        let compacted = self
            .call_within(LONG_PATIENCE, self.local, "kv/compaction", order)
            .await;
        // It is refused if that has been done already, and the revision before can then no longer be read.
        let earlier = json!({"key": "AA==", "revision": revision.saturating_sub(1).to_string()});
        if compacted.is_err() && self.call(self.local, "kv/range", earlier).await.is_ok() {
            compacted?;
        }
        Ok(revision)
    }

    /// Has a member write its database afresh, without the unused room. It answers nothing meanwhile.
    pub async fn defragment(&self, member: &Usage) -> Result<()> {
        self.call_within(
            LONG_PATIENCE,
            &member.url,
            "maintenance/defragment",
            json!({}),
        )
        .await
        .map(drop)
    }

    /// Copies this member's database, as `etcdctl snapshot save` does: its last piece is the digest of the others.
    async fn snapshot(&self, mut file: impl Write) -> Result<()> {
        let request = self
            .http
            .post(format!("{}/v3/maintenance/snapshot", self.local))
            .json(&json!({}));
        let mut response = request
            .timeout(LONG_PATIENCE)
            .send()
            .await?
            .error_for_status()?;
        let (mut text, mut last, mut hasher) = (Vec::new(), Vec::new(), Hasher::default());
        while let Some(chunk) = response.chunk().await? {
            text.extend(chunk);
            while let Some(end) = text.iter().position(|byte| *byte == b'\n') {
                let piece: Value = serde_json::from_slice(&text[..end])?;
                text.drain(..=end);
                let blob = piece["result"]["blob"]
                    .as_str()
                    .with_context(|| format!("etcd says {}", piece["error"]))?;
                hasher.update(&std::mem::replace(&mut last, BASE64_STANDARD.decode(blob)?));
                file.write_all(&last)?;
            }
        }
        ensure!(
            hasher.finish().0 == last[..],
            "what etcd sent does not have the digest that it sent"
        );
        Ok(())
    }

    pub async fn make(&self, change: Change) -> Result<()> {
        let text = |MemberId(id)| id.to_string();
        let (member, path, body) = match change {
            Change::Add(peer) => (
                None,
                "cluster/member/add",
                json!({"peerURLs": [format!("https://{peer}")], "isLearner": true}),
            ),
            Change::Promote(learner) => {
                (None, "cluster/member/promote", json!({"ID": text(learner)}))
            }
            Change::Remove(member) => (None, "cluster/member/remove", json!({"ID": text(member)})),
            // Only the leader itself takes this call.
            Change::HandOver(leader, heir) => {
                let leader = self
                    .entries()
                    .await?
                    .into_iter()
                    .find(|entry| entry.id == text(leader));
                let client = leader
                    .and_then(|mut leader| leader.clients.pop())
                    .context("etcd's leader is gone")?;
                (
                    Some(client),
                    "maintenance/transfer-leadership",
                    json!({"targetID": text(heir)}),
                )
            }
        };
        self.call(member.as_deref().unwrap_or(self.local), path, body)
            .await
            .map(drop)
    }
}
