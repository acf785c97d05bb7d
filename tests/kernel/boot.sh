#!/bin/sh
# Usage: tests/kernel/boot.sh [TEST]...
# Runs the tests of main.rs under Debian's kernel in QEMU. See tests/README.md.
set -eu
cd "$(dirname "$0")/../.."
PATH=$PATH:/usr/sbin:/sbin
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
work=$target/kernel
modules='virtio_pci 9pnet_virtio 9p veth bridge nf_tables nft_meta_bridge
    bonding 8021q vrf sch_netem dummy vxlan ipip wireguard tun sch_tbf rdma_rxe siw ib_uverbs rdma_ucm nft_numgen'

if [ "$(uname -m)" != x86_64 ] || ! command -v apt-get >/dev/null; then
    echo "This lab takes its kernel from Debian's packages, and needs apt on x86-64." >&2
    exit 1
fi

if ldd "$(command -v busybox)" >/dev/null 2>&1; then
    echo "The guest starts without libraries: install busybox-static in place of busybox." >&2
    exit 1
fi

# Unpacked and not installed, so that this machine's own boot stays as it is.
if [ ! -e "$work/vmlinuz" ]; then
    rm -rf "$work"
    mkdir -p "$work/package"
    # Soft-RoCE keeps to its network namespace only on recent kernels, so this one is a backport.
    # shellcheck disable=SC2016 # apt expands it
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1)
    mkdir -p "$work/apt/lists/partial"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${mirror:?run apt-get update} trixie-backports main" \
        >"$work/apt/sources.list"
    cat >"$work/apt/conf" <<CONF
Dir::Etc::SourceList "$work/apt/sources.list";
Dir::Etc::SourceParts "-";
Dir::State::Lists "$work/apt/lists";
Dir::Cache::pkgcache "";
Dir::Cache::srcpkgcache "";
APT::Sandbox::User "$(id -un)";
CONF
    apt-get -qq -c "$work/apt/conf" update
    release=$(apt-cache -c "$work/apt/conf" depends linux-image-amd64 | sed -n 's/.*Depends: linux-image-//p')
    for part in base binary modules; do
        (cd "$work" && apt-get -qq -c "$work/apt/conf" download "linux-$part-$release")
        dpkg-deb --extract "$work/linux-$part"-*.deb "$work/package"
    done
    [ -d "$work/package/lib" ] || ln -s usr/lib "$work/package/lib"
    version=$(ls "$work/package/lib/modules")
    tests/kernel/soft-iwarp.sh "$mirror" "$release" "$work/package/lib/modules/$version/kernel/siw.ko"
    depmod --basedir "$work/package" "$version"
    mkdir -p "$work/initramfs/modules"
    # shellcheck disable=SC2086 # one word per module
    modprobe --dirname "$work/package" --set-version "$version" --show-depends --all $modules |
        awk '$1 == "insmod" { print $2 }' >"$work/order"
    xargs cp --update --target-directory "$work/initramfs/modules" <"$work/order" 2>/dev/null
    busybox unxz "$work/initramfs/modules"/*.xz
    xargs -n 1 basename -s .xz <"$work/order" | awk '!loaded[$0]++' >"$work/initramfs/modules/order"
    cp "$work/package/lib/modules/$version/vmlinuz" "$work/vmlinuz"
    rm -r "$work/package" "$work/apt" "$work"/*.deb
fi

tests=$("${CARGO:-cargo}" test --release --workspace --locked --test kernel --no-run --message-format json |
    sed -n 's|.*"executable":"\([^"]*/deps/kernel-[^"]*\)".*|\1|p')
install -D "${tests:?the tests did not build}" "$work/initramfs/lab/tests"
install -D "${NETCHECK_BIN:-$target/release/netcheck}" "$work/initramfs/lab/netcheck"
install -D "$(command -v busybox)" "$work/initramfs/busybox"
install tests/kernel/init.sh "$work/initramfs/init"
echo "$@" >"$work/initramfs/lab/chosen"
(cd "$work/initramfs" && find . | busybox cpio -o -H newc) >"$work/initrd" 2>/dev/null

# No network device, so no packet can leave. This machine's files are the guest's, read-only.
# With two emulated processors, the kernel now and then crashes as it patches its own code.
# The guest's clock counts instructions, so that a slow or busy machine runs out none of the agents' waits.
timeout 1200 qemu-system-x86_64 -nodefaults -display none -no-reboot -serial stdio \
    -accel tcg -icount shift=0 -cpu max -smp 1 -m 2G -kernel "$work/vmlinuz" -initrd "$work/initrd" \
    -append 'console=ttyS0 quiet panic=-1 mitigations=off' \
    -fsdev local,id=machine,path=/,readonly=on,security_model=none,multidevs=remap \
    -device virtio-9p-pci,fsdev=machine,mount_tag=machine </dev/null | tee "$work/log"
grep -q '^The kernel lab passed' "$work/log"
