#!/bin/sh
# Usage: tests/released/run.sh [TEST]
# Runs this tree beside each release in `commits`. See tests/README.md.
set -eu
cd "$(dirname "$0")/../.."

while read -r commit version <&3; do
    echo "Release $version ($commit)"
    release=$(tests/released/build.sh "$commit")
    RELEASED_BIN=$release/netcheck RELEASED_SOURCE=$release/source \
        "${CARGO:-cargo}" test --release --workspace --locked --test released -- "$@" ${AS_ROOT:+--include-ignored}
done 3<tests/released/commits
