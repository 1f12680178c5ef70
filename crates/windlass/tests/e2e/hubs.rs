//! Three hubs that share a store, and the rotation of their CA.

use std::time::Instant;

use serde_json::json;

use crate::estate::{Estate, REMOTE, STATE, Server};
use crate::lab::{BUSYBOX, busybox_archive};
use crate::succession::build;
use crate::witness::{PATIENT, Witness};

/// Returns a script that succeeds once the worker has a new value of a sysctl, which takes a hub to hand out.
pub fn tune(estate: &Estate, value: u32) -> String {
    let sysctls = json!({"net.core.somaxconn": value.to_string()});
    estate.apply(
        "NodePolicy",
        "live",
        json!({"pool": "demo-workers", "sysctls": sysctls}),
    );
    let check = format!("grep -x {value} /proc/sys/net/core/somaxconn");
    estate.script_on(&estate.hosts[1], &check)
}

/// The names of a hub's uploads and of its clusters' backups.
pub fn files_of(estate: &Estate, hub: &Server) -> String {
    estate.on(
        hub,
        &format!("cd {STATE}; find hub/blobs backups/default -type f ! -name '.*' | sort"),
    )
}

fn load_busybox(estate: &Estate) {
    let hub = &estate.hubs[0];
    estate
        .lab
        .write(&format!("{}/busybox.tar", hub.root), busybox_archive());
    estate.on(hub, "windlass image load demo /busybox.tar");
}

fn upgrade_outlives_the_active_hub(estate: &Estate) {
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
    let said = lab.fails(1, &estate.script_on(&second, "windlass hub leave --yes"));
    assert!(said.contains("could lose its quorum"), "{said}");

    // What it has missed reaches it when it is back.
    estate.remote("backup demo --wait");
    estate.switch_on(&first);
    estate.until_well();
    assert_eq!(files_of(estate, &first), files_of(estate, &estate.active()));
}

fn hub_that_is_cut_off_acts_on_nothing(estate: &Estate) {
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

/// The worker is off meanwhile, and follows when it is back.
fn ca_is_rotated(estate: &Estate) {
    let (lab, worker) = (&estate.lab, &estate.hosts[1]);
    let pinned = |host| {
        estate.on(
            host,
            "grep -o '\"authority\".*' /var/lib/joined/settings.json",
        )
    };
    let old = pinned(worker);
    let line = estate.remote("token create");
    let agent = estate.on(worker, "pgrep -fx 'windlass agent --state /var/lib/joined'");
    estate.on(worker, &format!("kill -STOP {agent}"));
    estate.remote("hub rotate --yes");
    lab.until(&format!("said=$({REMOTE} hub rotate --status || true); [[ $said == *host/worker* && $said != *host/control* ]]"));
    let new = pinned(&estate.hosts[0]);
    assert!(new != old && new.matches("BEGIN").count() == 1, "{new}");
    assert!(
        !estate
            .store("-n windlass-system get secrets")
            .contains("hub-authority")
    );
    let said = lab.fails(1, &format!("{line} --no-service --state never"));
    assert!(said.contains("has had its CA replaced"), "{said}");

    estate.on(worker, &format!("kill -KILL {agent}"));
    estate.remote("hub rotate --status --wait");
    assert_eq!(pinned(worker), new);
}

fn console_answers_at_every_hub(estate: &Estate) {
    let lab = &estate.lab;
    lab.sh("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=console.invalid -keyout console.key -out console.crt");
    lab.write(
        "console.yaml",
        "{url: 'https://console.invalid:8443', certificate: console.crt, key: console.key}",
    );
    for hub in &estate.hubs {
        lab.sh(&format!("cp console.* {}", hub.root));
        estate.on(
            hub,
            &format!(
                "WINDLASS_CONSOLE=/console.yaml windlass hub install --advertise {}",
                hub.address
            ),
        );
    }
    estate.until_well();
    let link = estate.remote("console --no-open");
    let curl = |hub: &Server| {
        format!(
            "curl -skf --resolve console.invalid:8443:{} --cookie jar",
            hub.address
        )
    };
    lab.sh(&format!(
        "{} --cookie-jar jar {link}",
        curl(&estate.hubs[2])
    ));
    for hub in &estate.hubs {
        let page = lab.sh(&format!(
            "{} https://console.invalid:8443/clusters/default/demo",
            curl(hub)
        ));
        assert!(page.contains("demo-workers"), "{page}");
    }
}

#[test]
fn hub_grows_to_three_survives_the_loss_of_any_one_and_shrinks_again() {
    let mut estate = Estate::start("windlass", "v1.34.0");
    load_busybox(&estate);
    let hosts_line = estate.on(&estate.hubs[0], "windlass token create");
    let second = estate.add_server("hub2", "windlass");
    let said = estate.lab.fails(
        1,
        &estate.script_on(&second, &hosts_line.replace(" join", " hub join")),
    );
    assert!(said.contains("the token is for a host"), "{said}");
    estate.join(second);
    estate.join(estate.add_server("hub3", "windlass"));
    estate.until_well();
    let files = files_of(&estate, &estate.hubs[0]);
    assert!(
        files.contains("hub/blobs") && files == files_of(&estate, &estate.hubs[2]),
        "{files}"
    );

    upgrade_outlives_the_active_hub(&estate);
    let processes = estate.cluster_processes();
    hub_that_is_cut_off_acts_on_nothing(&estate);
    ca_is_rotated(&estate);

    let going = estate.active();
    assert!(
        estate
            .lab
            .fails(2, &estate.script_on(&going, "windlass down --purge --yes"))
            .contains("hub leave")
    );
    estate.on(
        &going,
        &format!("windlass hub leave --yes; test ! -e {STATE}"),
    );
    estate.lab.until(&tune(&estate, 4343));
    assert_eq!(estate.standings(Some(&going)).len(), 2);
    assert_eq!(estate.cluster_processes(), processes);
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
    build(lab, "next", "s/X-Remote-Extra-/X-Remote-Other-/g");
    lab.sh(&format!("ln next/windlass {}/next", bare.root));
    assert!(
        estate
            .on(&bare, "/next hub upgrade")
            .contains("2 of 2 agents")
    );
    estate.until_well();
    for hub in &estate.hubs {
        lab.sh(&format!("cmp next/windlass {}/opt/bin/windlass", hub.root));
    }
    assert_eq!(estate.active(), bare);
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
fn dead_hub_is_replaced_and_the_last_one_left_is_restored_alone() {
    let mut estate = Estate::start("windlass", "v1.34.3");
    estate.grow("windlass");
    let processes = estate.cluster_processes();
    console_answers_at_every_hub(&estate);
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
    estate.on(
        &dead,
        &format!("windlass hub leave --yes; test ! -e {STATE}"),
    );

    // This backup is of no use to the agents once the CA has been rotated, until each is told to trust it.
    let last = estate.hubs.pop().unwrap();
    estate.on(
        &last,
        &format!("cp {STATE}/hub/backup.key /; windlass hub backup --to /early"),
    );
    estate.remote("hub rotate --yes --wait");
    for hub in &estate.hubs {
        estate.cut_power(hub);
    }
    let said = estate
        .lab
        .fails(1, &estate.script_on(&last, "windlass status"));
    assert!(said.contains("more than half of all hubs"), "{said}");
    let restore = |from: &str, flags: &str| {
        estate.on(&last, &format!("windlass down; mv {STATE} {from}.old; windlass hub restore --from {from} --key /backup.key {flags}"))
    };
    estate.on(&last, "windlass hub backup --to /late");
    assert!(restore("/late", "--new-keys").contains("Every host runs what the hub remembers"));
    estate.on(&last, "windlass hub resume");
    assert!(estate.on(&last, "windlass hub list").contains("is alone"));
    // The hosts have joined a hub that is gone.
    for host in &estate.hosts {
        let settings = format!(
            r#"grep '"hub": "{}:' /var/lib/joined/settings.json"#,
            last.address
        );
        estate.lab.until(&estate.script_on(host, &settings));
    }
    // The hub's own port takes the old administrator no more than the store does.
    let old = "/late.old/store/secrets/master";
    let call = |address: &str| {
        estate.on(&last, &format!("curl -sk --cert {old}.crt --key {old}.key -o /dev/null -w %{{http_code}} https://127.0.0.1:{address}"))
    };
    assert_eq!([call("7440/v1/rotation"), call("7441/api")], ["401", "401"]);
    estate.on(&last, "windlass kubeconfig demo");

    assert!(restore("/early", "").contains("2 of the hosts have not said"));
    let line = estate.on(&last, "windlass token create");
    for host in &estate.hosts {
        estate.on(host, &format!(
            "{line} --trust-only --no-service --state /var/lib/joined; kill $(pgrep -fx 'windlass agent --state /var/lib/joined')"
        ));
    }
    estate
        .lab
        .until(&estate.script_on(&last, "windlass hub diff"));
    estate.on(&last, "windlass hub resume");
    estate
        .lab
        .until(&estate.script_on(&last, "windlass why cluster demo"));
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
