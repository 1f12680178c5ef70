#!/usr/bin/env bash
# second-segment.sh FAR NEAR...: moves the sandbox FAR behind a router, which knows no pod's address.
set -euo pipefail
far=$1 router=10.77.9.1
shift
on() { windlass sandbox exec "$1" -- sh -ec "$2"; }
address=$(on "$far" "ip -4 -o address show eth0" | grep -oP 'inet \K[0-9.]+')
cable=$(ip -o link | grep -oP "^$(on "$far" "cat /sys/class/net/eth0/iflink"): \K[^@]+")
bridge=$(ip -o link show "$cable" | grep -oP 'master \K\S+')

setsid unshare --net sleep infinity >/dev/null 2>&1 &
holder=$!
until [[ $(readlink /proc/$holder/ns/net) != "$(readlink /proc/self/ns/net)" ]]; do sleep 0.01; done
echo $holder >router.pid
ip link add to-router master "$bridge" up type veth peer near netns $holder
ip link set "$cable" netns $holder name far
# The hub and the control plane take FAR for a neighbour, so the router answers for it.
nsenter --net=/proc/$holder/ns/net sh -ec "
    ip link set near up; ip link set far up
    ip address add $router/16 dev near; ip route add $address dev far
    cd /proc/sys/net/ipv4; echo 1 >ip_forward; echo 1 >conf/near/proxy_arp; echo 0 >neigh/near/proxy_delay"
on "$far" "ip address flush eth0 scope global; ip address add $address/32 dev eth0; ip route add default via $router dev eth0 onlink"
for near; do on "$near" "ip route add $address via $router"; done
ip neighbour flush to "$address"
