#!/bin/sh
# Usage: fuzz/run.sh SECONDS [TARGET...]
# Fuzzes each target for that long. An input that fails is left in fuzz/artifacts/.
set -eu
cd "$(dirname "$0")"
seconds=$1
shift

if ! cargo fuzz --version >/dev/null 2>&1; then
    echo "Installing cargo-fuzz, which is missing"
    cargo install --locked cargo-fuzz
fi

targets=${*:-$(cargo fuzz list)}
status=0
for target in $targets; do
    corpus=corpus/$target
    mkdir -p "$corpus"
    longest=4096
    case $target in
    frame) ;;
    # With its defaults and examples switched on.
    config) sed -E 's/^# ?(\[|[a-z_]+ = )/\1/; /^#/d' ../coordinator/netcheck.toml >"$corpus/seed" ;;
    report)
        cp ../tests/fixtures/bde142d/congestion.json "$corpus/seed"
        longest=65536
        ;;
    *) cp "seeds/$target" "$corpus/seed" ;;
    esac
    # Sanitizers need a nightly compiler. Debug assertions also stop at an overflow.
    cargo fuzz run --release --debug-assertions --sanitizer none "$target" -- \
        -max_total_time="$seconds" -max_len=$longest -timeout=30 -print_final_stats=1 || status=1
done
exit $status
