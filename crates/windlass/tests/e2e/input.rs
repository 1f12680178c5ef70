//! Bad input is refused, and changes nothing.

use crate::lab::{DEMO, Lab};

#[test]
fn bad_usage_is_refused_before_anything_starts() {
    let lab = Lab::new();
    lab.write("typo.yaml", DEMO.replace("replicas", "replcas"));
    for (command, words) in [
        (
            "up -f typo.yaml",
            "typo.yaml:17: spec.replcas: unknown field\n  Fix: did you mean `replicas`?",
        ),
        ("apply -f - < /dev/zero", "larger than 10 MB"),
        ("apply -f absent.yaml", "absent.yaml: cannot be read"),
        ("up --subnet 10.77.0.1/16", "write 10.77.0.0/16"),
        ("get pods", "is not a kind"),
        ("image load demo typo.yaml", "not an image archive"),
        ("release pull v9.9.9", "choose one of v1.32.3"),
    ] {
        let said = lab.fails(2, &format!("windlass {command}"));
        assert!(said.contains(words), "{said}");
    }
    assert!(!lab.path("state").exists());
    assert!(lab.sh("windlass completion bash").contains("kubeconfig"));
}

#[test]
fn one_refused_object_keeps_the_whole_file_out() {
    let lab = Lab::with_hub();
    let waiting = DEMO.replace("v1.34.3", "none");
    lab.write("first.yaml", &waiting);
    lab.sh("windlass apply -f first.yaml");
    let added = waiting.replace("demo", "added");
    for (bad, words) in [
        (
            waiting.replace("cluster: demo", "cluster: other"),
            "bad.yaml:35: spec.cluster: ",
        ),
        (
            waiting.replace("none", "none\n  podCidrs: [10.77.0.0/16]"),
            "overlaps the hosts' network",
        ),
        (
            waiting.replace("name: demo\n", "name: demo\n  namespace: absent\n"),
            "create namespace absent",
        ),
    ] {
        lab.write("bad.yaml", format!("{added}---\n{bad}"));
        let said = lab.fails(2, "windlass apply -f bad.yaml");
        assert!(said.contains(words), "{said}");
        assert_eq!(lab.items("clusters").len(), 1);
    }
    // The store itself holds kubectl to the same rules.
    for (right, wrong, words) in [
        (
            "none",
            "none\n  podCidrs: [10.96.0.0/12]",
            "must not overlap",
        ),
        ("name: added\n", "name: a.b\n", "no dots"),
    ] {
        lab.write("bad.yaml", added.replace(right, wrong));
        assert!(
            lab.fails(
                1,
                "windlass kubectl --hub -- apply --dry-run=server -f bad.yaml"
            )
            .contains(words)
        );
    }
}
