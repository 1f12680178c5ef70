//! Load-balancer addresses that are not of the network that their Service names.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::Diagnosis;
use crate::cluster::Cluster;
use crate::object::{AVI_SETTING, SERVICE, items, text};

const CODE: &str = "AddressOutsideNetwork";
const FIX: &str = "Avi does not move an address. Create the Service again once its AviInfraSetting is Accepted; for a cluster's API, that means creating the cluster again.";
const COLLECT: &str = "`kubectl get aviinfrasettings -o yaml`, and the ranges of its VIP networks from the Avi controller.";

pub(super) fn outside_their_networks(cluster: &Cluster) -> Vec<Diagnosis> {
    let found = cluster.all(SERVICE).iter().filter_map(|service| {
        let value = service.value();
        let name = value["metadata"]["annotations"]["aviinfrasetting.ako.vmware.com/name"].as_str()?;
        let given = items(&value["status"]["loadBalancer"]["ingress"]).iter().map(|ingress| &ingress["ip"]);
        let mut addresses =
            given.chain([&value["spec"]["loadBalancerIP"]]).filter_map(|it| text(it).parse::<IpAddr>().ok());
        let Some(setting) = cluster.find(AVI_SETTING, "", name) else {
            let cause = format!(
                "{service} has the address {}, and names an AviInfraSetting that is not in the input",
                addresses.next()?
            );
            let evidence = service.says(format_args!("it names aviinfrasetting/{name}"));
            return Some(Diagnosis::confirmed(CODE, service, cause, FIX).showing([evidence]).unless(Some(COLLECT)));
        };
        let networks = setting.value()["spec"]["network"]["vipNetworks"].clone();
        let ranges = items(&networks).iter().flat_map(|it| [&it["cidr"], &it["v6cidr"]]);
        let ranges: Vec<_> = ranges.filter_map(|it| text(it).parse::<IpNet>().ok()).collect();
        let has_its_family = |address: &IpAddr| ranges.iter().any(|range| range.addr().is_ipv4() == address.is_ipv4());
        let address =
            addresses.find(|address| has_its_family(address) && !ranges.iter().any(|range| range.contains(address)))?;
        let ranges = Vec::from_iter(ranges.iter().map(IpNet::to_string)).join(", ");
        let is_one_unknown =
            items(&networks).iter().any(|it| text(&it["cidr"]).is_empty() && text(&it["v6cidr"]).is_empty());
        let diagnosis = Diagnosis::confirmed(
            CODE,
            service,
            format!("{service} has {address}, which is outside its network {ranges}"),
            FIX,
        );
        let evidence = [
            service.says(format_args!("it has {address}, and names {setting}")),
            setting.says(format_args!("{setting} gives addresses from {ranges}")),
        ];
        Some(diagnosis.showing(evidence).unless(is_one_unknown.then_some(COLLECT)))
    });
    found.collect()
}
