#!/bin/sh
# Usage: tests/released/run.sh [api|crates|lab]...
# Holds this tree to the promises of each release in `commits`. See docs/testing.md.
set -eu
cd "$(dirname "$0")/../.."
repository=$PWD
here=$repository/tests/released
cargo=${CARGO:-cargo}
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")

# Runs cargo in a scratch workspace. It shares this tree's compiled dependencies, but not the
# folder of finished programs, where it would replace this tree's netcheck.
cargo_in() (
    cd "$1"
    subcommand=$2
    shift 2
    CARGO_BUILD_BUILD_DIR=${CARGO_BUILD_BUILD_DIR:-$target} CARGO_TARGET_DIR=$PWD/target \
        "$cargo" "$subcommand" --release --workspace "$@"
)

# Prints a workspace's manifest with its crates moved into the folder $1. Cargo tells crates apart
# by their paths within the workspace, so without the move it would take one tree's for another's.
nested_manifest() {
    sed -E "/^(members|exclude) =/ s|([[ ])\"|\\1\"$1/|g; s|path = \"|&$1/|"
}

unpack_release() {
    [ ! -e "$release/Cargo.toml" ] || return 0
    if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
        echo "This clone lacks $commit, the release $version." >&2
        echo "A shallow clone needs: git fetch --unshallow" >&2
        exit 1
    fi
    mkdir -p "$release/$version"
    git archive "$commit" | tar -x -C "$release/$version"
    mv "$release/$version/Cargo.toml" "$release/manifest"
    mv "$release/$version/Cargo.lock" "$release"
    nested_manifest "$version" <"$release/manifest" >"$release/Cargo.toml"
}

# A workspace of this tree's libraries and of code that was written against the release.
assemble_users() {
    folder=since-$version
    crates=$users/$folder
    rm -rf "$crates"
    mkdir -p "$crates"
    for current in proto agent coordinator packaging; do
        ln -s "$repository/$current" "$crates"
    done
    cp -Rp "$release/$version/tests" "$release/$version/fuzz" "$here/api-user" "$crates"
    ln -s "$release/api.rs" "$crates/api-user"
    sed -i 's/^\[workspace\]$/[lints]\nworkspace = true/; /^\[profile/,/^$/d' "$crates/fuzz/Cargo.toml"
    cp Cargo.lock "$users"
    sed -E '/^exclude =/d; s|"tests/released/api-writer"|"api-user", "fuzz"|
        s/^\[workspace.lints.rust\]$/&\ndeprecated = "allow"/' Cargo.toml |
        nested_manifest "$folder" >"$users/Cargo.toml"
    cp -Rp "$here/libfuzzer-stand-in" "$crates"
    printf '[patch.crates-io]\nlibfuzzer-sys.path = "%s"\n' "$folder/libfuzzer-stand-in" \
        >>"$users/Cargo.toml"
}

check_api() {
    if [ ! -e "$release/doc" ]; then
        RUSTDOC=$here/unstable-rustdoc.sh RUSTDOCFLAGS='-Z unstable-options --output-format json' \
            cargo_in "$release" doc --locked --no-deps --lib || return
        mv "$release/target/doc" "$release/doc"
    fi
    "$cargo" build --release --workspace --locked --bin api-writer || return
    "$target/release/api-writer" "$release/doc/netcheck_proto.json" \
        "$release/doc/netcheck_agent.json" "$release/doc/netcheck_coordinator.json" \
        >"$release/api.rs" || return
    cargo_in "$users" check --test api
}

check_crates() {
    cargo_in "$users" check --all-targets --keep-going --exclude api-user
}

check_lab() {
    # Optimising the release's own crates would take minutes, and small labs do not need it.
    cargo_in "$release" build --locked --bin netcheck \
        --config profile.release.package.netcheck-proto.opt-level=0 \
        --config profile.release.package.netcheck-agent.opt-level=0 \
        --config profile.release.package.netcheck-coordinator.opt-level=0 || return
    "$cargo" build --release --workspace --locked --bin netcheck || return
    RELEASED_BIN=$release/target/release/netcheck RELEASED_SOURCE=$release/$version \
        "$cargo" test --release --workspace --locked --test released
}

[ $# -gt 0 ] || set -- api crates lab
failed=
while read -r commit version <&3; do
    release=$target/released/$commit/release
    users=$target/released/$commit/users
    unpack_release
    assemble_users
    for part; do
        echo "Release $version: $part"
        case $part in
        api) check_api ;;
        crates) check_crates ;;
        lab) check_lab ;;
        *) echo "There is no part '$part': choose api, crates or lab." >&2 && exit 2 ;;
        esac || failed="$failed $version:$part"
    done
done 3<"$here/commits"

if [ -n "$failed" ]; then
    echo "Failed:$failed" >&2
    exit 1
fi
