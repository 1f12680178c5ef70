//! Finding what a user's paths name.

use windlass_api::objects::VsphereSource;

use super::fault::{Fault, Result, expect};
use super::session::Session;
use super::xml::{Element, Managed, branch, leaf};

const PORT_GROUP: &str = "DistributedVirtualPortgroup";

/// All that a clone needs.
pub(super) struct Places {
    pub template: Managed,
    pub folder: Managed,
    pub pool: Managed,
    pub datastore: Managed,
    /// What each network card is plugged into.
    pub backings: Vec<Element>,
}

/// A name as vCenter stores it. A user may write `%2f` for a slash, to say that it is not between two names.
fn escaped(name: &str) -> String {
    name.replace('%', "%25")
        .replace("%252f", "%2f")
        .replace('\\', "%5c")
}

/// The object of one of `kinds` at `path` below `top`, and its whole path. A slash may be between two names or within
/// one, so both are tried.
async fn find(
    session: &Session,
    top: &str,
    path: &str,
    kinds: &[&str],
    field: &str,
) -> Result<(Managed, String)> {
    let index = session.service("searchIndex").await?;
    let parts: Vec<_> = path.split('/').map(escaped).collect();
    let mut open = vec![(top.to_owned(), 0)];
    let mut found = Vec::new();
    while let Some((above, start)) = open.pop() {
        for end in start + 1..=parts.len() {
            let whole = format!("{above}/{}", parts[start..end].join("%2f"));
            let arguments = [leaf("inventoryPath", &whole[1..])];
            let object = session.call("FindByInventoryPath", &index, &arguments);
            match object.await?.and_then(|object| object.managed()) {
                Some(_) if end < parts.len() => open.push((whole, end)),
                Some(object) if kinds.contains(&object.kind.as_str()) => {
                    found.push((object, whole))
                }
                _ => {}
            }
        }
    }
    let problem = match found.pop() {
        Some(only) if found.is_empty() => return Ok(only),
        Some(_) => format!(
            "{field}: vCenter has more than one {top}/{path}; write %2f for a slash within a name"
        ),
        None if field == "resourcePool" => {
            format!("{field}: vCenter has no CLUSTER or CLUSTER/Resources/POOL at {top}/{path}")
        }
        None => format!("{field}: vCenter has no {} at {top}/{path}", kinds[0]),
    };
    Err(Fault::PathMissing(problem))
}

async fn datacenter(session: &Session, source: &VsphereSource) -> Result<(Managed, String)> {
    let path = &source.datacenter;
    find(session, "", path, &["Datacenter"], "datacenter").await
}

pub(super) async fn template(session: &Session, source: &VsphereSource) -> Result<Managed> {
    let top = datacenter(session, source).await?.1 + "/vm";
    let path = &source.template;
    let (template, _) = find(session, &top, path, &["VirtualMachine"], "template").await?;
    Ok(template)
}

async fn reference(session: &Session, object: &Managed, property: &str) -> Result<Managed> {
    let value = session.property(object, property).await?;
    expect(value.and_then(|value| value.managed()), property)
}

async fn text(session: &Session, object: &Managed, property: &str) -> Result<String> {
    Ok(expect(session.property(object, property).await?, property)?.text)
}

pub(super) async fn places(session: &Session, source: &VsphereSource) -> Result<Places> {
    let (datacenter, top) = datacenter(session, source).await?;
    let below = async |folder: &str, path: &str, kinds: &[&str], field: &str| {
        find(session, &format!("{top}/{folder}"), path, kinds, field)
            .await
            .map(|(object, _)| object)
    };
    let folder = match &source.folder {
        Some(folder) => below("vm", folder, &["Folder"], "folder").await?,
        None => reference(session, &datacenter, "vmFolder").await?,
    };
    let kinds = ["ResourcePool", "ClusterComputeResource", "ComputeResource"];
    let mut pool = below("host", &source.resource_pool, &kinds, "resourcePool").await?;
    if pool.kind != kinds[0] {
        pool = reference(session, &pool, "resourcePool").await?;
    }
    let mut backings = Vec::new();
    for (at, card) in source.networks.iter().enumerate() {
        let field = format!("networks[{at}].name");
        let network = below("network", &card.name, &["Network", PORT_GROUP], &field).await?;
        backings.push(backing(session, &network).await?);
    }
    let datastore = below("datastore", &source.datastore, &["Datastore"], "datastore").await?;
    let template = below("vm", &source.template, &["VirtualMachine"], "template").await?;
    Ok(Places {
        template,
        folder,
        pool,
        datastore,
        backings,
    })
}

async fn backing(session: &Session, network: &Managed) -> Result<Element> {
    if network.kind != PORT_GROUP {
        let parts = [
            leaf("deviceName", text(session, network, "name").await?),
            network.named("network"),
        ];
        return Ok(branch("backing", parts).of_class("VirtualEthernetCardNetworkBackingInfo"));
    }
    let switch = reference(session, network, "config.distributedVirtualSwitch").await?;
    let port = [
        leaf("switchUuid", text(session, &switch, "uuid").await?),
        leaf("portgroupKey", text(session, network, "key").await?),
    ];
    Ok(branch("backing", [branch("port", port)])
        .of_class("VirtualEthernetCardDistributedVirtualPortBackingInfo"))
}
