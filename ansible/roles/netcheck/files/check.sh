#!/bin/sh
# Usage: check.sh SOURCE FORMAT COMMAND ARGUMENT...
# Runs netcheck in the version that is being rolled out: agents answer no other protocol's.
set -eu
source=$1 format=$2 command=$3
shift 3

# Beside the home folder, as /tmp may forbid running programs.
folder=$(mktemp -d "$HOME/.netcheck.XXXXXX" 2>/dev/null || mktemp -d)
trap 'rm -rf "$folder"' EXIT
unpacked=$folder/usr/bin/netcheck
case $format in
deb) dpkg-deb -x "$source" "$folder" ;;
rpm) rpm2archive - <"$source" | tar -xz -C "$folder" ;;
*) install -D "$source" "$unpacked" ;;
esac 2>/dev/null || true

# A build for another processor does not run here.
if version=$("$unpacked" --version 2>/dev/null) && [ "$version" != "$("$command" --version </dev/null)" ]; then
    command=$unpacked
fi
"$command" "$@"
