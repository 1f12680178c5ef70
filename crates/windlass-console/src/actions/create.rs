//! Creating a cluster, from a short form or from YAML.

use anyhow::Result;
use serde_json::{Value, json};
use windlass_actions::edit::Written;
use windlass_api::objects::is_to_be_mended;
use windlass_api::{Kind, Meta, Name, Subject};
use windlass_plan::meant_by;

use super::action::{Action, Offer, Plan};
use super::form::{Control, Field, Form, Mistake, Values, labels};
use super::manifests;
use crate::html::{Answer, Failure, Section};
use crate::visit::Visitor;

const ON_SANDBOXES: &str = "sandboxes";
const ON_SERVERS: &str = "servers";
const EXAMPLE: &str = include_str!("../../../../examples/demo.yaml");

#[derive(Clone, Copy)]
pub(crate) enum Create {
    FromForm,
    FromYaml,
}

impl Action for Create {
    fn offer(&self) -> Offer {
        Offer {
            label: "New cluster",
            address: "/new".into(),
            right: None,
            is_destructive: false,
        }
    }

    async fn form(&self, visitor: &Visitor) -> Answer<Form> {
        let mut namespaces = Vec::from_iter(visitor.namespaces_for("create").await?);
        if namespaces.is_empty() {
            let user = &visitor.session.user.name;
            return Err(Failure::forbidden(format!(
                "{user} may not create clusters in any namespace."
            )));
        }
        namespaces.sort_by_key(|namespace| namespace.as_str() != "default");
        let namespace = Field::choice(
            "namespace",
            "Namespace",
            namespaces.iter().map(|name| (name, name)),
        );
        let mut form = Form::new("New cluster", Section::Fleet, "/".into());
        Ok(match self {
            Self::FromForm => {
                form.alternative = Some(("Write YAML instead", "/new/yaml".into()));
                with_short_fields(form, visitor, namespace.filling(&["metadata.namespace"]))
            }
            Self::FromYaml => {
                form.alternative = Some(("Use the short form instead", "/new".into()));
                let example = EXAMPLE.replace("demo", "example");
                let yaml = Field::new("yaml", "Manifest", Control::Yaml).starting_with(example);
                let hint = "Clusters, NodePools, NodePolicies, Addons, Networks or Releases. Each must be new.";
                form.with(namespace).with(yaml.hint(hint))
            }
        })
    }

    async fn plan(&self, visitor: &Visitor, values: &Values) -> Result<Plan> {
        let namespace: Name = values.parse("namespace")?;
        let text = match self {
            Self::FromForm => manifest_of(values, &namespace)?,
            Self::FromYaml => values.raw("yaml").into(),
        };
        manifests::create(visitor, text, Some(namespace)).await
    }
}

/// The newest first. A built-in release goes by its own name, which stands for the best one that has been made of it.
fn releases(visitor: &Visitor) -> Vec<Name> {
    let objects = visitor.objects();
    let mut releases = Vec::from_iter(
        objects
            .releases
            .values()
            .filter(|release| !release.is_deleting()),
    );
    let built_in = releases
        .iter()
        .map(|release| release.name())
        .filter(is_to_be_mended);
    let stood_for =
        Vec::from_iter(built_in.filter_map(|name| Some(meant_by(objects, &name).ok()?.name())));
    releases
        .retain(|release| is_to_be_mended(&release.name()) || !stood_for.contains(&release.name()));
    releases.sort_by_key(|release| std::cmp::Reverse(release.spec.kubernetes));
    releases.into_iter().map(Meta::name).collect()
}

fn with_short_fields(form: Form, visitor: &Visitor, namespace: Field) -> Form {
    let name = Field::new("name", "Name", Control::Line)
        .required()
        .read_by(str::parse::<Name>);
    let releases = releases(visitor);
    let release = Field::choice(
        "release",
        "Release",
        releases.iter().map(|name| (name, name)),
    );
    let mut places = vec![(ON_SERVERS, "Servers that have joined")];
    if visitor.console.backend.subnet().is_some() {
        places.insert(0, (ON_SANDBOXES, "Sandboxes on the hub's machine"));
    }
    let has_only_servers = places.len() == 1;
    let for_servers = |field: Field| {
        if has_only_servers {
            field
        } else {
            field.rare()
        }
    };
    let selector = |name, label| {
        let hint = "Only on servers, such as `role=worker`. With none, any host will do.";
        for_servers(
            Field::new(name, label, Control::Line)
                .read_by(labels)
                .hint(hint),
        )
    };
    let network = Field::new("network", "Network of the API address", Control::Line)
        .read_by(str::parse::<Name>)
        .filling(&["spec.controlPlane.network"])
        .hint("The name of a Network. Sandboxes need none.");
    form.with(name.filling(&["metadata.name", "spec.cluster"]))
        .with(namespace)
        .with(release.filling(&["spec.release"]))
        .with(Field::choice("hosts", "Hosts", places).hint("For vSphere, write YAML."))
        .with(super::scale::replicas_field())
        .with(super::scale::workers_field().starting_with(2))
        .with(selector(
            "plane-labels",
            "Labels of the control plane's hosts",
        ))
        .with(selector("worker-labels", "Labels of the workers' hosts"))
        .with(for_servers(network))
}

fn hosts(values: &Values, field: &str) -> Result<Value> {
    let labels = values.read(field, labels)?;
    if values.text("hosts") == ON_SERVERS {
        return Ok(json!({"selector": {"matchLabels": labels}}));
    }
    if !labels.is_empty() {
        return Err(Mistake::at(
            field,
            "Labels choose among servers. Empty this, or change Hosts.",
        ));
    }
    Ok(json!({"sandbox": {}}))
}

fn manifest_of(values: &Values, namespace: &Name) -> Result<String> {
    let name: Name = values.parse("name")?;
    let mut plane = json!({"replicas": values.parse::<u32>("replicas")?, "hosts": hosts(values, "plane-labels")?});
    if let Some(network) = values.optional::<Name>("network")? {
        plane["network"] = json!(network);
    }
    let cluster = json!({"release": values.text("release"), "controlPlane": plane});
    let pool = json!({"cluster": name, "replicas": values.parse::<u32>("workers")?, "hosts": hosts(values, "worker-labels")?});
    let pool_name = values.read("name", |name| format!("{name}-workers").parse::<Name>())?;
    let yaml = |kind, name, spec| {
        serde_saphyr::to_string(&Written::new(
            &Subject::new(kind, Some(namespace), name),
            spec,
        ))
    };
    Ok(yaml(Kind::Cluster, &name, cluster)? + "---\n" + &yaml(Kind::NodePool, &pool_name, pool)?)
}
