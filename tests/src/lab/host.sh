#!/bin/sh
# Holds the namespaces of the host named $1, and prints its process id once they are set up.
set -eu

hostname "$1"
mount -t sysfs lab /sys
mount --bind "/run/lab/hosts/$1" /run/host
# What netcheck keeps stays with this host, and never reaches the machine.
mount -t tmpfs -o mode=755 lab /var/lib
ip link set lo up

# A new namespace inherits these from the machine.
cd /proc/sys/net
echo 0 >ipv4/ip_forward
for scope in all default; do
    for setting in rp_filter arp_ignore arp_announce arp_filter arp_accept; do
        echo 0 >"ipv4/conf/$scope/$setting"
    done
    # Duplicate detection would keep an address unusable for a second.
    [ ! -d ipv6 ] || echo 0 >"ipv6/conf/$scope/accept_dad"
done
cd /

echo $$
exec sleep infinity >/dev/null 2>&1
