//! What a pod requests of its node.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, PodSpec, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use windlass_api::objects::Resources;

/// The value of a Kubernetes quantity.
pub fn amount(quantity: &str) -> Option<f64> {
    let number = quantity.trim_end_matches(char::is_alphabetic);
    let suffix = &quantity[number.len()..];
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    let binary = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let decimal = decimal.into_iter().zip((-3..).map(|n| 1000_f64.powi(n)));
    let binary = binary.into_iter().zip((0..).map(|n| 1024_f64.powi(n)));
    let (_, scale) = decimal.chain(binary).find(|(name, _)| *name == suffix)?;
    Some(number.parse::<f64>().ok()? * scale)
}

pub(super) fn read(quantities: Option<&BTreeMap<String, Quantity>>) -> Resources {
    let thousandths = |quantity: &Quantity| Some((amount(&quantity.0)? * 1e3).round() as u64);
    let all = quantities.into_iter().flatten();
    all.filter_map(|(name, quantity)| Some((name.clone(), thousandths(quantity)?)))
        .collect()
}

/// An amount as a user would write it.
pub(super) fn show(resource: &str, thousandths: u64) -> String {
    const MEBIBYTE: u64 = 1000 << 20;
    match resource {
        "memory" | "ephemeral-storage" => format!("{}Mi", thousandths / MEBIBYTE),
        _ => format!("{}", thousandths as f64 / 1e3),
    }
}

fn combine(sum: &mut Resources, other: &Resources, how: fn(u64, u64) -> u64) {
    for (name, amount) in other {
        let held = sum.entry(name.clone()).or_default();
        *held = how(*held, *amount);
    }
}

pub(super) fn add(sum: &mut Resources, more: &Resources) {
    combine(sum, more, u64::saturating_add);
}

/// In a DaemonSet's template, a limit has yet to be copied into a request that is missing.
fn requested(needs: Option<&ResourceRequirements>) -> Resources {
    let mut all = read(needs.and_then(|needs| needs.limits.as_ref()));
    all.extend(read(needs.and_then(|needs| needs.requests.as_ref())));
    all
}

/// The most that it takes at one time. Init containers run one by one, beside the sidecars that have started by then.
pub(super) fn requests(pod: &PodSpec) -> Resources {
    let of = |container: &Container| requested(container.resources.as_ref());
    let mut running = Resources::new();
    let mut peak = Resources::new();
    for container in pod.init_containers.iter().flatten() {
        let mut meanwhile = running.clone();
        add(&mut meanwhile, &of(container));
        combine(&mut peak, &meanwhile, u64::max);
        if container.restart_policy.as_deref() == Some("Always") {
            running = meanwhile;
        }
    }
    for container in &pod.containers {
        add(&mut running, &of(container));
    }
    combine(&mut peak, &running, u64::max);
    peak.extend(read(
        pod.resources.as_ref().and_then(|it| it.requests.as_ref()),
    ));
    add(&mut peak, &read(pod.overhead.as_ref()));
    peak.insert("pods".into(), 1000);
    peak
}
