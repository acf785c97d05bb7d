#!/bin/sh
# Turns a finished `make build` into a .deb, an .rpm and a tarball in dist/, for this machine's
# architecture. Run it through `make dist`.
set -eu
cd "$(dirname "$0")/.."
umask 022

glibc=2.28
zig_version=0.14.1

target=$(realpath "${CARGO_TARGET_DIR:-target}")
release=$target/release
version=$("$release/netcheck" --version | cut -d ' ' -f 2)
arch=$(uname -m)
case $arch in
x86_64) deb_arch=amd64 ;;
aarch64) deb_arch=arm64 ;;
ppc64le) deb_arch=ppc64el ;;
*) echo "Cannot make packages for $arch; \`make build\` makes the binary alone." >&2 && exit 1 ;;
esac

# Not under the project, whose path may hold spaces that rpmbuild cannot take.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM
tree=$work/tree

fetch_zig() {
    zig_home=$target/dist/zig-$zig_version
    [ ! -d "$zig_home" ] || return 0
    echo "Installing zig $zig_version from PyPI into $zig_home, to link against glibc $glibc"
    rm -rf "$zig_home.part"
    PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check \
        --no-compile --only-binary :all: --target "$zig_home.part" "ziglang==$zig_version"
    mv "$zig_home.part" "$zig_home"
}

# Only the final link picks glibc's symbol versions, so the libraries that cargo built serve as
# they are. Asking cargo for another linker would compile them all again.
link_binary() {
    mkdir -p "$tree/usr/bin"
    ZIG=$zig_home/ziglang/zig ZIG_TARGET=$(echo "$arch" | sed s/^ppc/powerpc/)-linux-gnu.$glibc \
        ZIG_GLOBAL_CACHE_DIR=$zig_home/cache ZIG_LOCAL_CACHE_DIR=$zig_home/cache \
        "${RUSTC:-rustc}" coordinator/cli/src/main.rs --crate-name netcheck --edition 2024 -O \
        --extern netcheck_coordinator="$release/libnetcheck_coordinator.rlib" \
        -L dependency="$release/deps" -C strip=symbols -C linker="$PWD/packaging/link.sh" \
        -C linker-flavor=gcc -o "$tree/usr/bin/netcheck"
}

stage() {
    install -D -m 644 -t "$tree/usr/lib/systemd/system" packaging/netcheck-agent.service packaging/netcheck-watch.service
    install -D -m 755 -t "$tree/usr/libexec/netcheck" packaging/netcheck-prolog packaging/netcheck-health
    install -D -m 644 -t "$tree/etc/netcheck" coordinator/netcheck.toml
    install -D -m 644 -t "$tree/usr/share/netcheck" packaging/netcheck.rules.yml packaging/netcheck.grafana.json
    install -D -m 644 LICENSE "$tree/usr/share/doc/netcheck/copyright"
    "$release/netcheck-manuals" "$tree/usr/share"
    gzip -9n "$tree"/usr/share/man/man?/*
}

# Writes the maintainer script $1, which calls the hook $3 when dpkg's action is $2.
deb_script() {
    {
        printf '#!/bin/sh\nset -e\n'
        cat packaging/hooks.sh
        printf '\n[ "%s" != %s ] || %s\n' "\$1" "$2" "$3"
    } >"$root/DEBIAN/$1"
    chmod 755 "$root/DEBIAN/$1"
}

make_deb() {
    root=$work/deb
    cp -a "$tree" "$root"
    # Debian's zsh looks elsewhere than everyone else's.
    mv "$root/usr/share/zsh/site-functions" "$root/usr/share/zsh/vendor-completions"
    mkdir "$root/DEBIAN"
    sed -e "s/@VERSION@/$package_version/; s/@ARCH@/$deb_arch/; s/@GLIBC@/$glibc/" \
        -e "s/@SIZE@/$(du -sk "$tree" | cut -f 1)/" packaging/control >"$root/DEBIAN/control"
    echo /etc/netcheck/netcheck.toml >"$root/DEBIAN/conffiles"
    (cd "$root" && find usr -type f -exec md5sum {} + >DEBIAN/md5sums)
    deb_script postinst configure after_install
    deb_script prerm remove before_removal
    deb_script postrm remove after_removal
    dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" \
        "$work/out/netcheck_${version}_$deb_arch.deb" >/dev/null
}

make_rpm() {
    cp packaging/hooks.sh "$work"
    rpmbuild -bb --quiet --define "_topdir $work/rpm" --define "_dbpath $work/rpm/db" \
        --define "_buildhost localhost" --define "netcheck_version $package_version" \
        --define "glibc $glibc" --define "tree $tree" --define "hooks $work/hooks.sh" \
        packaging/netcheck.spec
    mv "$work"/rpm/RPMS/*/*.rpm "$work/out/netcheck-$version-1.$arch.rpm"
}

make_tarball() {
    name=netcheck-$version-$arch
    cp -a "$tree" "$work/$name"
    install -m 755 packaging/install.sh "$work/$name"
    install -m 644 packaging/hooks.sh "$work/$name"
    tar -C "$work" --sort=name --owner=root:0 --group=root:0 -czf "$work/out/$name.tar.gz" "$name"
}

# Both package managers sort 1.0.0~rc1 before 1.0.0.
package_version=$(echo "$version" | tr - '~')
mkdir -p "$work/out" dist
fetch_zig
link_binary
stage
make_deb
make_rpm
make_tarball
rm -f dist/netcheck*.deb dist/netcheck*.rpm dist/netcheck*.tar.gz
mv "$work"/out/* dist
ls -1 dist/netcheck*
