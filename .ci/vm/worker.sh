# shellcheck shell=bash
# Starts a hub, and the demo cluster with the test VM as its one worker, `$node`. `run` provides `boot` and the variables.
export WINDLASS_HOME=$work/hub WINDLASS_CACHE=$cache PATH=${windlass%/*}:$PATH
trap 'windlass down --purge --yes' EXIT
trap 'set +e; echo "line $LINENO failed"; windlass why cluster demo; windlass logs "$node" agent --tail 20; kube get pods -A; exit 1' ERR
kube() { windlass kubectl demo -- "$@"; }
eventually() { for _ in {1..200}; do "$@" &>/dev/null && return || sleep 3; done; "$@"; }
# Runs a line of shell as root in the VM.
guest() { { echo "$1; exit" >&3 && cat <&3; } 3<>/dev/tcp/10.77.9.2/9000; }
node=

windlass up --hub-only --subnet 10.77.0.0/16
ip tuntap add tap0 mode tap
ip link set tap0 master "$(ip -o link show type bridge | cut -d' ' -f2 | tr -d :)" up
cat >"$work/guest" <<END
#!/bin/sh
sudo hostname localhost
echo booted
sudo ip address add 10.77.9.2/16 dev eth0 && sudo ip link set eth0 up && sudo ip route add default via 10.77.0.1
echo 'nameserver 10.77.0.1' | sudo tee /etc/resolv.conf >/dev/null
sudo systemd-run --quiet busybox nc -ll -p 9000 -e sh
test -e /var/lib/windlass || $(windlass token create --approve --label role=vm) --yes
END
# With two emulated processors, a kernel that patches its own code as it boots can hang.
boot "$work/guest" -smp 1 -nic tap,ifname=tap0,script=no,downscript=no,model=virtio-net-pci -monitor tcp:127.0.0.1:4444,server,nowait > >(tee "$work/said") &

sed '$s/{sandbox: {}}/{selector: {matchLabels: {role: vm}}}/; s/replicas: 2/replicas: 1/; '"s/v1.34.3/${release:-&}/" "$here/../../examples/demo.yaml" |
    windlass apply -f - --wait --timeout 15m
node=$(kube get nodes -o 'jsonpath={..metadata.name}')
windlass image load demo "$root/home/tester/busybox.tar"
