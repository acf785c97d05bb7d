#!/bin/sh
# Usage: tests/released/build.sh COMMIT [OPT-LEVEL]
# Builds an earlier release from git, and prints its folder: `netcheck` and `source/` are in it.
set -eu
cd "$(dirname "$0")/../.."
commit=$1
level=${2:-0}
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
release=$target/released/$commit-$level

if [ ! -e "$release/netcheck" ]; then
    if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
        echo "This clone lacks the release $commit. A shallow clone needs: git fetch --unshallow" >&2
        exit 1
    fi
    # Cargo tells a workspace's crates apart by their paths within it, so each release gets a folder
    # of its own. It can then share this tree's compiled dependencies.
    folder=$commit-$level
    rm -rf "$release"
    mkdir -p "$release/$folder"
    git archive "$commit" | tar -x -C "$release/$folder"
    cd "$release"
    ln -s "$folder" source
    mv source/Cargo.lock .
    sed -E "/^(members|exclude) =/ s|([[ ])\"|\\1\"$folder/|g; s|path = \"|&$folder/|" source/Cargo.toml >Cargo.toml
    rm source/Cargo.toml
    CARGO_BUILD_BUILD_DIR=$target CARGO_TARGET_DIR=$release/target \
        "${CARGO:-cargo}" build --release --workspace --locked --bin netcheck \
        --config "profile.release.package.netcheck-proto.opt-level=$level" \
        --config "profile.release.package.netcheck-agent.opt-level=$level" \
        --config "profile.release.package.netcheck-coordinator.opt-level=$level" >&2
    mv target/release/netcheck .
fi
echo "$release"
