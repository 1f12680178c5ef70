//! Replacing the hub's keys, and restoring a hub from before and after that.

use serde_json::{Value, json};
use windlass_api::Digest;
use windlass_linux::files;

use crate::estate::{Estate, REMOTE, STATE, Server};
use crate::lab::{HUB, Lab};

/// The worker is off meanwhile, and follows when it is back.
pub fn ca_is_rotated(estate: &Estate) {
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

pub fn last_hub_is_restored_alone(estate: &Estate, last: &Server) {
    // This backup is of no use to the agents once the CA has been rotated, until each is told to trust it.
    estate.on(
        last,
        &format!("cp {STATE}/hub/backup.key /; windlass hub backup --to /early"),
    );
    estate.remote("hub rotate --yes --wait");
    for hub in estate.hubs.iter().filter(|hub| *hub != last) {
        estate.cut_power(hub);
    }
    let said = estate
        .lab
        .fails(1, &estate.script_on(last, "windlass status"));
    assert!(said.contains("more than half of all hubs"), "{said}");
    let restore = |from: &str, flags: &str| {
        estate.on(last, &format!("windlass down; mv {STATE} {from}.old; windlass hub restore --from {from} --key /backup.key {flags}"))
    };
    estate.on(last, "windlass hub backup --to /late");
    assert!(restore("/late", "--new-keys").contains("Every host runs what the hub remembers"));
    estate.on(last, "windlass hub resume");
    assert!(estate.on(last, "windlass hub list").contains("is alone"));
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
        estate.on(last, &format!("curl -sk --cert {old}.crt --key {old}.key -o /dev/null -w %{{http_code}} https://127.0.0.1:{address}"))
    };
    assert_eq!([call("7440/v1/rotation"), call("7441/api")], ["401", "401"]);
    estate.on(last, "windlass kubeconfig demo");

    assert!(restore("/early", "").contains("2 of the hosts have not said"));
    let line = estate.on(last, "windlass token create");
    for host in &estate.hosts {
        estate.on(host, &format!(
            "{line} --trust-only --no-service --state /var/lib/joined; kill $(pgrep -fx 'windlass agent --state /var/lib/joined')"
        ));
    }
    estate
        .lab
        .until(&estate.script_on(last, "windlass hub diff"));
    estate.on(last, "windlass hub resume");
    estate
        .lab
        .until(&estate.script_on(last, "windlass why cluster demo"));
}

#[test]
fn old_ca_is_rotated_unasked_and_dropped_only_once_the_hub_can_be_backed_up() {
    let lab = Lab::with_hub();
    lab.write(
        "ca.conf",
        "[ca]\ndefault_ca=own\n[own]\ndatabase=issued\nnew_certs_dir=.\nrand_serial=yes\ndefault_md=sha256\npolicy=names\ncopy_extensions=copy\n[names]\ncommonName=supplied\n",
    );
    lab.sh("touch issued; day() { date -d \"$1 years\" +%Y%m%d000000Z; }
            openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=old -addext basicConstraints=critical,CA:TRUE -keyout old.key -out old.csr
            openssl ca -batch -notext -config ca.conf -selfsign -keyfile old.key -in old.csr -startdate $(day -11) -enddate $(day +9) -out old.crt");
    let old = json!({"certificate": lab.sh("cat old.crt") + "\n", "key": lab.sh("cat old.key")});
    let keys = json!({"signer": old, "bridges": [], "salt": Digest([0; 32])});
    lab.write("keys.json", files::encode(&keys).unwrap());
    lab.sh(&format!(
        "{HUB} -n windlass-system create secret generic hub-keys --type windlass.dev/keys --from-file keys.json"
    ));
    let schedule = "windlass hub backup --every 6h";
    lab.sh(&format!(
        r#"{schedule}; {HUB} -n windlass-system patch secret backup-schedule -p '{{"stringData": {{"keys.json": "damaged"}}}}'"#
    ));
    lab.restart_hub();

    lab.until("(windlass hub rotate --status || true) | grep 'until the hub has been backed up'");
    lab.until(
        "grep 'takes no backup.*cannot read the Secret backup-schedule' state/store/logs/keeper.log",
    );
    lab.sh(&format!(
        "{schedule}; windlass hub rotate --status --wait --timeout 2m"
    ));
    let keys = lab.sh(&format!(
        "{HUB} -n windlass-system get secret hub-keys -o jsonpath={{.data.*}} | base64 -d"
    ));
    let keys: Value = files::decode(keys.as_bytes()).unwrap();
    assert!(keys["signer"].is_object() && keys["signer"] != old && keys["previous"].is_null());
}
