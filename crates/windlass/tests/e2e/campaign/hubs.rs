//! The campaign against three hubs, of which one at a time is harmed.

use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::json;

use super::checks::check_waits_are_named;
use super::dice::{settings, timing};
use super::faults::Impairment;
use crate::estate::{Estate, REMOTE, Server};
use crate::hubs::steps::{files_of, tune};
use crate::witness::{PATIENT, Witness};

const MORTALS: [&str; 5] = [
    "^windlass hub$",
    "windlass internal keeper$",
    "^[^ ]*/etcd ",
    "^[^ ]*/kube-apiserver ",
    "^[^ ]*/kube-controller-manager ",
];

#[derive(Debug)]
enum Edit {
    Sysctl(u32),
    Addon(u32),
    Backup,
    RotateHub,
}

#[derive(Debug)]
enum Fault {
    Kill(&'static str),
    PowerOff,
    /// From the other hubs alone.
    CutOff,
    Cable(Impairment),
}

impl Edit {
    /// Returns a script that succeeds once the edit has had its effect.
    fn make(&self, estate: &Estate) -> String {
        match self {
            Self::Sysctl(value) => tune(estate, *value),
            Self::Addon(value) => {
                let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "addon"}, "data": {"v": value.to_string()}});
                estate.apply("Addon", "note", json!({"cluster": "demo", "namespace": "kube-system", "manifests": map.to_string()}));
                format!(
                    "kubectl -n kube-system get configmap addon -o jsonpath={{.data.v}} | grep -x {value}"
                )
            }
            Self::Backup => {
                let backup = estate.remote("backup demo").replace(" created", "");
                format!("{REMOTE} why {backup}")
            }
            Self::RotateHub => {
                estate.remote("hub rotate --yes");
                format!("{REMOTE} hub rotate --status")
            }
        }
    }
}

impl Fault {
    fn cause(&self, estate: &Estate, hub: &Server) {
        match self {
            // A controller that has lost its election may be about to start again.
            Self::Kill(pattern) => {
                let kill = format!("kill -9 $(pgrep -f '{pattern}' | grep -vx $$)");
                estate.lab.until(&estate.script_on(hub, &kill));
            }
            Self::PowerOff => estate.cut_power(hub),
            Self::CutOff => estate.cut_off(hub),
            Self::Cable(how) => drop(estate.lab.sh(&how.scripts(&hub.cable).0)),
        }
    }

    fn end(&self, estate: &Estate, hub: &Server) {
        match self {
            Self::Kill(_) => {}
            Self::PowerOff => estate.switch_on(hub),
            Self::CutOff => estate.reconnect(hub),
            Self::Cable(how) => drop(estate.lab.sh(&how.scripts(&hub.cable).1)),
        }
    }
}

fn round(estate: &Estate, random: &mut StdRng, number: u64) {
    let lab = &estate.lab;
    let edit = match random.random_range(0..8) {
        0..3 => Edit::Sysctl(random.random_range(1000..9000)),
        3..5 => Edit::Addon(random.random()),
        5..7 => Edit::Backup,
        _ => Edit::RotateHub,
    };
    let fault = match random.random_range(0..10) {
        0..3 => Fault::Kill(MORTALS.choose(random).unwrap()),
        3..6 => Fault::PowerOff,
        6..8 => Fault::CutOff,
        _ => Fault::Cable(
            *[Impairment::Slow, Impairment::Lossy]
                .choose(random)
                .unwrap(),
        ),
    };
    let any = estate.hubs.choose(random).unwrap().clone();
    let victim = if random.random() {
        estate.active()
    } else {
        any
    };
    let [delay, lasts] = timing(random, Duration::from_secs(1));
    eprintln!(
        "fault {number}: {edit:?}; after {delay:?}, {fault:?} of {} for {lasts:?}",
        victim.name
    );

    let effect = edit.make(estate);
    std::thread::sleep(delay);
    fault.cause(estate, &victim);
    std::thread::sleep(lasts);
    // The two others get the edit done without it.
    if matches!(fault, Fault::PowerOff | Fault::CutOff) {
        estate.active_after(Some(&victim));
        lab.until(&effect);
        check_waits_are_named(lab, &estate.store_script());
    }
    fault.end(estate, &victim);
    lab.until(&effect);
    estate.until_well();
}

#[test]
#[ignore = "takes three hubs; .ci/slow runs it"]
fn edits_outlive_random_faults_of_hubs_and_no_cluster_notices() {
    let (mut random, faults) = settings();
    let mut estate = Estate::start("windlass", "v1.34.3");
    estate.grow("windlass");
    estate.lab.load_busybox_by(REMOTE, "demo");
    estate.until_well();
    let processes = estate.cluster_processes();
    for number in 0..faults {
        let witness = Witness::start_by(&estate.lab, PATIENT, "api $KUBECONFIG");
        round(&estate, &mut random, number);
        witness.lost_no_request();
        estate
            .lab
            .until("kubectl delete --raw /api/v1/namespaces/default/configmaps");
        assert_eq!(estate.cluster_processes(), processes);
    }
    // Each hub has the file of every backup.
    let named = estate.store("get backups -o jsonpath={..status.file.url}");
    for hub in &estate.hubs {
        let files = files_of(&estate, hub);
        for url in named.split(' ') {
            assert!(
                files.lines().any(|file| url.ends_with(file)),
                "{} lacks {url}",
                hub.name
            );
        }
    }
}
