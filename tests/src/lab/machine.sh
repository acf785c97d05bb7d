#!/bin/sh
# Lays private layers over a host's folders, so that nothing it installs reaches the machine.
set -eu

if grep -q deny /proc/self/setgroups; then
    echo "installing software in the lab needs real root: a user namespace has only one user" >&2
    exit 1
fi

layer() {
    mkdir -p "/run/host/changes/$1" "/run/host/work/$1"
    mount -t overlay -o "lowerdir=$2,upperdir=/run/host/changes/$1,workdir=/run/host/work/$1" lab "/$1"
}

# The lab's own entries in /etc stay as they are.
mkdir -p /run/host/changes/etc
cp -a /etc/hosts /etc/nsswitch.conf /etc/resolv.conf /etc/slurm /etc/ssh /etc/passwd /run/host/changes/etc
layer usr /usr
layer var /var
layer etc /run/machine/etc
# Where /usr is not merged, a package would write to these.
for folder in bin sbin lib; do
    [ -L /$folder ] || layer $folder /$folder
done

rm -f /usr/bin/systemctl
install -m 755 /run/lab/systemctl /usr/bin/systemctl

# The machine itself may have netcheck, or a firewall's tools.
if [ -e /var/lib/dpkg/info/netcheck.list ]; then dpkg --purge netcheck; fi
rm -rf /etc/netcheck /var/lib/netcheck /usr/bin/netcheck /usr/libexec/netcheck \
    /usr/bin/firewall-cmd /usr/sbin/ufw
