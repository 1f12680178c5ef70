//! `get`: what kubectl would print.

use anyhow::Result;
use kube::api::{DynamicObject, ListParams};
use serde::Serialize;
use serde_json::{Value, json};
use windlass_agent::client::{has_status, plain};
use windlass_hub::store;

use crate::arguments::Get;
use crate::output::{BadInput, note, print, render, table};
use crate::session::Place;

pub async fn run(
    place: Place,
    Get {
        selection,
        all_namespaces,
        selector,
        output,
    }: Get,
) -> Result<()> {
    let (kind, names) = selection.into_parts();
    let session = place.open().await?;
    let api = store::api(
        &session.client,
        kind,
        Some(&place.namespace()).filter(|_| !all_namespaces),
    );
    let parameters = ListParams {
        label_selector: selector,
        ..ListParams::default()
    };
    let mut objects: Vec<DynamicObject> = Vec::new();
    for name in &names {
        objects.push(session.get(&place.subject(kind, name)).await?);
    }

    if let Some(format) = output {
        if names.is_empty() {
            objects = api.list(&parameters).await.map_err(bad_selector)?.items;
        }
        objects
            .iter_mut()
            .for_each(|object| object.metadata.managed_fields = None);
        print(render(
            &if names.len() == 1 {
                json!(objects[0])
            } else {
                list(&objects)
            },
            format,
        )?);
        return Ok(());
    }

    // The store lays out the table, from the columns in the CRD.
    let mut request = kube::core::Request::new(api.resource_url()).list(&parameters)?;
    request.headers_mut().insert(
        http::header::ACCEPT,
        "application/json;as=Table;v=v1;g=meta.k8s.io".parse()?,
    );
    let laid_out: Value = session
        .client
        .request(request)
        .await
        .map_err(bad_selector)?;
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let text = |cell: &Value| {
        cell.as_str().map_or_else(
            || {
                if cell.is_null() {
                    String::new()
                } else {
                    cell.to_string()
                }
            },
            Into::into,
        )
    };
    let first = |cell: Value| {
        (all_namespaces && kind.is_namespaced())
            .then_some(cell)
            .into_iter()
    };
    let headings = first("Namespace".into()).chain(
        items(&laid_out["columnDefinitions"])
            .into_iter()
            .map(|it| it["name"].clone()),
    );
    let mut rows = vec![
        headings
            .map(|heading| text(&heading).to_uppercase())
            .collect(),
    ];
    for row in items(&laid_out["rows"]) {
        let metadata = &row["object"]["metadata"];
        if names.is_empty() || names.iter().any(|name| metadata["name"] == name.as_str()) {
            rows.push(
                first(metadata["namespace"].clone())
                    .chain(items(&row["cells"]))
                    .map(|cell| text(&cell))
                    .collect(),
            );
        }
    }
    match rows.len() {
        1 if parameters.label_selector.is_some() => {
            note(format_args!("No {} have those labels.", kind.plural()))
        }
        1 if kind.is_namespaced() && !all_namespaces => note(format_args!(
            "No {} in namespace {}.",
            kind.plural(),
            place.namespace()
        )),
        1 => note(format_args!("No {}.", kind.plural())),
        _ => print(table(&rows)),
    }
    Ok(())
}

/// Objects as kubectl wraps them.
pub fn list(items: &[impl Serialize]) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": items, "metadata": {"resourceVersion": ""}})
}

fn bad_selector(error: kube::Error) -> anyhow::Error {
    if has_status(&error, 400) {
        BadInput(format!("the selector is not valid: {}", plain(error))).into()
    } else {
        plain(error)
    }
}
