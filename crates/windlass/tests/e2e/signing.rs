//! A hub that takes only signed releases.

use serde_json::json;

use crate::lab::{HUB, Lab, mended_release};

#[test]
fn hub_uses_a_release_only_once_a_key_that_it_trusts_has_signed_it() {
    let lab = Lab::with_hub();
    lab.apply("Release", "early", json!(mended_release()));
    // OpenSSL makes the same keys.
    lab.sh("windlass keygen --signing own >own.pub; windlass keygen --signing other >other.pub
            openssl pkey -in own -pubout -outform DER | tail -c 32 | od -An -v -tx1 | tr -d ' \n' | grep -Ff - own.pub");
    let said = lab.sh("windlass release trust $(<own.pub) 2>&1");
    assert!(
        said.contains("release/early is not signed") && !said.contains("release/v1"),
        "{said}"
    );

    lab.sh("cp object.json early.json; sed s/early/late/ early.json >late.json");
    assert!(
        lab.fails(2, "windlass apply -f late.json")
            .contains("release/late is not signed")
    );
    lab.sh(&format!("{HUB} create -f late.json"));
    let said = lab.sh("WINDLASS_CACHE=elsewhere windlass release list 2>&1 >/dev/null");
    assert_eq!(
        said,
        "release/late is not signed, so the hub will not use it."
    );
    let said = lab.fails(2, "windlass release sign late --key $(<own.pub)");
    assert!(said.contains("public half"), "{said}");
    let cluster = json!({"release": "late", "controlPlane": {"hosts": {"sandbox": {}}}});
    lab.apply("Cluster", "demo", cluster);
    let said = lab.until_why("cluster demo", "ReleaseUnsigned");
    assert!(said.contains("release/late is not signed"), "{said}");
    assert!(
        lab.fails(2, "windlass release sign late --key other")
            .contains("does not trust")
    );

    lab.sh("windlass release export late forged --sign other; windlass release verify forged $(<other.pub)");
    for command in ["verify forged $(<own.pub)", "import forged"] {
        assert!(
            lab.fails(1, &format!("windlass release {command}"))
                .contains("a key that is not trusted")
        );
    }
    assert_eq!(lab.sh(&format!("{HUB} get machines -o name")), "");

    // Only that very object has been kept.
    lab.sh(&format!(
        "windlass delete release early --wait; {HUB} create -f early.json"
    ));
    assert!(
        lab.fails(2, "windlass hub upgrade --store early")
            .contains("release/early is not signed")
    );

    lab.sh("windlass release sign late --key own");
    lab.until_ready("demo");
    let said = lab.sh("windlass release trust $(<other.pub) 2>&1");
    let dropped = lab.sh("echo $(<own.pub) is no longer trusted");
    assert!(said.contains(&dropped), "{said}");
    assert_eq!(
        lab.sh("windlass release trust --any"),
        "The hub takes any release."
    );
}
