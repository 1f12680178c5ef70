//! The few calls that Windlass makes to etcd, through its JSON gateway.

use std::io::Write;
use std::net::SocketAddrV4;
use std::time::Duration;

use anyhow::{Context, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};
use windlass_api::protocol::Authority;
use windlass_checks::etcd::{Change, Listed, MemberId};
use windlass_pki::keys::{self, Bearer, Claims, Hasher};
use windlass_pki::tls;

use crate::error::{Error, Result};

const PATIENCE: Duration = Duration::from_secs(3);
/// For the calls that go through a whole database.
const LONG_PATIENCE: Duration = Duration::from_secs(1800);
const NO_SPACE: &str = "NOSPACE";

/// A connection to one member, with a certificate that the other members take too.
pub struct Session {
    http: reqwest::Client,
    local: String,
    certificate: Claims,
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
pub struct Usage {
    /// Where its clients reach it.
    pub url: String,
    /// The size of its database in bytes.
    pub size: u64,
    /// How much of that holds data.
    pub in_use: u64,
    /// Whether it leads.
    pub is_leader: bool,
    /// Whether it knows of an alarm for want of room, with which no member takes writes.
    pub is_full: bool,
}

/// The gateway writes a number of 64 bits as text, and leaves out a zero.
fn number(value: &Value) -> u64 {
    value.as_str().unwrap_or_default().parse().unwrap_or(0)
}

impl Session {
    pub(super) fn open(
        member: SocketAddrV4,
        authority: &Authority,
        life: Duration,
    ) -> Result<Self> {
        let identity = keys::issue(
            &authority.signer,
            &Bearer::user("windlass:spoke").lasting(life),
        )?;
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(tls::client(&authority.trusted, &identity)?)
            .no_proxy()
            .timeout(PATIENCE)
            .build()?;
        Ok(Self {
            http,
            local: format!("https://{member}"),
            certificate: Claims::of_pem(&identity.certificate)?,
        })
    }

    pub(super) fn is_young(&self) -> bool {
        self.certificate.is_young()
    }

    async fn call_local(&self, path: &str, body: Value) -> Result<Value> {
        self.call(&self.local, path, body).await
    }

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
        let request = self.http.post(format!("{member}/v3/{path}")).json(&body);
        let response = match request.timeout(patience).send().await {
            Ok(response) => response,
            Err(error) if error.is_timeout() => {
                return Err(Error::EtcdTimeout(member.into(), patience));
            }
            Err(error) => {
                let cause = anyhow::Error::from(error).root_cause().to_string();
                return Err(Error::EtcdUnreachable(member.into(), cause));
            }
        };
        let status = response.status();
        let answer: Value = response.json().await?;
        if !status.is_success() {
            let message = answer["message"].as_str().unwrap_or(status.as_str());
            return Err(Error::EtcdRefused(message.into()));
        }
        Ok(answer)
    }

    /// Sets a key, or deletes it if there is no value.
    pub(super) async fn write(&self, key: &str, value: Option<Vec<u8>>) -> Result<Value> {
        let key = BASE64_STANDARD.encode(key);
        let Some(value) = value else {
            return self.call_local("kv/deleterange", json!({"key": key})).await;
        };
        let entry = json!({"key": key, "value": BASE64_STANDARD.encode(value)});
        self.call_local("kv/put", entry).await
    }

    /// At most `limit` keys from `from` until before `end`, with their values.
    pub(super) async fn range(
        &self,
        from: &str,
        end: &str,
        limit: usize,
    ) -> Result<Vec<(String, Vec<u8>)>> {
        let [from, end] = [from, end].map(|key| BASE64_STANDARD.encode(key));
        let query = json!({"key": from, "range_end": end, "limit": limit});
        let patience = Duration::from_secs(60);
        let answer = self
            .call_within(patience, &self.local, "kv/range", query)
            .await?;
        let bytes = |text: &Value| BASE64_STANDARD.decode(text.as_str().unwrap_or_default());
        let read = |entry: &Value| {
            anyhow::Ok((
                String::from_utf8(bytes(&entry["key"])?)?,
                bytes(&entry["value"])?,
            ))
        };
        let entries = answer["kvs"].as_array().into_iter().flatten();
        Ok(entries.map(read).collect::<anyhow::Result<_>>()?)
    }

    /// Has every member log a change that changes nothing, which takes a leader, a quorum and their disks.
    pub async fn try_write(&self) -> Result<()> {
        self.write("/windlass/never-set", None).await.map(drop)
    }

    /// How many seconds this member has waited for its disk to take its log so far, and how many times.
    pub async fn log_syncs(&self) -> Result<(f64, f64)> {
        let answer = self.http.get(format!("{}/metrics", self.local)).send();
        let metrics = answer.await?.text().await?;
        let value = |name: &str| {
            let name = format!("etcd_disk_wal_fsync_duration_seconds_{name} ");
            let mut lines = metrics.lines();
            let value = lines.find_map(|line| line.strip_prefix(&name)?.parse().ok());
            value.context("etcd does not time its disk")
        };
        Ok((value("sum")?, value("count")?))
    }

    async fn entries(&self) -> Result<Vec<Entry>> {
        let mut answer = self.call_local("cluster/member/list", json!({})).await?;
        Ok(serde_json::from_value(answer["members"].take())?)
    }

    /// Why a voter does not answer a read, if it does not.
    async fn trouble_of(&self, entry: &Entry) -> Option<String> {
        if entry.is_learner {
            return None;
        }
        let Some(client) = entry.clients.first() else {
            return Some("it has never started".into());
        };
        let read = self.call(client, "kv/range", json!({"key": "AA=="})).await;
        read.err().map(|error| error.to_string())
    }

    /// Every member, with each voter asked for itself.
    pub async fn members(&self) -> Result<Vec<Listed>> {
        let status = &self.call_local("maintenance/status", json!({})).await?;
        let listed = self.entries().await?.into_iter().map(|entry| async move {
            let id = entry.id.parse();
            let peer = entry.peers.first();
            Ok(Listed {
                id: MemberId(id.context("etcd lists a member without an ID")?),
                peer: peer.and_then(|url| url.strip_prefix("https://")?.parse().ok()),
                is_learner: entry.is_learner,
                is_leader: status["leader"] == entry.id,
                unhealthy: self.trouble_of(&entry).await,
            })
        });
        futures::future::try_join_all(listed).await
    }

    /// Asking takes a quorum.
    async fn raised(&self) -> Result<Vec<Value>> {
        let query = json!({"action": "GET"});
        let answer = self.call_local("maintenance/alarm", query).await?;
        Ok(answer["alarms"].as_array().cloned().unwrap_or_default())
    }

    async fn has_alarm(&self, name: &str) -> Result<bool> {
        let raised = self.raised().await?;
        Ok(raised.iter().any(|alarm| alarm["alarm"] == name))
    }

    /// A sentence for each alarm.
    pub async fn alarms(&self) -> Result<Vec<String>> {
        let raised = self.raised().await?;
        let names = raised.iter().filter_map(|alarm| alarm["alarm"].as_str());
        Ok(names
            .map(|alarm| format!("etcd has raised the alarm {alarm}"))
            .collect())
    }

    /// Whether a quorum agrees that no member takes writes, for want of room.
    pub async fn is_full(&self) -> Result<bool> {
        self.has_alarm(NO_SPACE).await
    }

    /// Whether a quorum agrees that no member takes writes, because their data differs.
    pub async fn is_corrupt(&self) -> Result<bool> {
        self.has_alarm("CORRUPT").await
    }

    /// Lets every member take writes again.
    pub async fn disarm(&self) -> Result<()> {
        let raised = self.raised().await?;
        for alarm in raised.iter().filter(|alarm| alarm["alarm"] == NO_SPACE) {
            let order =
                json!({"action": "DEACTIVATE", "alarm": NO_SPACE, "memberID": alarm["memberID"]});
            self.call_local("maintenance/alarm", order).await?;
        }
        Ok(())
    }

    async fn usage_of(&self, url: &str) -> Result<Usage> {
        let status = self.call(url, "maintenance/status", json!({})).await?;
        let errors = status["errors"].as_array().into_iter().flatten();
        let mut errors = errors.filter_map(Value::as_str);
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
        self.usage_of(&self.local).await
    }

    /// That of each member. One that does not answer, or has yet to start, has none.
    pub async fn usages(&self) -> Result<Vec<Option<Usage>>> {
        let ask = async |entry: Entry| {
            if entry.is_learner {
                return None;
            }
            self.usage_of(entry.clients.first()?).await.ok()
        };
        Ok(futures::future::join_all(self.entries().await?.into_iter().map(ask)).await)
    }

    /// The present revision, and whether there is such a key. Asking takes a quorum.
    pub async fn look_for(&self, key: &str) -> Result<(u64, bool)> {
        let query = json!({"key": BASE64_STANDARD.encode(key), "count_only": true});
        let answer = self.call_local("kv/range", query).await?;
        let revision = number(&answer["header"]["revision"]);
        Ok((revision, number(&answer["count"]) > 0))
    }

    /// Drops all history, and returns the revision that is left.
    pub async fn compact(&self) -> Result<u64> {
        let (revision, _) = self.look_for("/").await?;
        let order = json!({"revision": revision.to_string(), "physical": true});
        let compacted = self
            .call_within(LONG_PATIENCE, &self.local, "kv/compaction", order)
            .await;
        // It is refused if that has been done already, and the revision before can then no longer be read.
        let earlier = json!({"key": "AA==", "revision": revision.saturating_sub(1).to_string()});
        if compacted.is_err() && self.call_local("kv/range", earlier).await.is_ok() {
            compacted?;
        }
        Ok(revision)
    }

    /// Has a member write its database afresh, without the unused room. It answers nothing meanwhile.
    pub async fn defragment(&self, member: &Usage) -> Result<()> {
        let path = "maintenance/defragment";
        self.call_within(LONG_PATIENCE, &member.url, path, json!({}))
            .await?;
        Ok(())
    }

    /// Copies this member's database, as `etcdctl snapshot save` does: its last piece is the digest of the others.
    pub(super) async fn snapshot(&self, mut file: impl Write) -> anyhow::Result<()> {
        let url = format!("{}/v3/maintenance/snapshot", self.local);
        let request = self.http.post(url).json(&json!({})).timeout(LONG_PATIENCE);
        let mut response = request.send().await?.error_for_status()?;
        let mut text = Vec::new();
        let mut last = Vec::new();
        let mut hasher = Hasher::default();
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

    /// If there is only one member, has those that are to come reach it at `peer`.
    pub async fn move_if_alone(&self, peer: SocketAddrV4) -> Result<()> {
        let urls = [format!("https://{peer}")];
        if let [only] = &self.entries().await?[..]
            && only.peers != urls
        {
            let moved = json!({"ID": only.id, "peerURLs": urls});
            self.call_local("cluster/member/update", moved).await?;
        }
        Ok(())
    }

    /// Makes one change to the membership or the leadership.
    pub async fn make(&self, change: Change) -> Result<()> {
        let text = |MemberId(id)| id.to_string();
        let mut url = self.local.clone();
        let (path, body) = match change {
            Change::Add(peer) => {
                let learner = json!({"peerURLs": [format!("https://{peer}")], "isLearner": true});
                ("cluster/member/add", learner)
            }
            Change::Promote(learner) => ("cluster/member/promote", json!({"ID": text(learner)})),
            Change::Remove(member) => ("cluster/member/remove", json!({"ID": text(member)})),
            // Only the leader itself takes this call.
            Change::HandOver(leader, heir) => {
                let entries = self.entries().await?;
                let leader = entries.into_iter().find(|entry| entry.id == text(leader));
                let client = leader.and_then(|mut leader| leader.clients.pop());
                url = client.context("etcd's leader is gone")?;
                (
                    "maintenance/transfer-leadership",
                    json!({"targetID": text(heir)}),
                )
            }
        };
        self.call(&url, path, body).await?;
        Ok(())
    }
}
