//! Listing a live cluster. Every call is a `GET`, and none is for a Secret.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::StreamExt;
use jiff::Timestamp;
use kube::Client;
use kube::api::ListParams;
use kube::core::Request;
use serde_json::Value;
use windlass_api::Version;

use super::sink::{Shared, Sink};
use crate::collected::Collected;
use crate::known::Catalogue;
use crate::object::{group_of, is_read_whole, items, text};

const TIMEOUT: Duration = Duration::from_secs(20);
const PAGE: u32 = 250;
const AT_ONCE: usize = 8;

/// An API server's answer that is not a success.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Refusal {
    code: u16,
    message: String,
}

async fn call(client: &Client, request: http::Request<Vec<u8>>) -> Result<String> {
    match tokio::time::timeout(TIMEOUT, client.request_text(request)).await {
        Ok(Err(kube::Error::Api(status))) => Err(Refusal {
            code: status.code,
            message: status.message,
        }
        .into()),
        Ok(answer) => answer.map_err(|error| anyhow!("{}", anyhow!(error).root_cause())),
        Err(_) => Err(anyhow!("no answer in {TIMEOUT:?}")),
    }
}

async fn get(client: &Client, path: &str) -> Result<String> {
    call(client, http::Request::get(path).body(Vec::new())?).await
}

async fn get_json(client: &Client, path: &str) -> Result<Value> {
    let answer = serde_json::from_str(&get(client, path).await?);
    answer.ok().context("the answer is not Kubernetes'")
}

pub(crate) async fn read_cluster(
    catalogue: &Catalogue,
    collected: &mut Collected,
    name: &str,
    client: &Client,
) -> Result<()> {
    let version = get_json(client, "/version").await?;
    let groups = get_json(client, "/apis").await?;
    collected.files += 1;
    let weight = &collected.weight().into();
    let mut sink = Sink::of_cluster(Shared { catalogue, weight }, collected, name);
    sink.facts().is_live = true;
    sink.facts().version = Version::find_in(text(&version["gitVersion"]));
    sink.facts().saw_time(Timestamp::now(), true);
    match get(client, "/metrics").await {
        Ok(metrics) => sink.facts().expiring_apis = windlass_checks::apis::expiring_apis(&metrics),
        Err(error) => {
            let source = format!("{name}: /metrics, which names removed APIs in use");
            sink.collected.cannot_read(&source, error);
        }
    }
    // A check that has failed answers 500, unlike one that may not be read.
    if let Err(error) = get(client, "/readyz/etcd").await
        && let Some(Refusal { code: 500, .. }) = error.downcast_ref()
    {
        sink.facts().etcd_trouble = Some(error.to_string());
    }

    let mut paths = vec!["/api/v1".to_owned()];
    for group in items(&groups["groups"]) {
        let preferred = text(&group["preferredVersion"]["groupVersion"]);
        paths.push(format!("/apis/{preferred}"));
    }
    let requests = futures::stream::iter(&paths).map(|path| get_json(client, path));
    let answers: Vec<_> = requests.buffered(AT_ONCE).collect().await;
    for (path, answer) in paths.iter().zip(answers) {
        match answer {
            Ok(group) => list_group(client, &mut sink, path, &group).await,
            Err(error) => cannot_list(&mut sink, path, error),
        }
    }
    Ok(())
}

fn cannot_list(sink: &mut Sink, path: &str, error: anyhow::Error) {
    let source = format!("{}: {path}", sink.name);
    sink.collected.cannot_read(&source, error);
}

async fn list_group(client: &Client, sink: &mut Sink<'_>, path: &str, group: &Value) {
    let api_version = text(&group["groupVersion"]);
    for resource in items(&group["resources"]) {
        if !is_worth_listing(path, resource) {
            continue;
        }
        let path = format!("{path}/{}", text(&resource["name"]));
        if let Err(error) = list(client, sink, &path, api_version, text(&resource["kind"])).await {
            cannot_list(sink, &path, error);
        }
    }
}

/// What cannot be watched is worked out for each call, and is not stored. The other group of Events
/// has the same ones.
fn is_worth_listing(path: &str, resource: &Value) -> bool {
    let allows = |verb: &str| items(&resource["verbs"]).contains(&verb.into());
    allows("list")
        && allows("watch")
        && !text(&resource["name"]).contains('/')
        && resource["kind"] != "Secret"
        && !path.starts_with("/apis/events.k8s.io/")
}

async fn list(
    client: &Client,
    sink: &mut Sink<'_>,
    path: &str,
    api_version: &str,
    kind: &str,
) -> Result<()> {
    let group = group_of(api_version);
    // Another vendor's conditions may hold the marks of a known issue.
    let is_of_vendor = group.contains('.') && !group.ends_with(".k8s.io");
    let request = Request::new(path);
    let mut parameters = ListParams::default().limit(PAGE);
    loop {
        let asked = if is_of_vendor || is_read_whole(group, kind) {
            request.list(&parameters)?
        } else {
            request.list_metadata(&parameters)?
        };
        let page = serde_json::from_str::<Value>(&call(client, asked).await?);
        let mut page = page.ok().context("the answer is not a list")?;
        if let Some(Value::Array(items)) = page.get_mut("items") {
            for mut item in items.drain(..).filter(Value::is_object) {
                item["apiVersion"] = api_version.into();
                item["kind"] = kind.into();
                sink.take(item, &Value::Null, 0)?;
            }
        }
        match text(&page["metadata"]["continue"]) {
            "" => return Ok(()),
            next => parameters.continue_token = Some(next.into()),
        }
    }
}
