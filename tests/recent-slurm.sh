#!/bin/sh
# Usage: tests/recent-slurm.sh [WORD]
# Runs the tests that need a real Slurm under Debian 13's, which is 24.11. It needs root. See tests/README.md.
set -eu
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin:/sbin
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
root=$target/debian-13

if [ "$(id -u)" -ne 0 ] || ! command -v apt-get >/dev/null; then
    echo "This lab unpacks another Debian with apt and enters it, which takes root." >&2
    exit 1
fi

if [ ! -d "$root" ]; then
    # shellcheck disable=SC2016 # apt expands it
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1)
    rm -rf "$root.part"
    apt-config dump Acquire | sed '/""/d' >"$target/apt-options"
    mmdebstrap --quiet --variant=apt --aptopt="$target/apt-options" \
        --include=iproute2,nftables,procps,bsdutils,munge,slurmctld,slurmd,slurm-client \
        trixie "$root.part" "deb ${mirror:?run apt-get update} trixie main"
    mv "$root.part" "$root"
fi

tests=$("${CARGO:-cargo}" test --release --workspace --locked --test e2e --no-run --message-format json |
    sed -n 's|.*"executable":"\([^"]*/deps/e2e-[^"]*\)".*|\1|p')
install -D "${tests:?the tests did not build}" "$root/lab/e2e"
install "$target/release/netcheck" "$root/lab"
touch "$root/etc/hosts"

# Entering a lab's namespaces would leave a mere chroot, so it becomes the root of a namespace.
# shellcheck disable=SC2016 # the inner shell expands them
exec unshare --mount sh -ec '
    mount --bind "$0" "$0"
    for shared in dev proc sys; do mount --rbind "/$shared" "$0/$shared"; done
    cd "$0"
    mkdir -p machine
    pivot_root . machine
    umount --lazy /machine
    slurmd -V
    exec /lab/e2e --include-ignored "$1"' "$root" "${1:-slurm::}"
