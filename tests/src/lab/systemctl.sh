#!/bin/sh
# Stands in for systemctl on a lab host, where systemd cannot be process 1. It runs a unit's
# ExecStart as its User with CAP_NET_RAW, and applies none of its other settings.
set -eu

root='' verb='' unit=''
for word; do
    case $word in
    --root=*) root=${word#*=} ;;
    -*) ;;
    *) if [ -z "$verb" ]; then verb=$word; else unit=${word%.service}.service; fi ;;
    esac
done
file=/usr/lib/systemd/system/$unit
link=$root/etc/systemd/system/multi-user.target.wants/$unit
state=/run/host/$unit

running() { [ -s "$state.pid" ] && [ -d "/proc/$(cat "$state.pid")" ]; }

stop() {
    if running; then kill "$(cat "$state.pid")"; fi
    while running; do sleep 0.02; done
    rm -f "$state.pid"
}

start() {
    if running; then return; fi
    user=$(sed -n 's/^User=//p' "$file")
    : >"$state.log"
    # shellcheck disable=SC2046 # one word per argument
    setsid setpriv --reuid="$user" --regid="$user" --clear-groups --inh-caps=+net_raw \
        --ambient-caps=+net_raw $(sed -n 's/^ExecStart=//p' "$file") >>"$state.log" 2>&1 </dev/null &
    echo $! >"$state.pid"
    until grep -q 'is listening' "$state.log"; do
        running || { cat "$state.log" >&2 && exit 1; }
        sleep 0.02
    done
}

case $verb in
show)
    if [ -e "$file" ]; then echo LoadState=loaded; else echo LoadState=not-found; fi
    if running; then echo ActiveState=active; else echo ActiveState=inactive; fi
    ;;
is-active) running ;;
is-enabled) if [ -L "$link" ]; then echo enabled; else echo disabled && exit 1; fi ;;
enable) [ -e "$root$file" ] && mkdir -p "${link%/*}" && ln -sf "$file" "$link" ;;
disable) rm -f "$link" ;;
start) start ;;
stop) stop ;;
restart) stop && start ;;
try-restart) if running; then stop && start; fi ;;
daemon-reload) ;;
*) echo "the lab's systemctl does not know $verb" >&2 && exit 1 ;;
esac
