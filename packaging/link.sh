#!/bin/sh
# A linker for rustc that binds to an older glibc than this machine's. dist.sh sets the variables.
set -eu
for argument; do
    shift
    # zig refuses this flag of rustc's on Arm.
    [ "$argument" = -Wl,--fix-cortex-a53-843419 ] || set -- "$@" "$argument"
done
exec "$ZIG" cc -target "$ZIG_TARGET" "$@"
