#!/bin/sh
# Process 1 of the lab. When it ends, the kernel ends everything else in the lab.
set -eu

mount -t tmpfs -o mode=755 lab /run
mount -t tmpfs lab /dev/shm
mount -t sysfs lab /sys
mkdir -p /run/machine/etc /run/etc /run/host /run/lab/slurm /run/lab/home /run/lab/log

# /etc becomes a folder of links, so that entries can come and go without touching the machine.
mount --rbind /etc /run/machine/etc
mount -o remount,bind,ro /run/machine/etc
ln -s /lib /opt /proc /run /usr /var /run/machine # for relative links that leave /etc
ln -s /run/machine/etc/* /run/etc
ln -sfn /run/host/hosts /run/host/nsswitch.conf /run/host/resolv.conf /run/host/netcheck \
    /run/lab/slurm /run/etc
rm -f /run/etc/slurm-llnl
mount --bind /run/etc /etc

# So does /dev, so that nothing reaches the machine's syslog.
mkdir /run/machine/dev /run/dev
mount --rbind /dev /run/machine/dev
ln -s /run/machine/dev/* /run/dev
ln -sfn /run/lab/syslog /run/dev/log
mount --bind /run/dev /dev

# The switches only switch: they neither speak nor pass frames to the IP firewall.
for setting in /proc/sys/net/bridge/bridge-nf-call-*; do
    [ ! -e "$setting" ] || echo 0 >"$setting"
done
[ ! -d /proc/sys/net/ipv6 ] || echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
nft -f - <<'RULES'
table bridge lab {
    chain counters { type filter hook prerouting priority -10; }
    chain faults { type filter hook prerouting priority 0; }
}
RULES

echo ready
# The pipe closes when the lab's owner ends, however it ends. Waiting here also reaps orphans.
cat >/dev/null
exit 0
