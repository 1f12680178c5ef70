# shellcheck shell=bash
# What the test scripts share.

export WINDLASS_CACHE=${WINDLASS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/windlass}
as_root=()
if ((EUID != 0)); then
    as_root=(sudo)
    # Clusters need root. Cargo stays the user's; only the test binaries run under sudo.
    export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER="sudo --preserve-env"
fi

install() {
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends --no-remove "$@" >/dev/null
}

# need PROGRAM:PACKAGE...: installs the package of each program that is missing.
need() {
    local pair missing=()
    for pair; do PATH=$PATH:/usr/sbin:/sbin command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}"); done
    ((${#missing[@]} == 0)) || install "${missing[@]}"
}

# pull RELEASE...: the tests have no route out, so downloads come first.
pull() {
    cargo test --locked --no-run
    for release; do "${CARGO_TARGET_DIR:-target}/debug/windlass" release pull "$release"; done
}

# Builds VMware's vCenter simulator, and names it in VCSIM.
build_vcsim() {
    export VCSIM=${CARGO_TARGET_DIR:-$PWD/target}/vcsim
    local source=crates/windlass/tests/e2e/vcenter/vcsim.go
    need openssl:openssl
    dpkg -s python3-pyvmomi >/dev/null 2>&1 || install python3-pyvmomi
    if [[ ! $VCSIM -nt $source ]]; then
        dpkg -s golang-go golang-github-vmware-govmomi-dev >/dev/null 2>&1 || install golang-go golang-github-vmware-govmomi-dev
        GO111MODULE=off GOPATH=/usr/share/gocode go build -o "$VCSIM" "$source"
    fi
}

# Unpacks QEMU into the build folder, and puts it on the PATH. Installing it would remove a qemu-utils of another version.
need_qemu() {
    local folder=${CARGO_TARGET_DIR:-$PWD/target}/qemu libraries
    local own=(qemu-system-x86 qemu-system-common qemu-system-data seabios ipxe-qemu)
    command -v qemu-system-x86_64 >/dev/null && return
    export PATH=$folder/usr/bin:$PATH
    qemu-system-x86_64 --version >/dev/null 2>&1 && return
    "${as_root[@]}" apt-get update -qq
    mapfile -t libraries < <(apt-get install --simulate --no-install-recommends qemu-system-x86 | awk '/^Inst lib/ {print $2}')
    ((${#libraries[@]} == 0)) || install "${libraries[@]}"
    mkdir -p "$folder"
    (cd "$folder" && apt-get download -qq "${own[@]}" && for package in *.deb; do dpkg-deb --extract "$package" .; done)
}
