//! The campaign against a cluster of three replicas, its neighbour, and their hub.

use rand::RngExt;
use rand::rngs::StdRng;

use super::checks::{check_ownership, check_waits_are_named, demo_machines, text};
use super::dice::{settings, timing};
use super::edits::Edit;
use super::faults::Fault;
use crate::lab::{BUSYBOX, DEMO, HUB, Lab};
use crate::witness::Witness;

fn round(lab: &Lab, random: &mut StdRng, number: u64) {
    let edit = Edit::choose(random, &demo_machines(lab));
    edit.prepare(lab);
    let (machines, running) = (demo_machines(lab), lab.processes());
    let mut victims = machines.clone();
    if matches!(edit, Edit::Sleep(_)) {
        victims = lab.items("machines");
        victims.retain(|machine| machine["spec"]["cluster"]["name"] == "edge");
    }
    let fault = Fault::choose(random, lab, &victims);
    let [delay, lasts] = timing(random, edit.duration());
    let is_hub_away = random.random_ratio(1, 4) && fault.host().is_some();
    eprintln!(
        "fault {number}: {edit:?}; after {delay:?}, {fault:?} for {lasts:?}; hub away: {is_hub_away}"
    );
    let (cause, end) = fault.scripts();
    // A restore is meant to undo writes.
    let is_restore = matches!(edit, Edit::Restore(_));
    let witness = (!is_restore).then(|| Witness::start(lab, "api $KUBECONFIG"));
    let effects = edit.make(lab);
    std::thread::sleep(delay);
    lab.sh(&cause);
    if is_hub_away {
        std::thread::sleep(delay);
        lab.stop_hub();
    }
    std::thread::sleep(lasts);
    // While a member is being replaced or restarted, one more that is away may rightly cost the quorum.
    let is_replica = |name: &str| {
        machines
            .iter()
            .any(|it| it["metadata"]["name"] == name && it["spec"]["role"] != "Worker")
    };
    let is_second = |going: &str| {
        is_replica(going)
            && fault
                .host()
                .is_some_and(|host| host != going && is_replica(host))
    };
    let may_cost_quorum = match &edit {
        Edit::Replace(going) => is_second(going),
        Edit::Rotate => fault.host().is_some_and(is_replica),
        _ => false,
    };
    if let Some(witness) = &witness
        && !matches!(fault, Fault::FullDisk)
        && !may_cost_quorum
    {
        witness.until_answered();
    }
    if is_hub_away {
        lab.sh("windlass up --hub-only");
    } else if !matches!(fault, Fault::FullDisk) {
        check_waits_are_named(lab, HUB);
    }
    lab.until(&end);

    for effect in &effects {
        lab.until(effect);
    }
    let effect = effects.last().unwrap();
    lab.until(&format!(
        "{effect}; windlass why cluster demo; {HUB} wait machines,hosts --all --for condition=Ready --timeout 0"
    ));
    witness.map(Witness::saw_no_harm);
    lab.until("kubectl delete --raw /api/v1/namespaces/default/configmaps");
    lab.until("kubectl exec deployment/app -- busybox true && windlass why cluster demo");
    check_ownership(lab);
    let (now, kept) = (lab.processes(), demo_machines(lab));
    for machine in &machines {
        let (name, is_worker) = (
            text(machine, "/metadata/name"),
            machine["spec"]["role"] == "Worker",
        );
        let is_kept = kept
            .iter()
            .any(|it| it["metadata"]["uid"] == machine["metadata"]["uid"]);
        match &edit {
            Edit::Replace(going) if *going == name => continue,
            Edit::Scale(count) if is_worker && !is_kept && machines.len() > 3 + *count as usize => {
                continue;
            }
            Edit::Kubelet(_) if is_worker && is_kept => continue,
            Edit::Autoscale { .. } if name.starts_with("burst") => continue,
            Edit::Restore(_) if is_kept || !is_worker => continue,
            Edit::Rotate if is_kept => continue,
            _ => assert!(is_kept, "no one has asked for {name} to go"),
        }
        // A controller that loses its election ends itself.
        let folder = format!("/machines/{}/", text(machine, "/metadata/uid"));
        let is_its = |line: &str| line.contains(&folder) && !line.contains("--leader-elect");
        assert!(
            running.values().any(|line| is_its(line)),
            "{name} had no process"
        );
        for (pid, line) in running
            .iter()
            .filter(|(pid, line)| is_its(line) && !fault.reaches(machine, **pid))
        {
            assert!(
                now.contains_key(pid),
                "no one has asked for a restart of {line}"
            );
        }
    }
}

#[test]
fn random_edits_under_random_faults_converge_lose_no_write_and_leave_nothing() {
    let (lab, (mut random, faults)) = (Lab::new(), settings());
    lab.sh("mkdir state && mount -t tmpfs -o size=4g,mode=700 campaign state");
    let kernel = "cat /proc/sys/vm/{overcommit_memory,panic_on_oom} /proc/sys/kernel/panic{,_on_oops} /proc/sys/net/core/somaxconn";
    let untouched = (lab.traces(), lab.sh(kernel));
    lab.write(
        "demo.yaml",
        DEMO.replace("controlPlane:", "controlPlane:\n    replicas: 3"),
    );
    lab.sh("windlass up -f demo.yaml");
    lab.load_busybox();
    lab.sh(&format!(
        "kubectl create deployment app --image {BUSYBOX} -- busybox sh -c 'trap exit TERM; busybox sleep 99999 & wait'"
    ));

    for number in 0..faults {
        round(&lab, &mut random, number);
    }

    // A line of a cluster's key is on its replicas, and in no other file or log.
    let replicas = demo_machines(&lab)
        .into_iter()
        .filter(|it| it["spec"]["role"] != "Worker");
    let folders = Vec::from_iter(
        replicas.map(|it| format!("/var/lib/windlass/machines/{}/", text(&it, "/metadata/uid"))),
    );
    let key = lab.sh(&format!(
        "sed -n 3p state/sandboxes/*/root{}secrets/ca.key",
        folders[0]
    ));
    let holders = lab
        .sh(&format!("grep -rlF -D skip -- {key} state/sandboxes/*/root/var/lib/windlass state/store/logs state/hub"));
    for file in holders.lines() {
        let within = folders
            .iter()
            .find_map(|folder| Some(file.split_once(folder)?.1));
        assert!(
            matches!(within, Some("secrets/ca.key" | "keys.json")),
            "{file}"
        );
    }
    lab.sh(&format!("{HUB} delete clusters --all --timeout 180s"));
    lab.until(&format!("left=$({HUB} get nodepools,nodepolicies,addons,machines,hosts,addressclaims,secrets -o name); test -z \"$left$(ls state/sandboxes)\""));
    lab.sh("windlass down --purge --yes");
    assert_eq!(
        ((lab.traces(), lab.sh(kernel)), lab.processes()),
        (untouched, Default::default())
    );
}
