//! Upgrading several hubs.

use super::steps::{load_busybox, tune};
use crate::estate::{Estate, REMOTE, Server};
use crate::lab::BUSYBOX;
use crate::succession::build;
use crate::today;
use crate::witness::{PATIENT, Witness};

/// Puts another build on each hub, as `/next`.
fn hand_out_next_build(estate: &Estate) {
    build(&estate.lab, "next", "s/X-Remote-Extra-/X-Remote-Other-/g");
    for hub in &estate.hubs {
        estate
            .lab
            .sh(&format!("ln next/windlass {}/next", hub.root));
    }
}

fn until_all_run_next_build(estate: &Estate) {
    estate.until_well();
    for hub in &estate.hubs {
        estate
            .lab
            .sh(&format!("cmp next/windlass {}/opt/bin/windlass", hub.root));
    }
}

/// `first` is the active one afterwards.
pub fn hubs_follow_in_turn(estate: &Estate, first: &Server) {
    hand_out_next_build(estate);
    let said = estate.on(first, "/next hub upgrade");
    assert!(said.contains("2 of 2 agents"), "{said}");
    until_all_run_next_build(estate);
    assert_eq!(estate.active(), *first);
}

fn stores_follow_in_turn(estate: &Estate, first: &Server) {
    let release = today::serve_release(&estate.lab, [10, 77, 0, 1].into());
    estate.apply("Release", "today", release);
    estate.on(first, "windlass hub upgrade --store today");
    estate.until_well();
    for hub in &estate.hubs {
        let said = estate.on(hub, "/proc/$(pgrep -x etcd)/exe --version");
        assert!(said.contains("etcd Version: 3.5."), "{said}");
    }
}

#[test]
#[ignore = "takes the last release, and upgrades four times; .ci/slow runs it"]
fn released_hub_grows_to_three_and_is_upgraded_in_turn_with_no_cluster_noticing() {
    let released = std::env::var("RELEASED").expect("run this with .ci/slow");
    let mut estate = Estate::start(&released, "v1.34.3");
    load_busybox(&estate);
    let lab = &estate.lab;
    lab.run_pod(
        "web",
        &lab.sh("kubectl get nodes -o jsonpath={..metadata.name}"),
        "sleep 3600",
    );
    let processes = estate.cluster_processes();
    let first = estate.hubs[0].clone();
    lab.sh(&format!("ln windlass {}/new", first.root));
    assert!(
        lab.fails(2, &estate.script_on(&first, "/new hub token"))
            .contains("first run `windlass hub upgrade`")
    );
    estate.on(&first, "/new hub upgrade");

    // The last hub has nothing in its cache, and can download nothing.
    let bare = estate.add_server("hub3", "windlass");
    estate.on(&bare, "umount /var/cache/windlass/v1");
    estate.join(estate.add_server("hub2", "windlass"));
    estate.join(bare.clone());
    estate.until_well();

    let lab = &estate.lab;
    let witness = Witness::start_by(lab, PATIENT, "api $KUBECONFIG");
    hubs_follow_in_turn(&estate, &bare);
    stores_follow_in_turn(&estate, &first);
    lab.until(&tune(&estate, 4444));
    witness.lost_no_request();
    assert_eq!(estate.cluster_processes(), processes);
    assert_eq!(
        lab.sh("kubectl get pod web -o jsonpath={..restartCount}:{.spec.containers..image}"),
        format!("0:{BUSYBOX}")
    );
}

#[test]
#[ignore = "takes three hubs; .ci/slow runs it"]
fn upgrade_is_taken_up_by_another_hub_when_the_first_is_lost() {
    let mut estate = Estate::start("windlass", "v1.34.3");
    estate.grow("windlass");
    estate.until_well();
    hand_out_next_build(&estate);
    let lost = estate.hubs.remove(0);
    let (lab, second) = (&estate.lab, &estate.hubs[0]);
    let signal_keepers = |signal: &str| {
        for hub in &estate.hubs {
            estate.on(
                hub,
                &format!("kill -{signal} $(cat /run/windlass-hub.main)"),
            );
        }
    };
    signal_keepers("STOP");
    let said = lab.fails(
        1,
        &estate.script_on(&lost, "/next hub upgrade --timeout 1s"),
    );
    assert!(said.contains("has not followed"), "{said}");
    estate.cut_power(&lost);
    signal_keepers("CONT");
    lab.until(&format!("! {REMOTE} why cluster demo"));

    let upgrade = estate.script_on(second, "/next hub upgrade");
    lab.sh(&format!("({upgrade}; touch upgraded) &>upgrade.log &"));
    let leave = format!("windlass hub leave {}", lost.address);
    lab.until(&format!("grep -F '{leave}' upgrade.log"));
    estate.on(second, &format!("{leave} --yes"));
    lab.until("test -e upgraded");
    until_all_run_next_build(&estate);
    lab.until(&tune(&estate, 4747));
}
