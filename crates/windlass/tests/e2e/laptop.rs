//! A machine that is someone's own: a user with sudo, routes, firewalls, and a kernel that may lack things.

use crate::lab::Lab;

/// Makes the user `tester`, with sudo, in a private copy of `/etc`.
const ADD_USER: &str = "
    mkdir etc work && mount -t overlay overlay -o lowerdir=/etc,upperdir=etc,workdir=work /etc
    install -d -o 61234 -g 61234 tester
    echo tester:x:61234:61234::$PWD/tester:/bin/sh >> /etc/passwd; echo 'tester:*:20000::::::' >> /etc/shadow
    echo 'tester ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/tester; echo 127.0.0.1 $(hostname) >> /etc/hosts";

/// What Docker and ufw leave behind.
const FIREWALLS: &str = "
    iptables -P FORWARD DROP; iptables -P INPUT DROP
    iptables -A INPUT -i lo -j ACCEPT; iptables -A INPUT -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT";

/// A web server on another network, which has no route back to the sandboxes, and takes the first-choice subnet.
const OUTSIDE: &str = "
    unshare --net sleep 600 >/dev/null 2>&1 &
    while [ $(readlink /proc/$!/ns/net) = $(readlink /proc/self/ns/net) ]; do :; done
    ip link add uplink type veth peer name eth0 netns $!
    ip address add 10.77.9.1/24 dev uplink; ip link set uplink up
    mkdir site; echo outside > site/index.html
    nsenter -t $! -n sh -c 'ip address add 10.77.9.2/24 dev eth0; ip link set eth0 up; busybox httpd -h site'";

#[test]
fn user_with_sudo_gets_a_cluster_beside_firewalls_and_needs_no_root_afterwards() {
    let lab = Lab::new();
    for script in [ADD_USER, FIREWALLS, OUTSIDE] {
        lab.sh(script);
    }
    // So that the lab's own commands, and its cleaning up, find the user's state.
    lab.sh("ln -s tester/.local/state/windlass state");
    let rules = lab.sh("iptables -S");
    let user = |script: &str| {
        format!(
            "setpriv --reuid 61234 --regid 61234 --clear-groups env -u WINDLASS_HOME HOME=$PWD/tester {script}"
        )
    };

    assert!(
        lab.fails(2, &user("windlass up"))
            .contains("needs to use sudo")
    );
    assert!(
        lab.sh(&user("windlass up --yes"))
            .contains("export KUBECONFIG=")
    );
    lab.sh("rm /etc/sudoers.d/tester");
    assert_eq!(
        lab.sh("stat -c %u:%a $KUBECONFIG state/hub.kubeconfig"),
        "61234:600\n61234:600"
    );
    assert!(
        lab.sh(&user("windlass get network sandbox-api"))
            .contains("10.78.0.0/24")
    );

    let nodes = lab.machines("Worker");
    lab.load_busybox();
    lab.run_pod("web", &nodes[0], "httpd -f -h /etc");
    lab.run_pod("client", &nodes[1], "sleep 600");
    let web = lab.sh("kubectl get pod web -o jsonpath={.status.podIP}");
    for (address, path, page) in [("10.77.9.2", "/", "outside"), (&web, "/hostname", "web")] {
        let request = format!(
            r#"(echo -e "GET {path} HTTP/1.0\r\n\r"; busybox sleep 1) | busybox nc -w 5 {address} 80"#
        );
        assert!(
            lab.sh(&user(&format!(
                "windlass kubectl demo -- exec client -- busybox sh -c '{request}'"
            )))
            .ends_with(page)
        );
    }
    assert_eq!(
        lab.sh(&user(&format!(
            "windlass sandbox exec {} -- id -u",
            nodes[0]
        ))),
        "0"
    );
    lab.sh(&user(&format!("windlass logs {} agent", nodes[0])));
    lab.sh(&user("windlass logs --hub"));

    lab.sh(&user("windlass down --purge"));
    assert_eq!(lab.sh("iptables -S"), rules);
    assert_eq!(lab.sh("find tester -name 'windlass*'"), "");
}

#[test]
fn up_names_what_the_machine_lacks_and_starts_nothing() {
    let lab = Lab::new();
    let traces = lab.traces();
    // overlayfs cannot write to another overlayfs, as in a container without a volume.
    lab.sh("mkdir low high work state && mount -t overlay overlay -o lowerdir=low,upperdir=high,workdir=work state");
    let said = lab.fails(1, "windlass up --yes");
    assert!(
        said.contains("lacks:\n  - overlayfs in the state folder")
            && said.contains("WINDLASS_HOME"),
        "{said}"
    );
    assert_eq!(lab.sh("ls -A state; umount state"), "");

    lab.sh("ip link add taken type bridge && ip address add 10.50.1.1/24 dev taken && ip link set taken up");
    assert!(
        lab.fails(1, "windlass up --subnet 10.50.0.0/16")
            .contains("overlaps this machine's route to 10.50.1.")
    );
    lab.sh("ip link delete taken");
    assert_eq!((lab.traces(), lab.processes().len()), (traces, 0));
}
