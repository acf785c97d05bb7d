#!/bin/sh
# Prints, as JSON, all that the role needs to know of a host or an image. It changes nothing.
# One round trip here saves a dozen on every host that is already right.
set -u
PATH=$PATH:/usr/sbin:/sbin
record=$1 slurm_user=$2 link=$3

sha() { [ ! -f "$1" ] || sha1sum <"$1" | cut -c 1-40; }

package=
if dpkg-query --show --showformat '${Status}' netcheck 2>/dev/null | grep -qv not-installed; then
    package=deb
elif [ -n "$(ls /var/lib/rpm/ 2>/dev/null)" ] && rpm --quiet --query netcheck; then
    package=rpm
fi

if [ "$(readlink "$link")" = /usr/libexec/netcheck/netcheck-prolog ]; then
    prolog=ours
elif [ -e "$link" ] || [ -L "$link" ]; then
    prolog=taken
else
    prolog=free
fi

# Slurm fails a prolog that is missing, and also a glob that matches nothing.
needed='netcheck-prolog|netcheck-health'
if [ $prolog = ours ]; then
    needed="$needed|$link"
    [ "$(ls "${link%/*}")" != "${link##*/}" ] || needed="$needed|${link%/*}/"
fi
caller=$(grep -RIlsE "^[^#]*($needed)" /etc/slurm/ /etc/slurm-llnl/ /opt/slurm/etc/ \
    /usr/local/etc/slurm.conf /run/slurm/conf/ | head -n 1 | tr -d '"\134')

cat <<JSON
{"package": "$package", "binary": "$(sha /usr/bin/netcheck)", "record": "$(cat "$record" 2>/dev/null)",
 "gid": "$(id -g netcheck 2>/dev/null)", "slurm_uid": "$(id -u "$slurm_user" 2>/dev/null)",
 "prolog": "$prolog", "prolog_caller": "$caller", "paths": {
JSON
separator=
for path in /etc/netcheck /etc/netcheck/netcheck.toml /etc/netcheck/node /etc/netcheck/node/* \
    /etc/netcheck/operator /etc/netcheck/operator/* /var/lib/netcheck /var/lib/netcheck/history \
    /usr/libexec/netcheck /usr/libexec/netcheck/netcheck-prolog /usr/bin/netcheck "$record" \
    /usr/lib/systemd/system/netcheck-*.service \
    /etc/systemd/system/multi-user.target.wants/netcheck-*.service; do
    [ -e "$path" ] || continue
    sum=$(sha "$path")
    echo "$separator\"$path\": \"0$(stat -L -c '%a %u %g' "$path")${sum:+ $sum}\""
    separator=,
done
echo '}}'
