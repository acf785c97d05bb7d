#!/bin/sh
# Installs or upgrades netcheck from the unpacked tarball, as the packages would. Run it as root.
set -eu
cd "$(dirname "$0")"
PATH=$PATH:/usr/sbin:/sbin
# shellcheck source=packaging/hooks.sh
. ./hooks.sh

find usr -type f | while read -r file; do
    mode=644
    [ ! -x "$file" ] || mode=755
    install -D -m $mode "$file" "/$file"
done
config=etc/netcheck/netcheck.toml
[ -e /$config ] || install -D -m 644 $config /$config
after_install
