# shellcheck shell=sh
# What the .deb, the .rpm and the tarball all do to a host. Each has these functions pasted into
# its own scripts. In an image's chroot no systemd runs, and only files change.

if_booted() {
    [ ! -d /run/systemd/system ] || systemctl "$@" || true
}

# It never enables or starts the agent, which has no identity yet.
after_install() {
    getent group netcheck >/dev/null || groupadd --system netcheck
    getent passwd netcheck >/dev/null ||
        useradd --system --gid netcheck --no-create-home --home-dir /var/lib/netcheck \
            --shell /usr/sbin/nologin --comment 'netcheck agent' netcheck

    # Made here and only once, so that an upgrade keeps the owners that the site has chosen.
    [ -e /var/lib/netcheck/history ] || install -d -m 755 /var/lib/netcheck/history
    [ -e /etc/netcheck/node ] || install -d -m 750 -g netcheck /etc/netcheck/node
    # An identity that came before the package is still root's alone.
    if [ "$(stat -L -c %U:%G /etc/netcheck/node)" = root:root ]; then
        chgrp -R netcheck /etc/netcheck/node/ && chmod -R g+rX /etc/netcheck/node/ ||
            echo 'Let the group netcheck read /etc/netcheck/node, or the agent cannot start.' >&2
    fi

    if_booted daemon-reload
    if_booted try-restart netcheck-agent.service netcheck-watch.service
}

# Identities, reports and the user that can read them all stay.
before_removal() {
    if_booted stop netcheck-agent.service netcheck-watch.service
    systemctl --no-reload --quiet disable netcheck-agent.service netcheck-watch.service 2>/dev/null || true
}

# Slurm drains every node whose prolog is missing, so a hook that it still runs becomes a harmless one.
keep_hook() {
    hook=/usr/libexec/netcheck/$1
    set -- /etc/slurm/ /etc/slurm-llnl/ /opt/slurm/etc/ /usr/local/etc/slurm.conf /run/slurm/conf/ /etc/nhc/ \
        "${SLURM_CONF:-/dev/null}"
    grep -RIqsE "^[^#]*$hook" "$@" || [ -n "$(find "$@" -lname "*/${hook##*/}" 2>/dev/null)" ] ||
        timeout 5 scontrol show config 2>/dev/null | grep -qF "$hook" || return 0
    mkdir -p "${hook%/*}"
    printf '#!/bin/sh\n# netcheck was removed. Take this out of slurm.conf, and then delete it.\nexit 0\n' >"$hook"
    chmod 755 "${hook%/*}" "$hook"
    echo "Slurm still runs $hook, so one that does nothing was left in its place." >&2
}

after_removal() {
    keep_hook netcheck-prolog
    keep_hook netcheck-health
    if_booted daemon-reload
}
