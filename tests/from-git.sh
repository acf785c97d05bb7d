#!/bin/sh
# Installs the last commit from a git URL, as a user outside the checkout would, and runs the demo's checks with it.
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd)
target=$(cd "$checkout" && realpath "${CARGO_TARGET_DIR:-target}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

git clone --quiet --bare "$checkout" "$scratch/netcheck.git"
cd "$scratch"
"${CARGO:-cargo}" install --quiet --locked --profile demo --target-dir "$target/from-git" --root "$scratch" \
    --git "file://$scratch/netcheck.git" netcheck-coordinator
NETCHECK_BIN=$scratch/bin/netcheck "$target/release/demo"
