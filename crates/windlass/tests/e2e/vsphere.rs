//! A real hub against VMware's simulator, which boots no guest. `.ci/vm/vsphere` has one join.

use serde_json::{Value, json};
use windlass_pki::keys;

use crate::joining::{call, inventory};
use crate::lab::{HUB, Lab};

const TOOLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/vcenter");

struct Vcenter {
    lab: Lab,
    fingerprint: String,
}

impl Vcenter {
    fn start() -> Self {
        let (lab, simulator) = (
            Lab::with_hub(),
            std::env::var("VCSIM").expect("run these tests with .ci/test"),
        );
        let fingerprint = lab.sh(&format!("VCSIM='{simulator}' '{TOOLS}/start'"));
        let addresses = json!({"cidr": "10.77.0.0/16", "ranges": ["10.77.9.2-10.77.9.30"], "purposes": ["Host"]});
        lab.apply("Network", "vms", addresses);
        lab.apply(
            "Cluster",
            "demo",
            json!({"release": "v1.34.3", "controlPlane": {"hosts": {"sandbox": {}}}}),
        );
        Self { lab, fingerprint }
    }

    fn pool(&self, name: &str, replicas: u32, changes: Value) {
        let mut vsphere = json!({
            "server": "127.0.0.1:8443", "credentials": "vcenter", "fingerprint": self.fingerprint,
            "datacenter": "DC0", "folder": "R&D <1>/a/b c", "resourcePool": "DC0_C0", "datastore": "LocalDS_0",
            "template": "debian <12> & co", "cpus": 3, "memory": "6Gi", "disk": "40Gi",
            "networks": [{"name": "VLAN 10.77.0.0/16", "addressFrom": "vms"}, {"name": "VM Network"}],
        });
        for (field, value) in changes.as_object().into_iter().flatten() {
            vsphere[field] = value.clone();
        }
        let spec = json!({"cluster": "demo", "replicas": replicas, "deletionProtection": false, "hosts": {"vsphere": vsphere}});
        self.lab.apply("NodePool", name, spec);
    }

    fn admin(&self, command: &str) -> String {
        self.lab.sh(&format!("'{TOOLS}/admin.py' {command}"))
    }

    /// Those beside the one that Windlass did not make, which must be as it was.
    fn vms(&self) -> Vec<Value> {
        let mut vms: Vec<Value> = serde_json::from_str(&self.admin("vms")).unwrap();
        let foreign = vms.remove(0);
        assert_eq!(
            (&foreign["name"], &foreign["power"]),
            (&json!("not ours"), &json!("poweredOn"))
        );
        vms
    }

    /// Waits until a pool has this many workers, whose VMs are on. Then there must be one VM for each, and no other.
    fn settle_at(&self, count: usize) -> Vec<String> {
        let states = "windlass get hosts | awk '/Vsphere/ {n++; if (/VmNotJoined/) on++} END {print n+0, on+0}'";
        self.lab.until(&format!(
            "test \"$({states})\" = '{count} {count}' && test $(windlass get machines | grep -c Worker) = {count}"
        ));
        let mut names = Vec::from_iter(
            self.vms()
                .iter()
                .map(|vm| vm["name"].as_str().unwrap().to_owned()),
        );
        names.sort();
        assert_eq!(names, self.lab.machines("Worker"));
        names
    }

    fn count(&self, method: &str) -> usize {
        self.lab
            .sh(&format!("find requests -name '*-{method}' | wc -l"))
            .parse()
            .unwrap()
    }

    fn arm(&self, faults: &[&str]) {
        self.lab.sh(&format!(
            "cd faults; rm -f held-*; touch {}",
            faults.join(" ")
        ));
    }

    /// Kills the hub in the middle of each call. The call goes on once the next hub is at work.
    fn kill_hub_at(&self, faults: &[&str]) {
        for fault in faults {
            self.lab.until(&format!("ls faults/held-{fault}-*"));
            let hub = self.lab.pids("windlass hub");
            self.lab.kill(&hub);
            self.lab.until(&format!(
                "pgrep -fx 'windlass hub' | grep -vx {} && windlass why release v1.34.3",
                hub[0]
            ));
            self.lab.sh(&format!("rm faults/{fault}"));
        }
    }
}

#[test]
#[ignore = "kills the hub at every call to vCenter; .ci/slow runs it"]
fn pool_scales_and_is_deleted_with_exactly_the_right_vms_wherever_the_hub_is_killed() {
    let vcenter = Vcenter::start();
    let lab = &vcenter.lab;
    vcenter.pool("vms", 0, json!({}));
    lab.until_ready("demo");
    assert!(vcenter.vms().is_empty());

    let growth = [
        "before-Login",
        "before-CloneVM_Task",
        "after-CloneVM_Task",
        "after-ReconfigVM_Task",
        "after-PowerOnVM_Task",
    ];
    vcenter.arm(&growth);
    vcenter.pool("vms", 3, json!({}));
    vcenter.kill_hub_at(&growth);
    let names = vcenter.settle_at(3);
    assert_eq!(vcenter.count("CloneVM_Task"), 3);
    let machines = lab.items("machines");
    for vm in vcenter.vms() {
        let machine = machines
            .iter()
            .find(|machine| machine["metadata"]["name"] == vm["name"])
            .unwrap();
        let shape = json!([
            vm["uuid"],
            vm["cpus"],
            vm["megabytes"],
            vm["gigabytes"],
            vm["diskUuids"],
            vm["macs"].as_array().unwrap().len()
        ]);
        assert_eq!(
            shape,
            json!([machine["metadata"]["uid"], 3, 6144, [40], true, 2])
        );
    }

    for name in &names {
        vcenter.admin(&format!("attach {name}"));
    }
    let shrinkage = [
        "after-PowerOffVM_Task",
        "after-ReconfigVM_Task",
        "before-Destroy_Task",
        "after-Destroy_Task",
    ];
    vcenter.arm(&shrinkage);
    vcenter.pool("vms", 1, json!({}));
    vcenter.kill_hub_at(&shrinkage[..2]);
    lab.until("ls faults/held-before-Destroy_Task-*");
    let mut disks = Vec::from_iter(vcenter.vms().iter().map(|vm| {
        (
            vm["power"] == "poweredOn",
            vm["gigabytes"].as_array().unwrap().len(),
        )
    }));
    disks.sort();
    assert_eq!(
        (disks[0], disks[2]),
        ((false, 1), (true, 2)),
        "a VM is destroyed with a user's disk, or one that stays loses it"
    );
    vcenter.kill_hub_at(&shrinkage[2..]);
    vcenter.settle_at(1);

    // The pool goes while a clone that a killed hub asked for has yet to arrive.
    vcenter.arm(&["before-CloneVM_Task"]);
    vcenter.pool("vms", 2, json!({}));
    lab.until("ls faults/held-before-CloneVM_Task-*");
    lab.sh("windlass delete nodepool vms");
    vcenter.kill_hub_at(&["before-CloneVM_Task"]);
    lab.until("! windlass get nodepool vms");
    assert_eq!((vcenter.vms().len(), vcenter.count("CloneVM_Task")), (0, 4));
    assert_eq!(
        (lab.items("hosts").len(), lab.items("claims").len()),
        (1, 2)
    );
    lab.sh("! grep -l fileOperation requests/*");

    let methods = "CloneVM_Task Destroy_Task FindByInventoryPath FindByUuid Login PowerOffVM_Task PowerOnVM_Task \
        ReconfigVM_Task RetrievePropertiesEx RetrieveServiceContent";
    assert_eq!(vcenter.admin("compare"), methods);
}

#[test]
fn only_vcenters_own_word_makes_a_vm_missing() {
    let vcenter = Vcenter::start();
    let lab = &vcenter.lab;
    vcenter.pool("vms", 1, json!({}));
    let names = vcenter.settle_at(1);

    vcenter.admin("expire");
    vcenter.admin(&format!("complain {}", names[0]));
    assert!(
        lab.until_why("nodepool vms", "swap is on")
            .contains("its VM is on, but has not joined")
    );
    assert_eq!(vcenter.count("Login"), 2);

    vcenter.arm(&["down"]);
    lab.until_why("nodepool vms", "HTTP 503.*VsphereUnreachable");
    assert_eq!(lab.machines("Worker"), names);
    lab.sh("rm faults/down");

    vcenter.admin(&format!("destroy {}", names[0]));
    lab.until(&format!("! windlass get machine {}", names[0]));
    let successor = vcenter.settle_at(1);
    assert_eq!(vcenter.count("CloneVM_Task"), 2);

    // The token in its guestinfo gets one key that very Host.
    let userdata = vcenter.vms()[0]["settings"]["guestinfo.userdata"]
        .as_str()
        .unwrap()
        .to_owned();
    let token = lab.sh(&format!(
        "base64 -d <<<'{userdata}' | grep -oP 'Bearer \\K[0-9a-f.]+'"
    ));
    let address = lab.sh(&format!(
        "{HUB} get host {} -o jsonpath={{.spec.address}}",
        successor[0]
    ));
    let application = |address: &str| {
        Some(json!({"token": token, "address": address, "inventory": inventory("localhost")}))
    };
    let [first, second] = [(); 2].map(|()| keys::new_authority("agent").unwrap());
    assert!(call(lab, &first, "agent", None).starts_with("403"));
    assert!(call(lab, &first, "enrol", application("10.77.9.99")).starts_with("409"));
    assert!(call(lab, &first, "enrol", application(&address)).contains(&successor[0]));
    assert_eq!(
        call(lab, &second, "enrol", application(&address)),
        "403 the token is used up"
    );

    vcenter.arm(&["down"]);
    lab.sh("windlass delete nodepool vms");
    lab.until_why("nodepool vms", "VsphereUnreachable");
    lab.sh("windlass delete nodepool vms --abandon --wait --timeout 60s");
    assert_eq!(vcenter.vms().len(), 1);
}

#[test]
#[ignore = "it sits out the pauses between tries; .ci/slow runs it"]
fn why_names_what_vcenter_refuses_and_a_bad_password_is_tried_once() {
    let vcenter = Vcenter::start();
    let lab = &vcenter.lab;
    let secret = |name: &str, server: &str| {
        let keys = format!(
            "--from-literal server={server} --from-literal username=tester --from-literal password=wrong"
        );
        lab.sh(&format!("{HUB} create secret generic {name} {keys}"));
    };
    secret("wrong", "127.0.0.1:8443");
    secret("elsewhere", "vcenter.lab.invalid");
    let authority = std::fs::read_to_string(lab.path("ca.crt")).unwrap();
    let mistakes = [
        (
            "password",
            json!({"credentials": "wrong"}),
            "refuses the login of tester.*VsphereLoginRefused",
        ),
        (
            "secret",
            json!({"credentials": "elsewhere"}),
            "its .server. does not name 127.0.0.1:8443.*VsphereCredentialsMissing",
        ),
        (
            "pin",
            json!({"fingerprint": "0".repeat(64)}),
            &format!("{}.*VsphereUntrusted", vcenter.fingerprint),
        ),
        ("trust", json!({"fingerprint": null}), "VsphereUntrusted"),
        (
            "path",
            json!({"fingerprint": null, "ca": authority, "datastore": "none"}),
            "no Datastore at /DC0/datastore/none",
        ),
        ("disk", json!({"disk": "1Mi"}), "less than the template"),
    ];
    for (name, change, _) in &mistakes {
        vcenter.pool(name, 2, change.clone());
    }
    for (name, _, words) in &mistakes {
        lab.until_why(&format!("nodepool {name}"), words);
    }
    lab.kill(&lab.pids("windlass hub"));

    let fault = |detail: &str| {
        format!(
            "<Fault><faultstring>No space on LocalDS_0.</faultstring><detail>{detail}</detail></Fault>"
        )
    };
    let denial = "<NoPermissionFault xsi:type='NoPermission'><object type='Folder'>group-v3</object>\
        <privilegeId>VirtualMachine.Inventory.CreateFromExisting</privilegeId></NoPermissionFault>";
    lab.write("faults/answer-CloneVM_Task", fault(denial));
    vcenter.pool("path", 6, json!({}));
    lab.until_why(
        "nodepool path",
        "lacks the privilege VirtualMachine.Inventory.CreateFromExisting on Folder group-v3",
    );
    lab.write(
        "faults/answer-CloneVM_Task",
        fault("<NoDiskSpaceFault xsi:type='NoDiskSpace'/>"),
    );
    lab.until_why(
        "nodepool path",
        "CloneVM_Task failed: No space on LocalDS_0. (NoDiskSpace)",
    );

    // No VM was ever ordered for these, so they go without vCenter.
    assert_eq!(lab.sh("grep -l '>wrong<' requests/* | wc -l"), "1");
    lab.sh("windlass delete nodepool password secret pin trust disk --wait --timeout 30s");

    // Each of six looks for its VM before it queues to clone one.
    lab.sh("windlass delete nodepool path --wait --timeout 60s && rm faults/answer-*");
    let looks = vcenter.count("FindByUuid") + 6;
    vcenter.arm(&["before-CloneVM_Task"]);
    vcenter.pool("many", 6, json!({}));
    lab.until(&format!(
        "test $(ls faults/held-* | wc -l) -ge 4 && test $(find requests -name '*-FindByUuid' | wc -l) -ge {looks}"
    ));
    assert_eq!(lab.sh("ls faults/held-* | wc -l"), "4");
    lab.sh("rm faults/before-*");
    vcenter.settle_at(6);
}
