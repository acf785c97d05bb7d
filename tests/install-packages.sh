#!/bin/sh
# Installs the system packages that are missing for the given purposes, and says so.
set -eu
PATH=$PATH:/usr/sbin:/sbin

# purpose, command, apt package, dnf package
needs='
build cc         gcc           gcc
build make       make          make
lab   ip         iproute2      iproute
lab   tc         iproute2      iproute-tc
lab   nft        nftables      nftables
lab   unshare    util-linux    util-linux
lab   nsenter    util-linux    util-linux
lab   setpriv    util-linux    util-linux
lab   hostname   hostname      hostname
test  ping       iputils-ping  iputils
test  faketime   faketime      libfaketime
test  scontrol   slurm-client  slurm
lint  git        git           git
lint  shellcheck shellcheck    ShellCheck
'

if [ $# -eq 0 ]; then
    echo "usage: $0 build|lab|test|lint..." >&2
    exit 2
fi

manager=dnf
if command -v apt-get >/dev/null; then manager='apt-get'; fi

packages=$(echo "$needs" | while read -r purpose program apt dnf; do
    case " $* " in *" $purpose "*) ;; *) continue ;; esac
    if [ -z "$program" ] || command -v "$program" >/dev/null; then continue; fi
    if [ $manager = dnf ]; then echo "$dnf"; else echo "$apt"; fi
done | sort -u | xargs)
[ -n "$packages" ] || exit 0

if ! command -v $manager >/dev/null; then
    echo "Found neither apt-get nor dnf. Install these, then try again: $packages" >&2
    exit 1
fi

as_root() {
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

echo "Installing missing system packages with $manager: $packages"
# shellcheck disable=SC2086 # one word per package
if [ $manager = dnf ]; then
    as_root dnf install -y $packages || {
        echo "On RHEL and its relatives some of these are in EPEL: dnf install epel-release" >&2
        exit 1
    }
else
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends $packages
fi
