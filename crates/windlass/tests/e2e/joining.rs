//! Enrolment. These agents are given no work, since a real host's kubelet would change this machine's kernel.

use serde_json::{Value, json};
use windlass_api::protocol::Identity;
use windlass_linux::files;
use windlass_pki::keys;

use crate::lab::Lab;

/// The checks that depend on the machine that runs the tests.
const LOCAL: &str = "--no-service --skip swap,disk,kubelet,selinux,firewalld";

fn token(lab: &Lab, options: &str) -> String {
    lab.sh(&format!("windlass token create {options}"))
}

/// The pasted line, for the machine whose address ends in `number`.
fn join(line: &str, number: u8) -> String {
    format!(
        "ip address replace 10.77.9.{number}/32 dev lo; {line} {LOCAL} --state m{number} --node-address 10.77.9.{number} --name m{number}"
    )
}

/// The status and the body of the hub's answer to `identity`.
pub fn call(lab: &Lab, identity: &Identity, path: &str, body: Option<Value>) -> String {
    lab.write(
        "caller.pem",
        format!("{}{}", identity.certificate, identity.key.0),
    );
    lab.write(
        "body.json",
        body.as_ref().map(Value::to_string).unwrap_or_default(),
    );
    let data = if body.is_some() {
        "-H 'Content-Type: application/json' -H 'Expect: 100-continue' --data-binary @body.json"
    } else {
        ""
    };
    lab.sh(&format!(
        "curl -sk --cert caller.pem {data} -o answer -w '%{{http_code}} ' https://10.77.0.1:7440/v1/{path}; cat answer"
    ))
}

pub fn inventory(host_name: &str) -> Value {
    let uuid = "11111111-1111-4111-8111-111111111111";
    json!({"architecture": "amd64", "cpus": 1, "memory": 1, "kernel": "", "agentVersion": "", "hostName": host_name, "systemUuid": uuid})
}

fn sync(host_name: &str) -> Option<Value> {
    Some(
        json!({"run": windlass_api::Uid::random(), "call": 0, "report": {"inventory": inventory(host_name), "machines": {}}}),
    )
}

#[test]
fn only_a_good_token_and_an_approval_get_a_machine_anything() {
    let lab = Lab::with_hub();
    // Hidden, so that the machines of this test do not all have this one's system UUID.
    lab.sh("mount -t tmpfs tmpfs /sys/class");
    let line = token(&lab, "--label role=worker");
    let (secret, pin) = line.rsplit_once(' ').unwrap().1.split_once('.').unwrap();
    for (bad, words) in [
        (
            line.replace(secret, &"1".repeat(32)),
            "not one that this hub knows",
        ),
        (
            line.replace(pin, &"1".repeat(64)),
            "not the one that made this token",
        ),
        (token(&lab, "--ttl 0s"), "has expired"),
    ] {
        assert!(lab.fails(1, &join(&bad, 1)).contains(words), "{words}");
    }
    let busy = format!(
        "busybox nc -l -p 10250 & trap 'kill $!' EXIT; until ss -ltn | grep -q 10250; do :; done; {}",
        join(&line, 1)
    );
    assert!(
        lab.fails(1, &busy)
            .contains("ports: the ports [10250] are in use\n    Fix: ")
    );
    let docker = format!(
        "iptables -P FORWARD DROP; trap 'iptables -P FORWARD ACCEPT' EXIT; {}",
        join(&line, 1)
    );
    let refusal = lab.fails(1, &docker);
    assert!(
        refusal.contains(
            "firewall: a firewall would drop the cluster's traffic: iptables has `-P FORWARD DROP`"
        ),
        "{refusal}"
    );
    assert_eq!(lab.items("hosts").len(), 0);

    lab.sh(&join(&line, 1));
    lab.sh(&join(&line, 1));
    assert!(lab.fails(1, &join(&line, 2)).contains("is used up"));
    assert!(lab.sh("windlass token list").contains("1 of 1"));
    lab.sh("setsid windlass agent --state m1 >/dev/null 2>&1 &");
    lab.until("windlass get host m1 -o json | grep agentVersion");

    // A control plane exists, and a pool wants this host, but it has not been approved.
    let pool = "hosts: {selector: {matchLabels: {role: worker}}}";
    let (cluster, _) = crate::lab::DEMO.rsplit_once("hosts:").unwrap();
    lab.write("demo.yaml", format!("{cluster}{pool}"));
    lab.sh("windlass apply -f demo.yaml && windlass kubectl --hub -- wait cluster demo --for jsonpath={.status.founded}=true --timeout 90s");
    lab.until("(windlass why cluster demo || true) | grep 'host/m1 is not approved'");
    let identity: Identity = files::load(&lab.path("m1/identity.json")).unwrap().unwrap();
    assert!(
        call(&lab, &identity, "sync", sync("m1"))
            .contains(r#""assignment":{"machines":{},"wipes":[]}"#)
    );
    let public = keys::public_key(&identity.key).unwrap();
    for machine in lab.items("machines") {
        let path = format!("machines/{}", machine["metadata"]["uid"].as_str().unwrap());
        assert!(call(&lab, &identity, &format!("{path}/keys"), None).starts_with("403"));
        assert!(
            call(
                &lab,
                &identity,
                &format!("{path}/certificates"),
                Some(json!({"kubelet": public, "proxy": public}))
            )
            .starts_with("403")
        );
    }
    let blob = &lab.items("releases")[3]["spec"]["artifacts"][0]["downloads"][0]["sha256"];
    assert!(
        call(
            &lab,
            &identity,
            &format!("blobs/{}", blob.as_str().unwrap()),
            None
        )
        .starts_with("403")
    );
    for size in [40_000, 3_000_000] {
        assert!(call(&lab, &identity, "sync", sync(&"x".repeat(size))).starts_with("413"));
    }

    lab.sh(
        "windlass host approve m1 --label role=spare && windlass kubectl --hub -- wait host m1 --for condition=Ready",
    );
    lab.sh("windlass delete host m1 --wait --timeout 30s");
    assert!(call(&lab, &identity, "sync", sync("m1")).starts_with("403"));
    assert!(lab.fails(1, &join(&line, 1)).contains("is used up"));
}

#[test]
fn machines_that_look_alike_become_distinct_hosts_and_none_displaces_another() {
    let lab = Lab::with_hub();
    let line = token(&lab, "--uses 3 --approve");
    for number in 1..=3 {
        let application = json!({"token": line.rsplit(' ').next(), "address": format!("10.77.9.{number}"), "inventory": inventory("localhost")});
        let answer = call(
            &lab,
            &keys::new_authority("agent").unwrap(),
            "enrol",
            Some(application),
        );
        assert!(
            answer.starts_with("200")
                && answer.contains("same system UUID as host/localhost-") == (number > 1),
            "{answer}"
        );
    }
    let approved =
        |host: &Value| (host["spec"]["approved"] == true).then(|| host["spec"]["address"].clone());
    let hosts = lab.items("hosts");
    assert_eq!(
        (hosts.len(), hosts.iter().filter_map(approved).collect()),
        (3, vec![json!("10.77.9.1")])
    );
}
