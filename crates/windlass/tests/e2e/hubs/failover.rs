//! Losing hubs.

use std::time::Instant;

use super::steps::{files_of, tune};
use crate::estate::{Estate, REMOTE, STATE, Server};

const DEMO_PAGE: &str = "https://console.invalid:8443/clusters/default/demo";

fn browse(estate: &Estate, hub: &Server, url: &str) -> String {
    estate.lab.sh(&format!(
        "curl -skf --resolve console.invalid:8443:{} --cookie jar --cookie-jar jar {url}",
        hub.address
    ))
}

fn sign_in(estate: &Estate, hub: &Server) {
    browse(estate, hub, &estate.remote("console --no-open"));
}

/// One session is good at each.
pub fn console_answers_at_every_hub(estate: &Estate) {
    sign_in(estate, &estate.hubs[2]);
    for hub in &estate.hubs {
        let page = browse(estate, hub, DEMO_PAGE);
        assert!(
            page.contains("demo-workers") && !page.contains("could not take over"),
            "{page}"
        );
    }
}

/// A record of a refused password is on the standbys too, so that none tries it again.
pub fn refused_logins_are_copied(estate: &Estate) {
    let logins = format!("{STATE}/hub/logins");
    estate.on(
        &estate.active(),
        &format!("mkdir -p {logins}; echo refused >{logins}/sample"),
    );
    for hub in &estate.hubs {
        estate
            .lab
            .until(&estate.script_on(hub, &format!("grep -x refused {logins}/sample")));
    }
}

pub fn upgrade_outlives_the_active_hub(estate: &Estate) {
    let (lab, first) = (&estate.lab, estate.active());
    estate.remote("upgrade demo --to v1.34.3");
    lab.until(r#"kubectl --kubeconfig admin get backups -o 'jsonpath={.items[?(@.spec.before=="Upgrade")].status.file.url}' | grep ."#);
    let backups = files_of(estate, &first);
    estate.cut_power(&first);
    assert_eq!(
        lab.sh(
            "kubectl get nodes -o jsonpath={..kubeletVersion} --request-timeout 2s || echo v1.34.0"
        ),
        "v1.34.0"
    );

    let second = estate.active_after(Some(&first));
    lab.until("kubectl get nodes -o jsonpath={..kubeletVersion} | grep -x v1.34.3");
    lab.until(&format!(
        "said=$({REMOTE} why cluster demo); [[ $said != *─* ]]"
    ));
    let copies = files_of(estate, &second);
    assert!(
        backups.lines().all(|file| copies.contains(file)),
        "{backups}\n{copies}"
    );
    let warning = format!("the hub at {} could not take over: neither", first.address);
    assert!(estate.remote("status 2>&1").contains(&warning));
    sign_in(estate, &second);
    // A page that is already open gets the warning too.
    for request in ["", "--header 'windlass-has: none'"] {
        let page = browse(estate, &second, &format!("{request} {DEMO_PAGE}"));
        let warning = format!("{} could not take over", first.address);
        assert!(page.contains(&warning), "{page}");
    }
    let said = lab.fails(1, &estate.script_on(&second, "windlass hub leave --yes"));
    assert!(said.contains("could lose its quorum"), "{said}");

    // What it has missed reaches it when it is back.
    estate.remote("backup demo --wait");
    estate.switch_on(&first);
    estate.until_well();
    assert_eq!(files_of(estate, &first), files_of(estate, &estate.active()));
}

pub fn hub_that_is_cut_off_acts_on_nothing(estate: &Estate) {
    let (lab, lonely) = (&estate.lab, estate.active());
    let log = format!("{STATE}/store/logs/hub.log");
    let terms = || estate.on(&lonely, &format!("grep -c 'the hub is running' {log}"));
    let before = terms();
    estate.cut_off(&lonely);
    estate.active_after(Some(&lonely));
    // By then it has ended itself, and hosts that still reach it get no answer there.
    estate.on(&lonely, &format!("grep 'could not be renewed' {log}"));
    let greet = |hub: &Server| {
        format!(
            "curl -sk --max-time 5 --cert key.pem https://{}:7440/v1/greeting | grep -q authority",
            hub.address
        )
    };
    let key = windlass_pki::keys::new_authority("test").unwrap();
    lab.write("key.pem", key.certificate + &key.key.0);
    for hub in &estate.hubs {
        match *hub == lonely {
            true => drop(lab.fails(1, &greet(hub))),
            false => drop(lab.until(&greet(hub))),
        }
    }
    lab.until(&tune(estate, 4242));
    assert_eq!(terms(), before);
    estate.reconnect(&lonely);
    estate.until_well();
}

#[test]
#[ignore = "takes six hubs; .ci/slow runs it"]
fn dead_hub_is_replaced_and_five_outlive_the_loss_of_two() {
    let mut estate = Estate::start("windlass", "v1.34.3");
    estate.grow("windlass");
    let processes = estate.cluster_processes();
    let dead = estate.hubs.remove(0);
    estate.cut_power(&dead);
    estate.active_after(Some(&dead));
    let fresh = estate.add_server("hub4", "windlass");
    let line = estate.on(&estate.hubs[0], "windlass hub token");
    estate.lab.until(&format!(
        "({REMOTE} hub list || true) | grep 'neither its hub'"
    ));
    let said = estate.lab.fails(1, &estate.script_on(&fresh, &line));
    assert!(
        said.contains(&format!("windlass hub leave {}", dead.address)),
        "{said}"
    );
    estate.on(
        &estate.hubs[0],
        &format!("windlass hub leave {} --yes", dead.address),
    );
    estate.join(fresh);
    estate.until_well();
    estate.switch_on(&dead);
    let on_dead = |status, script| estate.lab.fails(status, &estate.script_on(&dead, script));
    let said = on_dead(1, "windlass up --yes");
    assert!(said.contains("this hub has been taken out"), "{said}");
    estate.on(
        &dead,
        &format!("windlass hub leave --yes; test ! -e {STATE}"),
    );
    let said = on_dead(2, "windlass hub leave --yes");
    assert!(said.contains("no hub on this machine"), "{said}");

    for name in ["hub5", "hub6"] {
        estate.join(estate.add_server(name, "windlass"));
    }
    estate.until_well();
    let mut lost = Vec::new();
    for value in [4545, 4646] {
        let active = estate.active_after(lost.last());
        estate.cut_power(&active);
        estate.active_after(Some(&active));
        estate.lab.until(&tune(&estate, value));
        lost.push(active);
    }
    lost.iter().for_each(|hub| estate.switch_on(hub));
    estate.until_well();
    assert_eq!(estate.cluster_processes(), processes);
}

/// Prints the seconds from each loss of power until another hub has begun its work, and until a worker has an edit that
/// is made then.
#[test]
#[ignore = "bench/hubs runs it"]
fn benchmark_of_hub_failover() {
    let mut estate = Estate::start("windlass", "v1.34.3");
    estate.grow("windlass");
    for round in 0..5 {
        estate.until_well();
        let active = estate.active();
        let others = estate.hubs.iter().filter(|hub| **hub != active);
        let logs =
            Vec::from_iter(others.map(|hub| format!("{}{STATE}/store/logs/hub.log", hub.root)))
                .join(" ");
        let count = format!("cat {logs} | grep -c 'the hub is running' || true");
        let before = estate.lab.sh(&count);
        let began = Instant::now();
        estate.cut_power(&active);
        estate.lab.until(&format!("test $({count}) -gt {before}"));
        println!("another hub is active after {:.1?}", began.elapsed());
        estate.lab.until(&tune(&estate, 5000 + round));
        println!("a worker has an edit after {:.1?}", began.elapsed());
        estate.switch_on(&active);
    }
}
