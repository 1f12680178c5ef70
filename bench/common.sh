# What the benchmarks share. PROFILE chooses the build: `dist` (the default), or `release`, which is quicker to make.
set -euo pipefail
repo=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
profile=${PROFILE:-dist}
PATH=$repo/target/$profile:$PATH

# `SCRIPT --lab FUNCTION ARGUMENT...` is how in_lab comes back. A script calls this once it has defined its functions.
enter() {
    [[ ${1:-} == --lab ]] || return 0
    trap 'windlass down --purge --yes >/dev/null 2>&1' EXIT
    cd "$(dirname "$WINDLASS_HOME")"
    "${@:2}"
    exit
}

# prepare CARGO_ARGUMENT...: builds and downloads, while there is still a route out.
prepare() {
    cargo build --profile "$profile" --locked --manifest-path "$repo/Cargo.toml" "$@" >&2
    windlass release pull v1.34.3 >&2
    work=$(mktemp -d -p /var/tmp)
    trap 'rm -r "$work"' EXIT
    chmod 755 "$work"
}

# in_lab FUNCTION ARGUMENT...: runs it in namespaces with no route out, and deletes the hub that it has started.
in_lab() { WINDLASS_HOME=$work/state unshare -mnpf --kill-child --mount-proc "$(realpath "$0")" --lab "$@"; }

seconds_since() { awk "BEGIN { printf \"%.2f\n\", $EPOCHREALTIME - $1 }"; }
median() { printf '%s\n' "$@" | sort -n | sed -n "$((($# + 1) / 2))p"; }
ratio() { awk "BEGIN { printf \"%.2f\", $1 / $2 }"; }

# summary LABEL FIGURE...
summary() {
    local sorted
    mapfile -t sorted < <(printf '%s\n' "${@:2}" | sort -n)
    printf '%-50s median %s s, from %s to %s s\n' "$1" "$(median "${@:2}")" "${sorted[0]}" "${sorted[-1]}"
}

# ticks PID...: their CPU time, in hundredths of a second.
ticks() { for pid; do cut -d')' -f2- "/proc/$pid/stat"; done | awk '{ all += $12 + $13 } END { print all }'; }

# mebibytes FIELD PID...
mebibytes() { for pid in "${@:2}"; do cat "/proc/$pid/smaps_rollup"; done | awk "/^$1:/ { all += \$2 } END { print all / 1024 }"; }

# A manifest of empty control planes with these names, for any bare sandbox.
control_planes() {
    for name; do
        echo "---"
        echo "{apiVersion: windlass.dev/v1alpha1, kind: Cluster, metadata: {name: $name},"
        echo " spec: {release: v1.34.3, controlPlane: {hosts: {selector: {}}}}}"
    done
}
