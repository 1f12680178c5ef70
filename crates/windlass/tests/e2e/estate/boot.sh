#!/usr/bin/env bash
# What a sandbox does when it is switched on, to pass for a server: it starts the hub or the agent that it has.
set -euo pipefail
mkdir -p /var/tmp
mount --bind /opt/bin /usr/local/bin
[[ ! -d /sys/class/dmi ]] || mount -t tmpfs tmpfs /sys/class/dmi
if [[ $(hostname) == hub* ]]; then
    mkdir -p /run/systemd/system
    [[ ! -e /etc/systemd/system/windlass-hub.service ]] || systemctl start windlass-hub
elif [[ -e /var/lib/joined/settings.json ]]; then
    setsid bash -c 'while true; do windlass agent --state /var/lib/joined; sleep 0.2; done' &>>/var/log/joined.log &
fi
