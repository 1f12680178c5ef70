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

use super::sink::Sink;
use super::{Shared, weight_of};
use crate::Catalogue;
use crate::harvest::Harvest;
use crate::object::{group_of, is_read_whole, items, text};

const PATIENCE: Duration = Duration::from_secs(20);
const PAGE: u32 = 250;
const AT_ONCE: usize = 8;

async fn call(client: &Client, request: http::Request<Vec<u8>>) -> Result<String> {
    match tokio::time::timeout(PATIENCE, client.request_text(request)).await {
        Ok(Err(kube::Error::Api(status))) => Err(anyhow!("{}", status.message)),
        Ok(answer) => {
            answer.map_err(|error| anyhow!("{}", anyhow::Error::from(error).root_cause()))
        }
        Err(_) => Err(anyhow!("no answer in {PATIENCE:?}")),
    }
}

async fn get(client: &Client, path: &str) -> Result<String> {
    call(client, http::Request::get(path).body(Vec::new())?).await
}

async fn get_json(client: &Client, path: &str) -> Result<Value> {
    serde_json::from_str(&get(client, path).await?)
        .ok()
        .context("the answer is not Kubernetes'")
}

pub(crate) async fn read(
    catalogue: &Catalogue,
    harvest: &mut Harvest,
    name: &str,
    client: &Client,
) -> Result<()> {
    let (version, groups) = (
        get_json(client, "/version").await?,
        get_json(client, "/apis").await?,
    );
    let weight = weight_of(harvest);
    let mut sink = Sink::of_cluster(
        Shared {
            catalogue,
            weight: &weight,
        },
        harvest,
        name,
    );
    sink.harvest.files += 1;
    (sink.facts().is_live, sink.facts().version) =
        (true, Version::find_in(text(&version["gitVersion"])));
    sink.facts().saw_time(Timestamp::now(), true);
    match get(client, "/metrics").await {
        Ok(metrics) => sink.facts().expiring_apis = windlass_checks::apis::expiring_apis(&metrics),
        Err(error) => sink.harvest.cannot_read(
            &format!("{name}: /metrics, which names removed APIs in use"),
            error,
        ),
    }
    let readiness = get(client, "/readyz/etcd")
        .await
        .err()
        .map(|error| error.to_string());
    sink.facts().etcd_trouble = readiness.filter(|said| said.contains("internal server error"));

    let preferred = items(&groups["groups"])
        .iter()
        .map(|group| format!("/apis/{}", text(&group["preferredVersion"]["groupVersion"])));
    let asks = ["/api/v1".to_owned()]
        .into_iter()
        .chain(preferred)
        .map(async |path| (get_json(client, &path).await, path));
    for (kinds, path) in futures::stream::iter(asks)
        .buffered(AT_ONCE)
        .collect::<Vec<_>>()
        .await
    {
        let kinds = kinds.unwrap_or_else(|error| {
            sink.harvest.cannot_read(&format!("{name}: {path}"), error);
            Value::Null
        });
        for resource in items(&kinds["resources"])
            .iter()
            .filter(|resource| is_worth_listing(&path, resource))
        {
            let path = format!("{path}/{}", text(&resource["name"]));
            if let Err(error) = list(
                client,
                &mut sink,
                &path,
                text(&kinds["groupVersion"]),
                text(&resource["kind"]),
            )
            .await
            {
                sink.harvest.cannot_read(&format!("{name}: {path}"), error);
            }
        }
    }
    Ok(())
}

/// What cannot be watched is worked out for each call, and is not stored. The other group of Events has the same ones.
fn is_worth_listing(path: &str, resource: &Value) -> bool {
    ["list", "watch"]
        .iter()
        .all(|verb| items(&resource["verbs"]).iter().any(|it| it == verb))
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
    let is_whole =
        is_read_whole(group, kind) || (group.contains('.') && (!group.ends_with(".k8s.io")));
    let (request, mut parameters) = (Request::new(path), ListParams::default().limit(PAGE));
    loop {
        let asked = if is_whole {
            request.list(&parameters)?
        } else {
            request.list_metadata(&parameters)?
        };
        let mut page: Value = serde_json::from_str(&call(client, asked).await?)
            .ok()
            .context("the answer is not a list")?;
        for mut item in page
            .get_mut("items")
            .and_then(Value::as_array_mut)
            .map(std::mem::take)
            .into_iter()
            .flatten()
            .filter(Value::is_object)
        {
            (item["apiVersion"], item["kind"]) = (api_version.into(), kind.into());
            sink.take(item, &Value::Null, 0)?;
        }
        match text(&page["metadata"]["continue"]) {
            "" => return Ok(()),
            next => parameters.continue_token = Some(next.into()),
        }
    }
}
