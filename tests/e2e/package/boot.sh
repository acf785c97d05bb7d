#!/bin/sh
# Boots systemd on a lab host, over a copy-on-write view of this machine's root. It runs as the
# first process of new process, mount and cgroup namespaces.
set -eu

mkdir -p /run/lab/layers
mount -t tmpfs lab /run/lab/layers
cd /run/lab/layers
mkdir upper work root
mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work lab root
cd root

# None of the machine's units may run: some would set up the kernel that the lab shares with it.
rm -rf etc/systemd/system* lib/systemd/system lib/systemd/system-generators
rm -rf usr/lib/systemd/system usr/lib/systemd/system-generators usr/local/lib/systemd
rm -rf etc/netcheck var/lib/netcheck etc/machine-id etc/hostname etc/hosts etc/nsswitch.conf
rm -f usr/bin/netcheck usr/local/bin/netcheck
cp /etc/hosts /etc/nsswitch.conf etc
mkdir -p usr/lib/systemd/system etc/systemd/system/netcheck-agent.service.d
for target in sysinit basic multi-user; do
    printf '[Unit]\nDefaultDependencies=no\n' >usr/lib/systemd/system/$target.target
done
printf '[Service]\nStandardOutput=append:/run/lab/log/unit\n' \
    >etc/systemd/system/netcheck-agent.service.d/log.conf

mount -t proc lab proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro lab sys
mount -t cgroup2 lab sys/fs/cgroup
for folder in dev run tmp; do mount -t tmpfs -o mode=755 lab $folder; done
for device in null zero full random urandom tty; do cp -aL /dev/$device dev; done
mkdir dev/pts dev/shm
mount -t devpts -o newinstance lab dev/pts
ln -s pts/ptmx dev/ptmx
mkfifo dev/console
cat <>dev/console >/run/lab/log/systemd &
mkdir run/lab run/machine
mount --bind /run/lab run/lab

pivot_root . run/machine
umount --lazy /run/machine
mount --make-rshared /
export container=lab
exec /lib/systemd/systemd --unit=multi-user.target --log-target=console --show-status=no
