#!/usr/bin/env bash
# Puts BIRD on the sandboxes' segment, as 10.77.9.1 and fd77::1, with a client on another segment behind it.
# It leaves `router` and `client`, which run a command in each, and `bird`, which asks BIRD.
set -euo pipefail
bridge=$(ip -brief link show type bridge | cut -d' ' -f1)
declare -A holder
for name in router client; do
    setsid unshare --net sleep infinity >/dev/null 2>&1 &
    holder[$name]=$!
    until [[ $(readlink /proc/$!/ns/net) != "$(readlink /proc/self/ns/net)" ]]; do sleep 0.01; done
    printf '#!/bin/sh\nexec nsenter --net=/proc/%s/ns/net "$@"\n' $! >$name
done
printf '#!/bin/sh\nexec birdc -s bird.sock "$@"\n' >bird
chmod +x router client bird

ip link add to-router master "$bridge" up type veth peer near netns "${holder[router]}"
./router ip link add far type veth peer eth0 netns "${holder[client]}"
./router sh -ec '
    ip link set lo up; ip link set near up; ip link set far up
    ip address add 10.77.9.1/16 dev near; ip address add fd77::1/64 dev near nodad
    ip address add 192.168.50.1/24 dev far; ip address add fd50::1/64 dev far nodad
    cd /proc/sys/net
    echo 1 >ipv4/ip_forward; echo 1 >ipv6/conf/all/forwarding
    echo 1 >ipv4/fib_multipath_hash_policy; echo 1 >ipv6/fib_multipath_hash_policy'
./client sh -ec '
    ip link set eth0 up
    ip address add 192.168.50.2/24 dev eth0; ip route add default via 192.168.50.1
    ip address add fd50::2/64 dev eth0 nodad; ip route add default via fd50::1'
# The sandboxes' own gateway is this machine.
ip route add 10.88.0.0/16 via 10.77.9.1
ip route add 192.168.50.0/24 via 10.77.9.1

cat >bird.conf <<'END'
router id 10.77.9.1;
log "bird.log" all;
protocol device {}
protocol kernel { ipv4 { export all; }; merge paths on; }
protocol kernel { ipv6 { export all; }; merge paths on; }
protocol bgp hosts4 {
    local 10.77.9.1 as 64500; neighbor range 10.77.0.0/16 as 4200000001; dynamic name "four";
    password "s3cret"; error wait time 1, 2;
    ipv4 { import all; export none; };
}
protocol bgp hosts6 {
    local fd77::1 as 4200000001; neighbor range fd77::/64 as 4200000001; dynamic name "six"; direct;
    ipv6 { import all; export none; };
}
END
./router /usr/sbin/bird -c bird.conf -s bird.sock
