#!/bin/sh
# Usage: tests/kernel/soft-iwarp.sh MIRROR RELEASE OUTPUT
# Debian's kernels come without siw, so this builds it from their source, in a throwaway Debian 13 that has their compiler.
set -eu
mirror=$1 release=$2 output=$3
source=linux-source-$(echo "$release" | grep -oE '^[0-9]+\.[0-9]+')

apt-config dump Acquire | sed '/""/d' >"$output.apt"
mmdebstrap --quiet --variant=apt --aptopt="$output.apt" \
    --include="linux-headers-$release,$source,make,xz-utils" \
    --chrooted-customize-hook="tar --extract --file /usr/src/$source.tar.xz --strip-components 4 $source/drivers/infiniband/sw/siw" \
    --chrooted-customize-hook="make --silent --jobs 2 --directory /usr/src/linux-headers-$release M=/siw CONFIG_RDMA_SIW=m CONFIG_DEBUG_INFO_BTF_MODULES= modules" \
    --customize-hook="download /siw/siw.ko $output" \
    trixie /dev/null "deb $mirror trixie main" "deb $mirror trixie-backports main"
rm "$output.apt"
