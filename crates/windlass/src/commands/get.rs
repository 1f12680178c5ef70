//! `get`: what kubectl would print.

use anyhow::Result;
use kube::api::ListParams;
use serde_json::Value;
use windlass_api::Name;
use windlass_client::kubernetes::{api_error, has_status};
use windlass_client::store;

use crate::arguments::Selection;
use crate::session::Scope;
use crate::ui::{Format, as_list, note, print, refuse, render, table};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Only objects with these labels, such as windlass.dev/pool=demo-workers
    #[arg(short = 'l', long, conflicts_with = "names")]
    selector: Option<String>,
    /// Print whole objects, not a table
    #[arg(short, long, ignore_case = true)]
    output: Option<Format>,
}

pub async fn run(scope: Scope, arguments: Arguments) -> Result<()> {
    let (kind, names) = arguments.selection.into_parts();
    let session = scope.open().await?;
    let namespace = (!arguments.all_namespaces).then(|| scope.namespace());
    let api = store::api(&session.client, kind, namespace.as_ref());
    let which = ListParams {
        label_selector: arguments.selector,
        ..ListParams::default()
    };
    let mut objects = Vec::new();
    for name in &names {
        objects.push(session.get(&scope.subject(kind, name)).await?);
    }

    if let Some(format) = arguments.output {
        if names.is_empty() {
            objects = listed(api.list(&which).await.map(|list| list.items))?;
        }
        for object in &mut objects {
            object.metadata.managed_fields = None;
        }
        print(match names.len() {
            1 => render(&serde_json::json!(objects[0]), format)?,
            _ => render(&as_list(&objects), format)?,
        });
        return Ok(());
    }

    // The store lays out the table, from the columns in the CRD.
    let mut request = kube::core::Request::new(api.resource_url()).list(&which)?;
    let as_table = "application/json;as=Table;v=v1;g=meta.k8s.io".parse()?;
    request.headers_mut().insert(http::header::ACCEPT, as_table);
    let answer = listed(session.client.request(request).await)?;
    let rows = rows(&answer, &names, kind.is_namespaced() && namespace.is_none());
    let plural = kind.plural();
    if rows.len() > 1 {
        print(table(&rows));
    } else if which.label_selector.is_some() {
        note(format!("No {plural} have those labels."));
    } else if kind.is_namespaced()
        && let Some(namespace) = namespace
    {
        note(format!("No {plural} in namespace {namespace}."));
    } else {
        note(format!("No {plural}."));
    }
    Ok(())
}

fn listed<T>(answer: kube::Result<T>) -> Result<T> {
    match answer {
        Err(error) if has_status(&error, 400) => {
            refuse!("the selector is not valid: {}", api_error(error))
        }
        answer => Ok(answer.map_err(api_error)?),
    }
}

/// The headings and the rows of a Table from the store. With `names`, only the rows of those.
fn rows(answer: &Value, names: &[Name], with_namespace: bool) -> Vec<Vec<String>> {
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let text = |cell: &Value| match cell {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let mut rows = vec![vec!["NAMESPACE".to_owned()]];
    for column in items(&answer["columnDefinitions"]) {
        rows[0].push(text(&column["name"]).to_uppercase());
    }
    for row in items(&answer["rows"]) {
        let metadata = &row["object"]["metadata"];
        if names.is_empty() || names.iter().any(|name| metadata["name"] == name.as_str()) {
            let mut cells = vec![text(&metadata["namespace"])];
            cells.extend(items(&row["cells"]).iter().map(text));
            rows.push(cells);
        }
    }
    if !with_namespace {
        for row in &mut rows {
            row.remove(0);
        }
    }
    rows
}
